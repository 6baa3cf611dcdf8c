// More work for one peer than a shaped link can carry in time.
#include "cases.hpp"
#include "setup.hpp"

namespace bench {
namespace {

constexpr size_t kBurstBytes = size_t{4} << 20;
constexpr size_t kLayers = 61, kLayerBytes = size_t{72} << 10, kRequestBytes = kLayers * kLayerBytes;
constexpr double kOfferedLoad = 1.5;
constexpr int kTimeouts = 10;

struct Offer {
  const char* name;
  size_t parts;          // transfers in a request
  size_t interleaved;    // requests whose parts are being submitted at any time
  bool target_deadline;  // the whole request has the timeout too, and not only each part
};

// Bytes a second.
double capacity_of(const lab::Link& link) {
  constexpr size_t kWrites = 6;
  const Clock::time_point start = Clock::now();
  const auto writes = start_many(kWrites, [&](size_t) { return link.write(lab::kNodeBytes); });
  for (const lab::Transfer& write : writes) lab::check(write.wait());
  return kWrites * lab::kNodeBytes / seconds_since(start);
}

void offer(const Offer& kind, lab::Duration timeout) {
  const Ends ends;
  const double capacity = capacity_of(ends.link);
  const std::chrono::duration<double> period(kRequestBytes / (kOfferedLoad * capacity));
  const size_t count = std::max<size_t>(1, static_cast<size_t>(kTimeouts * timeout / period));

  // In steps of period / parts: when a request submits a part.
  std::multimap<size_t, std::pair<size_t, size_t>> schedule;
  for (size_t request = 0; request < count; ++request) {
    for (size_t part = 0; part < kind.parts; ++part) {
      schedule.emplace(request * kind.parts + part * kind.interleaved, std::pair(request, part));
    }
  }
  std::vector<lab::Request> requests;
  std::vector<lab::Transfer> parts;
  const lab::Duration deadline = kind.target_deadline ? timeout : 2 * kTimeouts * timeout;
  const Clock::time_point start = Clock::now();
  for (const auto& [step, due] : schedule) {
    const auto [request, part] = due;
    std::this_thread::sleep_until(start + period * step / kind.parts);
    if (part == 0) requests.push_back(ends.target.open_request(1, deadline));
    const zcube_options options{.flags = part + 1 == kind.parts ? ZCUBE_LAST : 0,
                                .timeout_ms = static_cast<uint32_t>(timeout.count()),
                                .tag = requests[request].tag};
    parts.push_back(ends.link.write(kRequestBytes / kind.parts, options));
  }
  count_failures(parts);
  const double seconds = seconds_since(start);
  const auto good = std::ranges::count(requests, ZCUBE_OK, [](const auto& each) { return result_of(each).status; });
  std::printf("  %s: %td of %zu succeed, and fill %.2f of %.0f Mbit/s for %.1f s\n", kind.name, good, count,
              static_cast<double>(good) * kRequestBytes / seconds / capacity, capacity * 8e-6, seconds);
}

}  // namespace

void burst(size_t transfers) {
  shape_sender();
  const Ends ends;
  const auto submit = [&](uint32_t timeout_ms) {
    return start_many(transfers, [&](size_t) { return ends.link.write(kBurstBytes, {.timeout_ms = timeout_ms}); });
  };
  std::vector<double> times;
  for (const lab::Transfer& transfer : submit(kHourMs)) {
    const zcube_result result = result_of(transfer);
    lab::check(result.status);
    times.push_back(seconds_of(result));
  }
  const double last = std::ranges::max(times);
  std::printf("  with time for all, the median ends at %.2f of the last's %.2f s\n", median(times) / last, last);
  const size_t good = transfers - count_failures(submit(static_cast<uint32_t>(0.7 * last * 1e3)));
  std::printf("  with time for 70%%, %zu succeed: %zu%%\n", good, 100 * good / transfers);
}

void overload(size_t timeout_ms) {
  shape_sender();
  for (const Offer& kind : {Offer{"whole requests", 1, 1, false}, Offer{"61 layers, 4 interleaved", kLayers, 4, false},
                            Offer{"those, with the timeout at the target too", kLayers, 4, true}}) {
    offer(kind, lab::Duration(timeout_ms));
  }
}

}  // namespace bench
