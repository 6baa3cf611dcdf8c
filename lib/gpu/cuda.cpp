#include "gpu/cuda.hpp"

#include <absl/strings/str_cat.h>
#include <dlfcn.h>

#include <atomic>
#include <optional>

#include "base/error.hpp"
#include "base/fork_delay.hpp"

namespace zcube::detail {
namespace {

constexpr const char* kLibrary = "libcuda.so.1";

std::optional<Cuda> find_functions(void* library) {
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  Cuda cuda{};
  find(cuda.flush_gpudirect_rdma_writes, "cuFlushGPUDirectRDMAWrites");
  find(cuda.mem_get_handle_for_address_range, "cuMemGetHandleForAddressRange");
  const bool complete =
      find(cuda.get_error_name, "cuGetErrorName") && find(cuda.pointer_get_attributes, "cuPointerGetAttributes") &&
      find(cuda.pointer_set_attribute, "cuPointerSetAttribute") &&
      find(cuda.mem_get_address_range, "cuMemGetAddressRange_v2") && find(cuda.device_get, "cuDeviceGet") &&
      find(cuda.device_get_attribute, "cuDeviceGetAttribute") &&
      find(cuda.device_get_pci_bus_id, "cuDeviceGetPCIBusId") &&
      find(cuda.primary_ctx_retain, "cuDevicePrimaryCtxRetain") &&
      find(cuda.primary_ctx_release, "cuDevicePrimaryCtxRelease_v2") && find(cuda.ctx_get_current, "cuCtxGetCurrent") &&
      find(cuda.ctx_get_device, "cuCtxGetDevice") && find(cuda.ctx_push_current, "cuCtxPushCurrent_v2") &&
      find(cuda.ctx_pop_current, "cuCtxPopCurrent_v2") &&
      find(cuda.thread_exchange_stream_capture_mode, "cuThreadExchangeStreamCaptureMode") &&
      find(cuda.mem_alloc, "cuMemAlloc_v2") && find(cuda.mem_free, "cuMemFree_v2") &&
      find(cuda.mem_host_alloc, "cuMemHostAlloc") && find(cuda.mem_free_host, "cuMemFreeHost") &&
      find(cuda.memcpy_htod_async, "cuMemcpyHtoDAsync_v2") && find(cuda.memcpy_dtoh_async, "cuMemcpyDtoHAsync_v2") &&
      find(cuda.stream_create, "cuStreamCreate") && find(cuda.stream_synchronize, "cuStreamSynchronize") &&
      find(cuda.stream_destroy, "cuStreamDestroy_v2") && find(cuda.event_create, "cuEventCreate") &&
      find(cuda.event_record, "cuEventRecord") && find(cuda.event_synchronize, "cuEventSynchronize") &&
      find(cuda.event_destroy, "cuEventDestroy_v2");
  return complete ? std::optional(cuda) : std::nullopt;
}

// Asked until it is there, because the process may load the driver after its first call to us.
const Cuda* loaded_driver() {
  static std::atomic<const Cuda*> found = nullptr;
  if (found != nullptr) return found;
  const ForkDelay delay;
  // Never closed, so that the functions stay valid.
  void* library = dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  static const std::optional<Cuda> cuda = find_functions(library);
  if (cuda) found = &*cuda;
  return found;
}

}  // namespace

const Cuda* Cuda::running() {
  const Cuda* cuda = loaded_driver();
  Context current = nullptr;
  return cuda != nullptr && cuda->ctx_get_current(&current) == kSuccess ? cuda : nullptr;
}

std::string Cuda::describe(const char* call, Result result) const {
  const char* name = nullptr;
  if (get_error_name(result, &name) == kSuccess) return absl::StrCat(call, ": ", name);
  return absl::StrCat(call, ": CUDA error ", result);
}

void Cuda::check(const char* call, Result result) const {
  if (result != kSuccess)
    throw Error(result == kOutOfMemory ? ZCUBE_ERR_NO_MEMORY : ZCUBE_ERR_SYSTEM, describe(call, result));
}

}  // namespace zcube::detail
