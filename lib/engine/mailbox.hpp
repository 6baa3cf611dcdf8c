#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/log.hpp"
#include "wire/poller.hpp"

namespace zcube::detail {

class Core;
class Ticket;

// Requests on their way to the engine's thread, in order. Tickets share it, so that they can outlive the engine.
class Mailbox {
 public:
  struct Request {
    std::function<void(Core&)> action;
    Ticket* ticket = nullptr;  // if set, the engine's thread takes over one reference, and must end it
  };

  explicit Mailbox(Log log) : log_(log) {}

  // False once the engine has stopped.
  bool post(Request request) {
    const std::lock_guard lock(mutex_);
    if (!doorbell_) return false;
    requests_.push_back(std::move(request));
    empty_.store(false, std::memory_order_release);
    if (std::exchange(sleeping_, false)) doorbell_->ring();
    return true;
  }
  // For what the engine can no longer report. A million handles may have the same to say.
  void warn_after_close(const std::string& line) {
    constexpr uint64_t kMostWarnings = 16;
    log_.write(late_warnings_++ < kMostWarnings ? ZCUBE_LOG_WARNING : ZCUBE_LOG_DEBUG, line);
  }
  // Makes the engine's thread take another turn.
  void wake() {
    post({[](Core&) {}});
  }
  // Stops the engine before it acts on another request, and needs no memory.
  void break_down() {
    const std::lock_guard lock(mutex_);
    broken_ = true;
    empty_.store(false, std::memory_order_release);
    if (doorbell_) doorbell_->ring();
  }
  bool empty() const { return empty_.load(std::memory_order_acquire); }
  bool is_open() {
    const std::lock_guard lock(mutex_);
    return doorbell_.has_value();
  }

  // The rest is for the engine's thread.
  const Doorbell& doorbell() const { return *doorbell_; }
  // False if there are requests. Otherwise the next one rings the doorbell.
  bool may_sleep() {
    const std::lock_guard lock(mutex_);
    return sleeping_ = requests_.empty();
  }
  void take(std::vector<Request>& empty) {
    const std::lock_guard lock(mutex_);
    if (broken_ && doorbell_) throw std::bad_alloc();
    sleeping_ = false;
    requests_.swap(empty);
    empty_.store(true, std::memory_order_release);
  }
  // What has been posted can still be taken.
  void close() {
    const std::lock_guard lock(mutex_);
    doorbell_.reset();
  }

 private:
  const Log log_;
  std::atomic<uint64_t> late_warnings_{0};
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::atomic<bool> empty_{true};
  bool sleeping_ = false;
  bool broken_ = false;
  std::optional<Doorbell> doorbell_{std::in_place};
};

}  // namespace zcube::detail
