#include "perf/layout.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "signals.hpp"

namespace zcube::command {
namespace {

constexpr uint64_t kCacheLine = 64;
constexpr uint64_t kWord = sizeof(uint64_t);
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// SplitMix64. Both ends must agree, and the standard library's shuffle differs between builds.
uint64_t mix(uint64_t value) {
  value += kGoldenRatio;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// The words of one segment. The low two bits of each byte cycle through 1, 2 and 3 with the round.
class Pattern {
 public:
  Pattern(uint64_t round, uint64_t slot, uint64_t segment)
      : state_(mix(mix(round) + slot * kMostSegments + segment)), mark_((1 + round % 3) * kEveryByte) {}

  uint64_t next() {
    state_ += kGoldenRatio;
    return htole64((state_ & ~(3 * kEveryByte)) | mark_);
  }

 private:
  static constexpr uint64_t kEveryByte = 0x0101010101010101;
  uint64_t state_;
  uint64_t mark_;
};

// Calls `visit` for each whole word of a segment, which may be so long that a signal cannot wait for its end.
void for_each_word(uint64_t length, const auto& visit) {
  for (uint64_t left = length / kWord;;) {
    throw_if_interrupted();
    const uint64_t words = std::min(left, kMiB);
    for (uint64_t word = 0; word < words; ++word) visit();
    left -= words;
    if (left == 0) return;
  }
}

void fill_segment(std::byte* bytes, uint64_t length, Pattern pattern) {
  for_each_word(length, [&] {
    const uint64_t word = pattern.next();
    std::memcpy(bytes, &word, kWord);
    bytes += kWord;
  });
  const uint64_t word = pattern.next();
  std::memcpy(bytes, &word, length % kWord);
}

uint64_t nonzero_bytes(uint64_t word) {
  uint64_t count = 0;
  for (; word != 0; word >>= 8) count += (word & 0xff) != 0 ? 1 : 0;
  return count;
}

// `stride` is a whole number of words, and above `length`.
uint64_t count_wrong_in_segment(const std::byte* bytes, uint64_t length, uint64_t stride, Pattern pattern) {
  uint64_t wrong = 0;
  uint64_t at = 0;
  const auto compare = [&](uint64_t expected) {
    uint64_t found = 0;
    std::memcpy(&found, bytes + at, kWord);
    wrong += nonzero_bytes(found ^ expected);
    at += kWord;
  };
  for_each_word(length, [&] { compare(pattern.next()); });
  const uint64_t whole_word = pattern.next();
  uint64_t tail = 0;
  std::memcpy(&tail, &whole_word, length % kWord);
  compare(tail);
  while (at < stride) compare(0);
  return wrong;
}

}  // namespace

bool Geometry::within_limits() const {
  return segment_bytes >= 1 && segment_bytes <= kLargestSegment && segments >= 1 && segments <= kMostSegments &&
         slots >= 1 && slots <= kMostSlots && slot_bytes() <= kLargestBuffer / slots;
}

uint64_t Geometry::stride() const { return (segment_bytes + kCacheLine - 1) / kCacheLine * kCacheLine + kCacheLine; }

Layout::Layout(Geometry geometry, End end) : geometry_(geometry), places_(geometry.segments) {
  std::iota(places_.begin(), places_.end(), 0);
  const uint64_t seed = end == End::kClient ? 0 : 2 * kMostSegments;
  for (size_t left = places_.size(); left > 1; --left) std::swap(places_[left - 1], places_[mix(seed + left) % left]);
}

void Layout::fill(std::byte* buffer, uint64_t round) const {
  for (uint64_t slot = 0; slot < geometry_.slots; ++slot) {
    for (uint64_t segment = 0; segment < geometry_.segments; ++segment) {
      fill_segment(buffer + offset(slot, segment), geometry_.segment_bytes, {round, slot, segment});
    }
  }
}

uint64_t Layout::count_wrong(const std::byte* buffer, uint64_t round, uint64_t slots) const {
  uint64_t wrong = 0;
  for (uint64_t slot = 0; slot < slots; ++slot) {
    for (uint64_t segment = 0; segment < geometry_.segments; ++segment) {
      wrong += count_wrong_in_segment(buffer + offset(slot, segment), geometry_.segment_bytes, geometry_.stride(),
                                      {round, slot, segment});
    }
  }
  return wrong;
}

}  // namespace zcube::command
