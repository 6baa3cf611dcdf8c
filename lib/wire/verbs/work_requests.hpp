#pragma once

#include <infiniband/verbs.h>

#include <array>

#include "base/transport.hpp"

namespace zcube::detail {

constexpr uint32_t kVerbsChunkSpans = 64;

// Scratch space that turns a chunk into one chain of work requests. Only the last one is signalled.
class WorkRequests {
 public:
  // Spans that continue each other at the peer share a request, up to `most_gathered` of them.
  // The chunk's flush word, if it has one, is read into `landing`.
  ibv_send_wr* chain(const ChunkRequest& chunk, int most_gathered, const ibv_sge& landing, uint64_t inner_id,
                     uint64_t last_id) {
    const ibv_wr_opcode opcode = chunk.op == Op::kWrite ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
    ibv_send_wr* request = nullptr;
    ibv_sge* entry = entries_.data();
    uint64_t remote_end = 0;
    for (const Span& span : chunk.spans) {
      *entry = {span.local, span.length, span.local_key};
      if (request != nullptr && span.remote == remote_end && span.remote_key == request->wr.rdma.rkey &&
          request->num_sge < most_gathered) {
        ++request->num_sge;
      } else {
        request = request == nullptr ? requests_.data() : request + 1;
        request->wr_id = inner_id;
        request->next = request + 1;
        request->sg_list = entry;
        request->num_sge = 1;
        request->opcode = opcode;
        request->send_flags = 0;
        request->wr.rdma.remote_addr = span.remote;
        request->wr.rdma.rkey = span.remote_key;
      }
      remote_end = span.remote + span.length;
      ++entry;
    }
    if (request == nullptr) return nullptr;
    if (chunk.flush.address != 0) {
      *entry = landing;
      ++request;
      request->sg_list = entry;
      request->num_sge = 1;
      request->opcode = IBV_WR_RDMA_READ;
      request->wr.rdma.remote_addr = chunk.flush.address;
      request->wr.rdma.rkey = chunk.flush.key;
    }
    request->wr_id = last_id;
    request->next = nullptr;
    request->send_flags = IBV_SEND_SIGNALED;
    return requests_.data();
  }

 private:
  std::array<ibv_send_wr, kVerbsChunkSpans + 1> requests_{};
  std::array<ibv_sge, kVerbsChunkSpans + 1> entries_{};
};

}  // namespace zcube::detail
