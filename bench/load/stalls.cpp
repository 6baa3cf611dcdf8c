// How long big calls and events hold up an engine's other peer.
#include <atomic>
#include <future>

#include "cases.hpp"
#include "fleet.hpp"

namespace bench {
namespace {

// A peer that gets a 64 B write every millisecond.
class Bystander {
 public:
  explicit Bystander(lab::Node& node) : link_(warm_link(node, peer_)) {
    watch("at rest", [] { std::this_thread::sleep_for(500ms); });
  }

  // Prints its longest write during `work`.
  void watch(const char* what, const std::function<void()>& work) const {
    std::future<void> working = std::async(std::launch::async, work);
    const Clock::time_point start = Clock::now();
    double longest = 0;
    do {
      const Clock::time_point submitted = Clock::now();
      lab::check(result_of(link_.write(64, {.timeout_ms = kHourMs})).status);
      longest = std::max(longest, seconds_since(submitted));
    } while (working.wait_for(1ms) != std::future_status::ready);
    working.get();
    std::printf("  %s, for %.2f s: %.1f ms at the longest\n", what, seconds_since(start), longest * 1e3);
  }

 private:
  lab::ChildPeer peer_{kBystander};
  lab::Link link_;
};

// Writes to a stopped peer, in a link of their own.
struct Backlog {
  explicit Backlog(lab::Node& node) : link(warm_link(node, peer)) { peer.process().signal(SIGSTOP); }
  void submit(size_t count) {
    writes = start_many(count, [&](size_t) { return link.write(64, {.timeout_ms = kHourMs}); });
    link.node().counters();  // returns once the engine has taken them in
  }

  lab::ChildPeer peer{kFar};
  lab::Link link;
  std::vector<lab::Transfer> writes;
};

}  // namespace

void stall_by_ending(size_t pending) {
  lab::Node node(kNear, kQuiet);
  const Bystander bystander(node);
  for (const bool disconnect : {true, false}) {
    Backlog backlog(node);
    bystander.watch("submitting", [&] { backlog.submit(pending); });
    bystander.watch(disconnect ? "zcube_disconnect" : "the peer's death", [&] {
      if (disconnect) {
        lab::check(zcube_disconnect(node.engine(), backlog.link.peer()));
      } else {
        backlog.peer.process().signal(SIGKILL);
      }
      count_failures(backlog.writes);
    });
  }
  // A closing engine serves no other peer, so this is the time of the call.
  Backlog backlog(node);
  backlog.submit(pending);
  const Clock::time_point start = Clock::now();
  zcube_shutdown(node.engine());
  std::printf("  zcube_shutdown takes %.2f s\n", seconds_since(start));
  count_failures(backlog.writes);
}

void stall_by_segments(size_t segments) {
  constexpr size_t kRegions = 2000, kLength = 16;
  const lab::Memory pages(2 * kRegions * kPage);
  Ends ends;
  // The gaps keep the regions from acting as one.
  for (size_t i = 0; i < kRegions; ++i) ends.target.add_region(pages.bytes().subspan(2 * i * kPage, kPage));
  std::vector<zcube_segment> list(segments);
  std::minstd_rand random(1);
  for (zcube_segment& segment : list) {
    segment = {ends.sender.base(), pages.base() + 2 * (random() % kRegions) * kPage, kLength};
  }
  Bystander(ends.sender).watch("the write", [&] {
    lab::check(result_of(ends.sender.write(ends.link.peer(), list, {.timeout_ms = kHourMs})).status);
  });
}

void stall_by_port(size_t peers) {
  const Fleet fleet(peers);
  lab::Node hub(kNear, kQuiet);
  for (size_t first = 0; first < peers; first += 25) {
    if (fleet.be_called(hub, first, std::min(peers, first + 25)) != 0) throw std::runtime_error("a first write failed");
  }
  const Bystander bystander(hub);
  for (const char* change : {"port 0 m down", "port 0 m up"}) {
    bystander.watch(change, [&] {
      lab::labctl(change);
      std::this_thread::sleep_for(8s);
    });
  }
}

}  // namespace bench
