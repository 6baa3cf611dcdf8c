#include "core/watchdog.hpp"

namespace zcube::detail {
namespace {

constexpr Duration kLeastAnswerTime = 200ms;
constexpr unsigned kKeepalivesPerInquiry = 8;
constexpr Duration kKeepaliveTick = 250ms;
constexpr size_t kCrowd = 16;
constexpr Duration kLongestKeepalive = 20s;
constexpr Duration kLongestExcuse = 20s;

}  // namespace

void Watchdog::answered() {
  if (inquiring() && answered_at_ == kNever) answered_at_ = context_.now;
  unanswered_ = false;
}

bool Watchdog::overdue(const Lane& lane, Wakeup& wakeup) const {
  return lane.open && !lane.silent && lane.waiting() &&
         wakeup.due(lane.quiet_since + lanes_.patience(lane), context_.now);
}

void Watchdog::check(Time heard_at, Wakeup& wakeup) {
  if (lanes_.find([](const Lane& lane) { return lane.open; }) == nullptr) {
    started_ = kNever;
    unanswered_ = false;
    return;
  }
  excuse_slow_paths();
  if (inquiring() && answered_at_ != kNever) judge(wakeup);
  if (!inquiring()) {
    if (lanes_.find([&](const Lane& lane) { return overdue(lane, wakeup); }) != nullptr) {
      start();
    } else if (wakeup.due(next_keepalive(heard_at), context_.now)) {
      keep_alive(wakeup);
    }
  }
  if (inquiring() && answered_at_ == kNever) await_answer(wakeup);
}

void Watchdog::arm(Wakeup& wakeup) const {
  if (inquiring()) return;
  if (lanes_.find([&](const Lane& lane) { return overdue(lane, wakeup); }) != nullptr) wakeup.at = context_.now;
}

Duration Watchdog::keepalive_pause(bool owns_lanes) const {
  const Duration longest = std::min(kLongestKeepalive, context_.options.peer_timeout * 2 / 3);
  return owns_lanes ? longest * 3 / 4 : longest;
}

// On a slow path a chunk takes longer than any lane may be silent, and the other lanes queue behind it.
void Watchdog::excuse_slow_paths() {
  Wakeup ignored;
  const auto in_doubt = [&](const Lane& lane) {
    return overdue(lane, ignored) && lanes_.paths[lane.path].meter.may_be_slow();
  };
  if (lanes_.find(in_doubt) == nullptr) return;
  for (const auto& witness : lanes_.all()) {
    if (witness->chunks.empty() || !lanes_.paths[witness->path].meter.may_be_slow()) continue;
    const std::optional<Duration> silence = context_.host.silence(witness->id);
    if (!silence) continue;
    for (const auto& lane : lanes_.all()) {
      const bool stuck =
          lane != witness && !lane->chunks.empty() && context_.now - lane->chunks.front().posted_at > kLongestExcuse;
      if (lane->path == witness->path && !stuck)
        lane->quiet_since = std::max(lane->quiet_since, context_.now - *silence);
    }
  }
}

// Waking a cold thread costs more than ten pings, so an engine's keepalives fall on its own ticks. One with a crowd of
// peers asks before they would, since their ticks are not its own.
Time Watchdog::next_keepalive(Time heard_at) const {
  const bool owner = lanes_.find([](const Lane& lane) { return lane.own; }) != nullptr;
  const Duration pause = context_.sessions >= kCrowd
                             ? std::max(keepalive_pause(true) - 2 * kKeepaliveTick, 2 * kKeepaliveTick)
                             : keepalive_pause(owner);
  const Time due = std::max(heard_at, last_inquiry_) + pause;
  const Duration phase = std::chrono::milliseconds(context_.options.incarnation % milliseconds(kKeepaliveTick));
  return due - (due.time_since_epoch() + phase) % kKeepaliveTick;
}

// Most keepalives try one lane on each path, so that a thousand idle peers cost little.
void Watchdog::keep_alive(Wakeup& wakeup) {
  if (keepalives_++ % kKeepalivesPerInquiry == 0) return start();
  last_inquiry_ = context_.now;
  wakeup.due(next_keepalive(context_.now), context_.now);
  PathSet tried;
  for (const auto& lane : lanes_.all()) {
    if (!lane->open || lane->silent || tried[lane->path]) continue;
    tried.set(lane->path);
    lanes_.ping(*lane);
  }
  if (tried.none()) start();
}

void Watchdog::start() {
  started_ = last_inquiry_ = context_.now;
  answered_at_ = kNever;
  answer_time_ = kLeastAnswerTime;
  for (const auto& lane : lanes_.all()) {
    if (lane->open) answer_time_ = std::max(answer_time_, lanes_.patience(*lane));
  }
}

void Watchdog::await_answer(Wakeup& wakeup) {
  // Also the lanes that have opened since the start.
  for (const auto& lane : lanes_.all()) {
    if (lane->open) lanes_.ping(*lane);
  }
  unanswered_ = context_.silent_until(started_ + answer_time_, wakeup);
  if (!unanswered_) return;
  // A scout that has gone quiet would keep a fresh one from being sent.
  lanes_.close_if(CloseReason::kRetired, [&](const Lane& lane) {
    return lane.own && lane.name.number == kScoutLane && overdue(lane, wakeup);
  });
}

void Watchdog::judge(Wakeup& wakeup) {
  // A lane that was fresh when the inquiry began gets one of its own, if it comes to that.
  const auto accused = [&](const Lane& lane) { return lane.quiet_since < started_ && overdue(lane, wakeup); };
  // A peer that has just woken answers on its lanes one after another.
  const auto in_grace = [&](const Lane& lane) {
    return accused(lane) && !wakeup.due(answered_at_ + lanes_.patience(lane) / 2, context_.now);
  };
  if (lanes_.find(in_grace) != nullptr) return;

  while (Lane* lane = lanes_.find(accused)) {
    const unsigned path = lane->path;
    const bool whole_path = lanes_.paths[path].proved_at < started_;
    const auto condemned = [&](const Lane& other) {
      return other.open && other.path == path && (whole_path || &other == lane);
    };
    // The peer's lanes are its own to replace. We only stop using them.
    for (const auto& other : lanes_.all()) {
      if (!other->own && condemned(*other)) other->silent = true;
    }
    lanes_.close_if(CloseReason::kStalled, [&](const Lane& other) { return other.own && condemned(other); });
    ++lanes_.changes;
  }
  started_ = kNever;
}

}  // namespace zcube::detail
