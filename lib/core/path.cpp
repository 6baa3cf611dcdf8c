#include "core/path.hpp"

#include <algorithm>

namespace zcube::detail {
namespace {

// The window holds this much time at the path's rate: enough to ride out a late wake-up of the engine's thread.
constexpr Duration kQueueTarget = 4ms;
constexpr uint64_t kLeastWindowChunks = 3;
constexpr uint64_t kLargestWindow = uint64_t{8} << 20;
constexpr uint64_t kPortWindow = uint64_t{64} << 20;
constexpr uint64_t kChunksPerSample = 8;
constexpr Duration kLongestPatience = 2s;
constexpr Duration kDrainTimeIfUnmeasured = 200ms;
constexpr unsigned kMostDoubt = 6;
constexpr Duration kDoubtHalfLife = 10s;

}  // namespace

void PathMeter::posted(uint64_t bytes, Time now) {
  if (in_flight_ == 0) counted_until_ = now;
  in_flight_ += bytes;
}

void PathMeter::confirmed(uint64_t bytes, Time now) {
  in_flight_ -= bytes;
  total_.bytes += bytes;
  ++total_.chunks;
  // Completions come in bursts, so a sample ends only where time has passed, or the path has run dry.
  const bool burst_ended = now != counted_until_ || in_flight_ == 0;
  total_.busy += now - std::exchange(counted_until_, now);
  const Work sample = total_ - at_last_sample_;
  if (burst_ended && sample.chunks >= kChunksPerSample) {
    rate_ = rate_ == 0 ? sample.rate() : (3 * rate_ + sample.rate()) / 4;
    at_last_sample_ = total_;
  }
}

void PathMeter::waited(Duration wait) {
  longest_wait_ = std::max(std::min(wait, kLongestPatience), longest_wait_ - longest_wait_ / 16);
}

void PathMeter::pinged(Duration round_trip) {
  round_trip_ = round_trip;
  if (least_round_trip_ == Duration{} || round_trip < least_round_trip_) least_round_trip_ = round_trip;
}

void PathMeter::misjudged(Time now) {
  doubt_ = std::min(doubt(now) + 1, kMostDoubt);
  misjudged_at_ = now;
}

unsigned PathMeter::doubt(Time now) const {
  return doubt_ == 0 ? 0 : doubt_ - std::min<int64_t>(doubt_, (now - misjudged_at_) / kDoubtHalfLife);
}

bool PathMeter::may_be_slow() const {
  return static_cast<double>(in_flight_) > rate_ * seconds(kDrainTimeIfUnmeasured);
}

uint64_t PathMeter::window(const WireLimits& limits, uint32_t paths_on_port) const {
  const double wanted = rate_ * seconds(kQueueTarget + 2 * least_round_trip_);
  const uint64_t share = std::min(kLargestWindow, kPortWindow / std::max(paths_on_port, 1U));
  const auto measured = static_cast<uint64_t>(std::min(wanted, static_cast<double>(share)));
  return std::max(measured, std::min(share, kLeastWindowChunks * limits.chunk_bytes));
}

Duration PathMeter::patience(const WireLimits& limits, Time now) const {
  Duration drain_time{};
  if (in_flight_ > 0) {
    const double expected = rate_ == 0 ? seconds(kDrainTimeIfUnmeasured) : static_cast<double>(in_flight_) / rate_;
    drain_time = from_seconds(std::min(expected, seconds(kLongestPatience)));
  }
  return backoff(limits.stall_floor + 3 * longest_wait_ + 2 * drain_time, doubt(now), kLongestPatience);
}

}  // namespace zcube::detail
