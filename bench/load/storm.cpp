// Many peers connect and write 4 KiB each.
#include "cases.hpp"
#include "fleet.hpp"

namespace bench {
namespace {

struct Meeting {
  double seconds = 0;
  size_t failures = 0;
};

Meeting meet(size_t peers, size_t at_once, bool hub_dials) {
  const Fleet fleet(peers);
  const lab::Node hub(kNear, kQuiet, kPage);
  size_t failures = 0;
  const Clock::time_point start = Clock::now();
  for (size_t first = 0; first < peers; first += at_once) {
    const size_t end = std::min(peers, first + at_once);
    failures += hub_dials ? fleet.be_called(hub, first, end) : fleet.call(hub, first, end);
  }
  return {seconds_since(start), failures};
}

}  // namespace

void storm(size_t peers) {
  for (const bool hub_dials : {true, false}) {
    const Meeting paced = in_child([&] { return meet(peers, 25, hub_dials); });
    const Meeting sudden = in_child([&] { return meet(peers, peers, hub_dials); });
    std::printf("  %s: %.2f s at once (%zu fail), which is %.1f times the %.2f s for 25 at a time (%zu fail)\n",
                hub_dials ? "one dials all" : "all dial one", sudden.seconds, sudden.failures,
                sudden.seconds / paced.seconds, paced.seconds, paced.failures);
  }
}

}  // namespace bench
