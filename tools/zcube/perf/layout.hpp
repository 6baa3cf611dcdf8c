// Where a run's segments lie in each end's buffer, and the bytes that they carry.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "quantities.hpp"

namespace zcube::command {

constexpr uint64_t kLargestSegment = 16 * kGiB;
constexpr uint64_t kMostSegments = 1 << 24;
constexpr uint64_t kMostSlots = 4096;
constexpr uint64_t kLargestBuffer = 1024 * kGiB;

// A buffer is a row of slots, and a slot holds the segments of one transfer.
struct Geometry {
  uint64_t segment_bytes = 0;
  uint64_t segments = 0;
  uint64_t slots = 1;

  // The other methods cannot overflow once this holds.
  bool within_limits() const;
  // Leaves a gap after each segment, so that the library can merge none.
  uint64_t stride() const;
  uint64_t transfer_bytes() const { return segment_bytes * segments; }
  uint64_t slot_bytes() const { return stride() * segments; }
  uint64_t buffer_bytes() const { return slot_bytes() * slots; }
};

enum class End { kClient, kServer };

class Layout {
 public:
  // Each end has its own shuffle, the same in every run.
  Layout(Geometry geometry, End end);

  const Geometry& geometry() const { return geometry_; }
  uint64_t offset(uint64_t slot, uint64_t segment) const {
    return slot * geometry_.slot_bytes() + places_[segment] * geometry_.stride();
  }

  // These two throw once a signal has come.
  // No byte is 0, and each differs from the same byte of the round before.
  void fill(std::byte* buffer, uint64_t round) const;
  // Over the first `slots` slots, counts the bytes that differ from that round's, and the gaps' that are not 0.
  uint64_t count_wrong(const std::byte* buffer, uint64_t round, uint64_t slots) const;

 private:
  Geometry geometry_;
  std::vector<uint32_t> places_;
};

}  // namespace zcube::command
