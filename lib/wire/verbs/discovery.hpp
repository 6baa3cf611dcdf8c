#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace zcube::detail {

struct RdmaPort {
  std::string device;
  uint8_t number = 0;
  bool active = false;
  std::vector<std::string> netdevs;  // that can give it an address: its own, then VLANs and the like
  std::string defect;                // "CAUSE; FIX" if the verbs wire cannot use it
};

// The ports of every InfiniBand or RoCE device, by name. One that does not open has a defect.
// Empty on a machine without RDMA. Throws Error if the host has run out of something.
std::vector<RdmaPort> list_rdma_ports();
// "CAUSE: FIX", for when that list is empty.
std::string why_no_rdma_device();

}  // namespace zcube::detail
