#include "wire/verbs/route.hpp"

#include <cstring>

#include "base/error.hpp"
#include "base/fork_delay.hpp"
#include "wire/verbs/gid_table.hpp"

namespace zcube::detail {
namespace {

constexpr int kResolveTimeoutMs = 4000;

// librdmacm opens the device when a first address resolves.
void check_step(int result, const char* action) {
  if (result != 0) require_descriptors(action);
  check_verb(result, action);
}

// Looked up each time, because a link's flap can move it. RoCE v2 is the kind that can be routed.
ibv_gid_entry find_gid(const Device& device, uint8_t port, int netdev_index, const ibv_gid& gid) {
  const IpAddress address = IpAddress::from_bytes(AF_INET6, gid.raw);
  std::optional<ibv_gid_entry> best;
  for (const ibv_gid_entry& entry : read_gid_table(device.context())) {
    const bool matches = entry.gid_type == IBV_GID_TYPE_IB ? std::memcmp(&entry.gid, &gid, sizeof gid) == 0
                                                           : is_gid_of(entry, netdev_index, address);
    if (entry.port_num != port || !matches) continue;
    if (!best || (entry.gid_type == IBV_GID_TYPE_ROCE_V2 && best->gid_type != IBV_GID_TYPE_ROCE_V2)) best = entry;
  }
  if (!best) {
    throw Error(ZCUBE_ERR_NO_DEVICE, device.name() + " has no GID for " + address.text() +
                                         ": add the address again, and check that the GID table is not full");
  }
  if (best->gid_index > UINT8_MAX) {
    throw Error(ZCUBE_ERR_NO_DEVICE, device.name() + " has the GID for " + address.text() +
                                         " beyond index 255, which no queue pair can name: remove other addresses "
                                         "from the port, and add this one again");
  }
  return *best;
}

}  // namespace

RouteSearch::RouteSearch(rdma_event_channel* channel, uint64_t context, const IpAddress& from, const IpAddress& to,
                         uint8_t traffic_class) {
  const ForkDelay delay;
  rdma_cm_id* id = nullptr;
  check_step(rdma_create_id(channel, &id, reinterpret_cast<void*>(context), RDMA_PS_TCP), "create an RDMA id");
  id_.reset(id);
  // The class comes back in the route, with the service level that it chooses.
  if (traffic_class != 0) {
    check_verb(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class, 1), "set the traffic class");
  }
  SocketAddress source(from, 0), destination(to, 0);
  check_step(rdma_resolve_addr(id, source.get(), destination.get(), kResolveTimeoutMs), "resolve the peer's address");
}

RouteSearch::~RouteSearch() {
  const ForkDelay delay;
  id_.reset();
}

std::optional<Route> RouteSearch::handle(rdma_cm_event_type event, int status, const Device& device, uint8_t port,
                                         int netdev_index) {
  if (event == RDMA_CM_EVENT_ADDR_RESOLVED) {
    check_verb(rdma_resolve_route(id_.get(), kResolveTimeoutMs), "resolve the route");
    return std::nullopt;
  }
  if (event != RDMA_CM_EVENT_ROUTE_RESOLVED || id_->route.num_paths < 1) {
    require_descriptors("resolve the peer's address");
    throw Error(ZCUBE_ERR_UNREACHABLE, std::string("no route: ") + rdma_event_str(event) + ", " + errno_text(-status));
  }
  const ibv_sa_path_rec& path = id_->route.path_rec[0];
  const ibv_gid_entry source = find_gid(device, port, netdev_index, path.sgid);
  const bool infiniband = source.gid_type == IBV_GID_TYPE_IB;
  const int pkey_index = infiniband ? ibv_get_pkey_index(device.context(), port, path.pkey) : 0;
  if (pkey_index < 0) throw Error(ZCUBE_ERR_NO_DEVICE, device.name() + " is not in the route's partition");
  return Route{.address = {.grh = {.dgid = path.dgid,
                                   .sgid_index = static_cast<uint8_t>(source.gid_index),
                                   .hop_limit = path.hop_limit,
                                   .traffic_class = path.traffic_class},
                           .dlid = ntohs(path.dlid),
                           .sl = path.sl,
                           .is_global = !infiniband || path.hop_limit > 1,
                           .port_num = port},
               .pkey_index = static_cast<uint16_t>(pkey_index),
               .mtu = static_cast<ibv_mtu>(path.mtu),
               .source_gid = path.sgid,
               .source_lid = ntohs(path.slid)};
}

}  // namespace zcube::detail
