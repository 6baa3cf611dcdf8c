// What the soak's processes share. It has no lock, since any of them may be stopped or killed at any time.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace zcube::soak {

// Workers are numbered senders first. One NIC has both roles.
constexpr int kSenders = 3, kTargets = 2, kWorkers = kSenders + kTargets;
constexpr std::array<int, kWorkers> kNicOf{0, 1, 2, 2, 3};

constexpr size_t kBlockBytes = size_t{16} << 10;
constexpr size_t kMostBlocks = 16;  // of one sender in one request

// A target asks a sender for its share of a request. Block i gets the pattern of `seed` + i.
struct Order {
  char address[1024];
  uint64_t tag;
  uint64_t seed;
  size_t count;
  std::array<uint64_t, kMostBlocks> blocks;
};

using Count = std::atomic<uint64_t>;

struct Board {
  bool skip_fences = false;
  // For each sender, a datagram socket pair that outlives it: it reads the first, and targets write to the second.
  int orders[kSenders][2] = {};
  std::array<std::atomic<bool>, kWorkers> finish{};
  std::atomic<bool> corrupted = false;
  Count next_seed = 0;

  // Requests.
  Count succeeded = 0, aborted = 0, timed_out = 0, lost = 0, bytes = 0;
  Count succeeded_between[kSenders][kTargets] = {};
  // The engines' counters.
  Count failovers = 0, chunks_resent = 0, fences_forced = 0;
};

}  // namespace zcube::soak
