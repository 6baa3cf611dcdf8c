// The steps that take a reliable queue pair into service. They throw Error.
#pragma once

#include "wire/verbs/route.hpp"

namespace zcube::detail {

// What the two ends have agreed on, as one of them sees it.
struct Connection {
  ibv_ah_attr address{};
  ibv_mtu mtu = IBV_MTU_256;
  uint32_t other_queue_pair = 0;
  uint32_t first_sent = 0;  // sequence numbers
  uint32_t first_received = 0;
  uint8_t reads_started = 0;  // at once
  uint8_t reads_served = 0;
};

// `access` is what the other end may do.
void initialise_queue_pair(ibv_qp* qp, const Route& route, unsigned access);
void start_queue_pair(ibv_qp* qp, const Connection& connection);

}  // namespace zcube::detail
