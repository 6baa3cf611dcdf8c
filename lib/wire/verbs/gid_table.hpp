#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "base/ip_address.hpp"

namespace zcube::detail {

// The entries of all of a device's ports. Throws Error.
// They come from every network namespace, so neither an interface index nor an address alone makes one ours.
std::vector<ibv_gid_entry> read_gid_table(ibv_context* context);

// Whether a RoCE entry stands for this address on this netdev.
inline bool is_gid_of(const ibv_gid_entry& entry, unsigned netdev_index, const IpAddress& address) {
  return entry.ndev_ifindex == netdev_index && IpAddress::from_bytes(AF_INET6, entry.gid.raw) == address;
}

}  // namespace zcube::detail
