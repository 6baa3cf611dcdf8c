#pragma once

#include <list>
#include <mutex>

#include "gpu/flusher.hpp"
#include "wire/verbs/device.hpp"
#include "wire/wire.hpp"

namespace zcube::detail {

// Registers memory with all of a wire's devices, and owns the flush words. Thread-safe; methods throw Error.
class VerbsMemory {
 public:
  // `port_devices` has the device of each port.
  explicit VerbsMemory(std::vector<const Device*> port_devices);

  std::unique_ptr<Registration> register_memory(const Memory& memory);
  // One for host memory, and one for each GPU that has had a region.
  std::vector<FlushWord> flush_words(unsigned port);
  Outcome flush_gpus() { return flusher_.flush(); }

 private:
  struct Regions;
  // A peer may read it for as long as the engine is open.
  struct Word {
    Owned<char, std::free> on_host;
    std::optional<DeviceWord> on_gpu;
    uint64_t address = 0;
    std::unique_ptr<Registration> registration;
  };

  const Word& word_beside(const std::optional<DeviceMemory>& memory);
  std::unique_ptr<Regions> register_anywhere(const Memory& memory, unsigned ordering) const;
  std::unique_ptr<Regions> register_pieces(const Memory& memory, const std::optional<Dmabuf>& dmabuf,
                                           unsigned ordering) const;

  const std::vector<const Device*> port_devices_;
  std::vector<const Device*> devices_;
  uint64_t largest_piece_ = UINT64_MAX;
  Flusher flusher_;
  std::mutex making_mutex_;  // held across CUDA calls, so never by the engine's thread
  std::mutex words_mutex_;
  std::list<Word> words_;
};

}  // namespace zcube::detail
