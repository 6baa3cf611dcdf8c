// What ten times the work costs in this process's CPU time and heap. That includes the target, unless it is a child.
#include "cases.hpp"
#include "setup.hpp"

namespace bench {
namespace {

struct Cost {
  double cpu = 0, heap = 0;
};

// Counts from its construction.
class Meter {
 public:
  // Call it when all of the work is submitted. Reading the counters waits for each engine to take in what it was given.
  void weigh(const lab::Node& node) {
    node.counters();
    heap_ = heap_bytes() - heap_before_;
  }
  Cost cost() const { return {cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_before_, heap_}; }

 private:
  double heap_before_ = heap_bytes(), cpu_before_ = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID), heap_ = 0;
};

void compare(const char* what, size_t count, Cost (*run)(size_t)) {
  const auto measure = [&](size_t size) {
    std::vector<double> cpu, heap;
    for (int round = 0; round < 3; ++round) {
      const Cost cost = in_child([&] { return run(size); });
      cpu.push_back(cost.cpu);
      heap.push_back(cost.heap);
    }
    return Cost{median(cpu), median(heap)};
  };
  const Cost small = measure(count), large = measure(10 * count);
  std::printf("  %s: CPU %.1f and %.1f ms, %.1f times; heap %.0f and %.0f KiB, %.1f times\n", what, small.cpu * 1e3,
              large.cpu * 1e3, large.cpu / small.cpu, small.heap / 1024, large.heap / 1024, large.heap / small.heap);
}

void require_all(const std::vector<lab::Transfer>& transfers) {
  for (const lab::Transfer& transfer : transfers) lab::check(result_of(transfer).status);
}

// The shaped link keeps the writes pending, and their copies out of the CPU time.
template <bool kByFence>
Cost abort_tags(size_t count) {
  const Ends ends;
  Meter meter;
  std::vector<zcube_tag> tags(count);
  std::ranges::generate(tags, [&] { return ends.target.create_tag(); });
  const auto writes =
      start_many(count, [&](size_t i) { return ends.link.write(1 << 20, {.timeout_ms = kHourMs, .tag = tags[i]}); });
  // Tags are admitted in order, so this ends when the target knows the sender of each.
  lab::check(result_of(ends.link.write(0, {.timeout_ms = kHourMs, .tag = ends.target.create_tag()})).status);
  meter.weigh(ends.sender);
  if (kByFence) {
    require_all(start_many(count, [&](size_t i) {
      zcube_transfer* fence = nullptr;
      lab::check(zcube_fence_tag(ends.target.engine(), tags[i], 0, &fence));
      return lab::Transfer(fence);
    }));
  } else {
    for (const zcube_tag tag : tags) lab::check(zcube_cancel_tag(ends.sender.engine(), ends.link.peer(), tag));
  }
  count_failures(writes);
  return meter.cost();
}

// Gives each of `count` pages a region of `owner` and a write, then deregisters them. `release` lets the writes end.
template <class Release>
Cost use_regions(const lab::Link& link, const lab::Node& owner, size_t count, const Release& release) {
  const lab::Memory pages(count * kPage);
  std::vector<zcube_region> regions;
  Meter meter;
  const auto writes = start_many(count, [&](size_t i) {
    regions.push_back(owner.add_region(pages.bytes().subspan(i * kPage, kPage)));
    zcube_segment segment{link.node().base(), link.target().base(), kPage};
    (&owner == &link.node() ? segment.local : segment.remote) = pages.base() + i * kPage;
    return link.node().write(link.peer(), {&segment, 1}, {.timeout_ms = kHourMs});
  });
  meter.weigh(link.node());
  release();
  require_all(writes);
  for (const zcube_region region : regions) lab::check(zcube_deregister(owner.engine(), region));
  return meter.cost();
}

Cost sender_regions(size_t count) {
  Ends<lab::ChildPeer> ends;
  ends.target.process().signal(SIGSTOP);
  return use_regions(ends.link, ends.sender, count, [&] { ends.target.process().signal(SIGCONT); });
}

Cost target_regions(size_t count) {
  const Ends ends;
  return use_regions(ends.link, ends.target, count, [] {});
}

Cost open_requests(size_t count) {
  const Ends ends;
  Meter meter;
  std::vector<lab::Request> requests;
  require_all(start_many(count, [&](size_t) {
    requests.push_back(ends.target.open_request(1, lab::Duration(kHourMs)));
    return ends.link.write(64, {.timeout_ms = kHourMs, .tag = requests.back().tag});
  }));
  meter.weigh(ends.sender);
  require_all(start_many(count, [&](size_t i) {
    return ends.link.write(0, {.flags = ZCUBE_LAST, .timeout_ms = kHourMs, .tag = requests[i].tag});
  }));
  for (const lab::Request& request : requests) lab::check(result_of(request).status);
  return meter.cost();
}

// All wait for one earlier write, which the shaped link holds back until it is cancelled.
Cost repeat_last(size_t count) {
  const Ends ends;
  const zcube_tag tag = ends.target.create_tag();
  const std::vector<zcube_segment> endless(1000, {ends.sender.base(), ends.target.base(), lab::kNodeBytes});
  const lab::Transfer earlier = ends.sender.write(ends.link.peer(), endless, {.timeout_ms = kHourMs, .tag = tag});
  Meter meter;
  const auto lasts = start_many(
      count, [&](size_t) { return ends.link.write(0, {.flags = ZCUBE_LAST, .timeout_ms = kHourMs, .tag = tag}); });
  meter.weigh(ends.sender);
  lab::check(zcube_cancel(earlier.get()));
  count_failures(lasts);
  return meter.cost();
}

Cost queue_writes(size_t count) {
  Ends<lab::ChildPeer> ends;
  ends.target.process().signal(SIGSTOP);
  Meter meter;
  const auto writes = start_many(count, [&](size_t) { return ends.link.write(64, {.timeout_ms = kHourMs}); });
  meter.weigh(ends.sender);
  ends.target.process().signal(SIGCONT);
  require_all(writes);
  return meter.cost();
}

}  // namespace

void grow_fences(size_t count) {
  shape_sender();
  compare("both ends", count, abort_tags<true>);
}

void grow_cancels(size_t count) {
  shape_sender();
  compare("both ends", count, abort_tags<false>);
}

void grow_regions(size_t count) {
  compare("the sender's regions, the sender", count, sender_regions);
  compare("the target's regions, both ends", count, target_regions);
}

void grow_tags(size_t count) { compare("both ends", count, open_requests); }

void grow_lasts(size_t count) {
  shape_sender();
  compare("both ends", count, repeat_last);
}

void grow_pending(size_t count) { compare("the sender", count, queue_writes); }

}  // namespace bench
