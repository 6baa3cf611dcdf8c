#pragma once

#include <atomic>
#include <mutex>

#include "base/error.hpp"
#include "gpu/gpu.hpp"

namespace zcube::detail {

// Makes a NIC's writes visible to kernels, on the GPUs that do not order them by themselves. Thread-safe.
class Flusher {
 public:
  static bool is_needed(const Gpu& gpu) { return gpu.attribute(Cuda::kDeviceWritesOrdering) < Cuda::kScopeOwner; }
  // The GPU is flushed for as long as the result lives. Throws Error if it needs a flush and offers none.
  std::shared_ptr<const Gpu> watch(std::shared_ptr<const Gpu> gpu);
  Outcome flush();

 private:
  std::vector<std::shared_ptr<const Gpu>> watched();

  std::atomic<bool> needed_{false};
  std::mutex mutex_;
  std::vector<std::weak_ptr<const Gpu>> gpus_;
};

}  // namespace zcube::detail
