#include "wire/verbs/queue_pair.hpp"

namespace zcube::detail {
namespace {

// About half a second: above any queueing delay that the windows allow. The core notices loss long before.
constexpr uint8_t kAckTimeout = 17;
constexpr uint8_t kMostRetries = 7;
constexpr uint8_t kRnrTimer = 12;  // 0.64 ms

}  // namespace

void initialise_queue_pair(ibv_qp* qp, const Route& route, unsigned access) {
  ibv_qp_attr initial{.qp_state = IBV_QPS_INIT,
                      .qp_access_flags = access,
                      .pkey_index = route.pkey_index,
                      .port_num = route.address.port_num};
  check_verb(ibv_modify_qp(qp, &initial, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT),
             "set up a queue pair");
}

void start_queue_pair(ibv_qp* qp, const Connection& connection) {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR,
                         .path_mtu = connection.mtu,
                         .rq_psn = connection.first_received,
                         .sq_psn = connection.first_sent,
                         .dest_qp_num = connection.other_queue_pair,
                         .ah_attr = connection.address,
                         .max_rd_atomic = connection.reads_started,
                         .max_dest_rd_atomic = connection.reads_served,
                         .min_rnr_timer = kRnrTimer,
                         .timeout = kAckTimeout,
                         .retry_cnt = kMostRetries,
                         .rnr_retry = kMostRetries};
  constexpr int kToReceive = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int kToSend =
      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  check_verb(ibv_modify_qp(qp, &attributes, kToReceive), "connect a queue pair");
  attributes.qp_state = IBV_QPS_RTS;
  check_verb(ibv_modify_qp(qp, &attributes, kToSend), "start a queue pair");
}

}  // namespace zcube::detail
