// Whether small work gets its turn beside bulk data.
#include "cases.hpp"
#include "setup.hpp"

namespace bench {
namespace {

void time_small_writes(const char* link_name, size_t large_writes) {
  constexpr size_t kSamples = 21;
  const Ends ends;
  const auto chunks = [&](const char* part) {
    return metric(ends.sender.engine(), std::string("zcube_port_chunk_latency_seconds_") + part);
  };
  const double seconds_before = chunks("sum"), count_before = chunks("count");
  const auto large =
      start_many(large_writes, [&](size_t) { return ends.link.write(lab::kNodeBytes, {.timeout_ms = kHourMs}); });
  std::vector<double> waits;
  const Clock::time_point start = Clock::now();
  do {
    std::this_thread::sleep_for(20ms);
    const zcube_result result = result_of(ends.link.write(kPage, {.timeout_ms = kHourMs}));
    lab::check(result.status);
    waits.push_back(seconds_of(result));
  } while (waits.size() < kSamples && seconds_since(start) < 5 && zcube_done(large.back().get()) == 0);
  // While the window is full, the time that it takes to drain is the mean time from a chunk's posting to its end.
  const double drain = (chunks("sum") - seconds_before) / (chunks("count") - count_before);
  std::printf("  %s, %zu times: median %.2f and longest %.2f times the window's %.2f ms\n", link_name, waits.size(),
              median(waits) / drain, std::ranges::max(waits) / drain, drain * 1e3);
  for (const lab::Transfer& transfer : large) lab::check(zcube_cancel(transfer.get()));
  count_failures(large);
}

double time_message(const lab::Link& link) {
  std::this_thread::sleep_for(1ms);
  const Clock::time_point start = Clock::now();
  zcube_transfer* message = nullptr;
  lab::check(zcube_send(link.node().engine(), link.peer(), "", 0, &message));
  lab::check(lab::Transfer(message).wait());
  return seconds_since(start);
}

}  // namespace

void small_behind_large(size_t large_writes) {
  time_small_writes("unshaped", large_writes);
  shape_sender();
  time_small_writes("shaped", large_writes);
}

// The second engine competes for the same CPUs and ports, so the ratio shows only what the busy engine adds.
void message_beside_bulk(size_t messages) {
  Ends<lab::ChildPeer> busy;
  lab::ChildPeer idle(kBystander);
  lab::Node second(kNear, kQuiet);
  const lab::Link from_busy = warm_link(busy.sender, idle), from_second = warm_link(second, idle);
  const std::vector<zcube_segment> tebibyte(1 << 17, {busy.sender.base(), busy.target.base(), lab::kNodeBytes});
  const lab::Transfer huge = busy.sender.write(busy.link.peer(), tebibyte, {.timeout_ms = kHourMs});
  std::this_thread::sleep_for(300ms);
  std::vector<double> beside, apart;
  while (beside.size() < messages) {
    beside.push_back(time_message(from_busy));
    apart.push_back(time_message(from_second));
  }
  lab::check(zcube_cancel(huge.get()));
  const zcube_result result = result_of(huge);
  if (result.cause != ZCUBE_ERR_CANCELLED) throw std::runtime_error("the huge write ended too soon");
  std::printf("  beside %.1f Gbit/s: median %.3f ms, which is %.1f times the %.3f ms from a second engine\n",
              static_cast<double>(result.bytes) * 8e-9 / seconds_of(result), median(beside) * 1e3,
              median(beside) / median(apart), median(apart) * 1e3);
}

}  // namespace bench
