#include "gpu/copier.hpp"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <pthread.h>

#include <cstring>
#include <span>
#include <utility>

#include "base/error.hpp"

namespace zcube::detail {

Copier::~Copier() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
  for (const Channel& channel : std::span(channels_).first(enrolled_)) close(channel);
}

void Copier::close(const Channel& channel) {
  try {
    const Cuda& cuda = channel.gpu->cuda;
    const Gpu::Scope scope(*channel.gpu);
    if (channel.pool != nullptr) cuda.mem_free_host(channel.pool);
    if (channel.event != nullptr) cuda.event_destroy(channel.event);
    if (channel.stream != nullptr) cuda.stream_destroy(channel.stream);
  } catch (const std::exception&) {
    // The context has gone, and these with it.
  }
}

uint32_t Copier::enrol(const std::shared_ptr<const Gpu>& gpu) {
  const std::lock_guard enrolling(enrol_mutex_);
  for (uint32_t position = 0; position < enrolled_; ++position) {
    if (channels_[position].gpu->context() == gpu->context()) return position + 1;
  }
  if (enrolled_ == kMostGpus) {
    throw Error(ZCUBE_ERR_LIMIT, absl::StrCat("the tcp wire serves ", kMostGpus, " CUDA contexts at most"));
  }
  Channel channel{gpu};
  absl::Cleanup undo = [&] { close(channel); };
  try {
    const Cuda& cuda = gpu->cuda;
    const Gpu::Scope scope(*gpu);
    cuda.check("cuStreamCreate", cuda.stream_create(&channel.stream, Cuda::kStreamNonBlocking));
    cuda.check("cuEventCreate",
               cuda.event_create(&channel.event, Cuda::kEventBlockingSync | Cuda::kEventDisableTiming));
    if (enrolled_ == 0) {
      cuda.check("cuMemHostAlloc",
                 cuda.mem_host_alloc(&channel.pool, kPinnedBuffers * kBufferBytes, Cuda::kHostAllocPortable));
    }
  } catch (const Error& error) {
    throw Error(error.status(), absl::StrCat("cannot prepare to stage GPU memory: ", error.what()));
  }
  const std::lock_guard lock(mutex_);
  free_buffers_.reserve(kPinnedBuffers);
  std::move(undo).Cancel();
  for (size_t i = 0; channel.pool != nullptr && i < kPinnedBuffers; ++i) {
    free_buffers_.push_back(static_cast<char*>(channel.pool) + i * kBufferBytes);
  }
  channels_[enrolled_] = std::move(channel);
  return ++enrolled_;
}

void Copier::lend_buffer(Copy& copy) {
  const std::lock_guard lock(mutex_);
  if (free_buffers_.empty()) {
    copy.unpinned.resize(copy.bytes);
    copy.buffer = copy.unpinned.data();
  } else {
    copy.buffer = free_buffers_.back();
    free_buffers_.pop_back();
  }
}

void Copier::take_back_buffer(Copy& copy) {
  const std::lock_guard lock(mutex_);
  if (copy.buffer != nullptr && copy.unpinned.empty()) free_buffers_.push_back(copy.buffer);
  copy.buffer = nullptr;
}

void Copier::start(Copy& copy) {
  const std::lock_guard lock(mutex_);
  // So that `finish` needs no memory, for this copy or those before it.
  if (const size_t most = finished_.size() + queue_.size() + 2; finished_.capacity() < most)
    finished_.reserve(2 * most);
  try {
    // Started from the engine's thread, so that it inherits the signal mask and the CPUs.
    if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
  } catch (const std::system_error& error) {
    copy.error = cannot_start_thread(error.code().value()).what();
    return finish(copy);
  }
  queue_.push_back(&copy);
  changed_.notify_all();
}

void Copier::abandon(uint64_t owner) {
  std::unique_lock lock(mutex_);
  std::erase_if(queue_, [&](const Copy* copy) { return copy->owner == owner; });
  changed_.wait(lock, [&] { return running_ == nullptr || running_->owner != owner; });
}

std::vector<uint64_t> Copier::take_finished() {
  const std::lock_guard lock(mutex_);
  std::vector<uint64_t> owners = finished_;
  finished_.clear();
  return owners;
}

void Copier::finish(Copy& copy) {
  if (finished_.empty()) wake_();
  finished_.push_back(copy.owner);
  copy.done = true;
}

void Copier::run() {
  pthread_setname_np(pthread_self(), "zcube-copy");
  prepare_to_throw();
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    Copy& copy = *queue_.front();
    queue_.pop_front();
    running_ = &copy;
    lock.unlock();
    try {
      perform(copy);
    } catch (const std::exception& error) {
      copy.error = kOutOfMemoryText;
      unless_out_of_memory([&] { copy.error = cause_of(error); });
    }
    lock.lock();
    running_ = nullptr;
    finish(copy);
    changed_.notify_all();
  }
}

void Copier::perform(const Copy& copy) const {
  char* staged = copy.buffer;
  for (auto piece = copy.pieces.begin(); piece != copy.pieces.end();) {
    const uint32_t number = piece->gpu;
    if (number == 0) {
      auto* memory = reinterpret_cast<char*>(piece->address);
      std::memcpy(copy.to_device ? memory : staged, copy.to_device ? staged : memory, piece->length);
      staged += piece++->length;
      continue;
    }
    const Channel& channel = channels_[number - 1];
    const Cuda& cuda = channel.gpu->cuda;
    const Gpu::Scope scope(*channel.gpu);
    Cuda::Result issued = Cuda::kSuccess;
    for (; issued == Cuda::kSuccess && piece != copy.pieces.end() && piece->gpu == number; staged += piece++->length) {
      issued = copy.to_device ? cuda.memcpy_htod_async(piece->address, staged, piece->length, channel.stream)
                              : cuda.memcpy_dtoh_async(staged, piece->address, piece->length, channel.stream);
    }
    // Even after an error, what was issued must end before the memory counts as quiet. The event lets us sleep.
    const bool recorded = cuda.event_record(channel.event, channel.stream) == Cuda::kSuccess;
    const Cuda::Result waited =
        recorded ? cuda.event_synchronize(channel.event) : cuda.stream_synchronize(channel.stream);
    cuda.check(copy.to_device ? "cuMemcpyHtoDAsync" : "cuMemcpyDtoHAsync", issued != Cuda::kSuccess ? issued : waited);
  }
}

}  // namespace zcube::detail
