// A KV cache's layers, and the text that tells peers of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/host_port.hpp"

namespace zcube::detail {

struct CacheLayer {
  uint64_t base = 0;
  uint64_t block_count = 0;
  uint64_t block_bytes = 0;
  uint64_t stride = 0;
  static void fields(auto& self, auto& io) { io(self.base, self.block_count, self.block_bytes, self.stride); }
};

// Its functions throw Error. No layer of a cache is empty, overlaps itself or wraps.
class Cache {
 public:
  Cache(std::string engine_address, std::vector<CacheLayer> layers);
  static bool is_description(std::string_view text);
  static Cache parse(std::string_view description);

  std::string description() const;
  const std::string& engine_address() const { return engine_address_; }
  const std::vector<CacheLayer>& layers() const { return layers_; }

 private:
  std::string engine_address_;
  std::vector<CacheLayer> layers_;
};

}  // namespace zcube::detail
