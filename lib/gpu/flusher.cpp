#include "gpu/flusher.hpp"

namespace zcube::detail {

std::shared_ptr<const Gpu> Flusher::watch(std::shared_ptr<const Gpu> gpu) {
  if (!is_needed(*gpu)) return gpu;
  if (gpu->cuda.flush_gpudirect_rdma_writes == nullptr ||
      (gpu->attribute(Cuda::kDeviceFlushOptions) & Cuda::kFlushOptionHost) == 0) {
    throw Error(ZCUBE_ERR_SYSTEM,
                "this GPU neither orders a NIC's writes nor lets us flush them, so kernels could read stale bytes: "
                "update the driver, or set wire=tcp");
  }
  for (std::shared_ptr<const Gpu>& known : watched()) {
    if (known->context() == gpu->context()) return std::move(known);
  }
  // With a count of its own, since others hold the GPU too.
  std::shared_ptr<const Gpu> watch(gpu.get(), [gpu](const Gpu*) mutable { gpu.reset(); });
  const std::lock_guard lock(mutex_);
  gpus_.push_back(watch);
  needed_ = true;
  return watch;
}

std::vector<std::shared_ptr<const Gpu>> Flusher::watched() {
  std::vector<std::shared_ptr<const Gpu>> alive;
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<const Gpu>& entry : gpus_) {
    if (std::shared_ptr<const Gpu> gpu = entry.lock()) alive.push_back(std::move(gpu));
  }
  gpus_.assign(alive.begin(), alive.end());
  needed_ = !alive.empty();
  return alive;
}

Outcome Flusher::flush() {
  Outcome outcome;
  if (!needed_) return outcome;
  for (const std::shared_ptr<const Gpu>& gpu : watched()) {
    try {
      const Gpu::Scope scope(*gpu);
      gpu->cuda.check("cuFlushGPUDirectRDMAWrites",
                      gpu->cuda.flush_gpudirect_rdma_writes(Cuda::kFlushTargetCurrentContext, Cuda::kScopeOwner));
    } catch (const Error& error) {
      outcome = {ZCUBE_ERR_SYSTEM, std::string("kernels may not see the bytes that arrived: ") + error.what()};
    }
  }
  return outcome;
}

}  // namespace zcube::detail
