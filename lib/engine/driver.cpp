#include "engine/driver.hpp"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <random>

#include "engine/headroom.hpp"
#include "engine/quiet_thread.hpp"
#include "engine/secret_files.hpp"

namespace zcube::detail {
namespace {

std::string random_bytes() {
  std::random_device source;
  std::string bytes;
  while (bytes.size() < 32) bytes += encode(source());
  return bytes;
}

FoundSecret choose_secret(const Settings& settings, const Log& log) {
  for (const std::string& warning : settings.warnings) log.write(ZCUBE_LOG_WARNING, warning);
  if (!settings.authenticates || !settings.secret.empty()) return {settings.secret, settings.secret_source};
  FoundSecret found = default_secret();
  if (!found.warning.empty()) log.write(ZCUBE_LOG_WARNING, found.warning);
  return found;
}

}  // namespace

Driver::Driver(const Settings& settings, Commons& commons, uint64_t incarnation, SessionId first_session)
    : commons_(commons), network_(settings, commons.log, *this) {
  const FoundSecret secret = choose_secret(settings, commons.log);
  CoreOptions options = network_.core_options(settings);
  options.incarnation = incarnation;
  options.first_session = first_session;
  options.secret = secret.text;
  options.secret_source = secret.source;
  options.random_seed = random_bytes();
  core_.emplace(static_cast<Host&>(*this), std::move(options));
  // OpenSSL may crash, or fail for good, if memory runs out while it sets itself up.
  constexpr size_t kOpenSslBytes = 4 << 20;
  if (!has_memory_for(kOpenSslBytes)) throw std::bad_alloc();
  // Here, an OpenSSL that does not work is still the caller's error.
  Secret(secret.text, {}).prove("nothing");
  core_->set_time(Clock::now());
  core_->set_ports(network_.ports());
  const Doorbell& doorbell = commons.mailbox->doorbell();
  doorbell_watch_.emplace(network_.poller, doorbell.fd(), EPOLLIN, [&doorbell](uint32_t) { doorbell.clear(); });
  thread_ = start_quiet_thread([this] { run(); });
}

void Driver::stop() {
  const std::lock_guard lock(stop_mutex_);
  if (!thread_.joinable()) return;
  commons_.mailbox->ask_to_close();
  thread_.join();
}

void Driver::run() {
  pthread_setname_np(pthread_self(), "zcube");
  commons_.helm->take();
  const absl::Cleanup for_good = [&] { commons_.helm->lend(nullptr); };
  zcube_status status = ZCUBE_ERR_CLOSED;
  std::array<char, 512> why{"the engine has been shut down"};  // fixed, since memory may be what ran out
  try {
    loop();
  } catch (const std::exception& error) {
    status = dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? ZCUBE_ERR_NO_MEMORY : ZCUBE_ERR_SYSTEM;
    std::snprintf(why.data(), why.size(), "the engine has stopped: %s", cause_of(error));
  }
  const bool failure = status != ZCUBE_ERR_CLOSED;
  doorbell_watch_.reset();
  commons_.mailbox->close(why.data());
  wire().close_all();
  // Even a lane that would not close is harmless once the keys are gone.
  if (failure) commons_.registry.clear();
  network_.switchboard.close();
  core_.reset();
  Secret::leave_thread();

  if (failure) commons_.log.write(ZCUBE_LOG_ERROR, why.data());
  Outcome ending{status, kOutOfMemoryText};
  unless_out_of_memory([&] { ending.message = failure ? why.data() : "the engine was closed"; });
  bool fences_hold = false;
  unless_out_of_memory([&] { fences_hold = !failure && wire().make_visible(true).ok(); });
  end_tickets(ending, fences_hold);
  commons_.events.close();
}

void Driver::end_tickets(const Outcome& why, bool fences_hold) {
  for (int round = 0; round < 2; ++round) {
    for (const Mailbox::Request& request : requests_) {
      if (request.ticket != nullptr) live_.push_back(*request.ticket);
    }
    requests_.clear();
    commons_.mailbox->take(requests_);
  }
  while (Ticket* ticket = live_.front()) {
    const bool is_fence = ticket->kind == Transfer::Kind::kFence;
    const bool unfenced = ticket->ends_in_fence() && !fences_hold;
    if (unfenced || !is_fence) ticket->outcome.status = unfenced ? ZCUBE_ERR_SYSTEM : why.status;
    ticket->remote_quiet = ticket->kind == Transfer::Kind::kRequest ? fences_hold
                                                                    : ticket->op == Op::kRead || ticket->bytes == 0 ||
                                                                          ticket->stage < Transfer::Stage::kMoving;
    ticket->outcome.message = kOutOfMemoryText;
    unless_out_of_memory([&] { ticket->outcome.message = why.message; });
    unless_out_of_memory([&] { ticket->conclude(); });
    finish(*ticket);
  }
  // A round that throws has still ended a ticket.
  do {
    unless_out_of_memory([&] { hand_over(Clock::now()); });
  } while (finished_.size() != 0);
}

void Driver::loop() {
  std::vector<WireEvent> wire_events;
  std::vector<CallEvent> call_events;
  for (Time wakeup{}; !core_->closed();) {
    sleep_until(std::min(wakeup, network_.next_refresh()));
    core_->set_time(now_ = Clock::now());
    core_->set_lag(std::min<Duration>(lag_ + (now_ - woke_at_), 1s));
    flush_.reset();
    // Requests go before events. A peer may learn of a region or a tag as soon as the caller's call returns, so
    // whatever has arrived by now must find it.
    take_requests();
    wire_events.swap(wire().events);
    call_events.swap(network_.switchboard.events);
    for (const WireEvent& event : wire_events) core_->handle(event);
    for (const CallEvent& event : call_events) core_->handle(event);
    wire_events.clear();
    call_events.clear();
    if (network_.refresh_ports(now_)) core_->set_ports(network_.ports());
    wakeup = core_->service();
    wire().short_turns = core_->wants_short_turns();
    // The caller hears of things only after the peer has been answered, in case it exits at once.
    wire().flush();
    hand_over(finished_.size() == 0 ? now_ : Clock::now());
  }
}

Duration Driver::clock_margin() const {
  constexpr Duration kWidest = 20ms;
  return std::max(wire().limits().clock_margin, std::min(3 * long_turn_.load(std::memory_order_relaxed), kWidest));
}

void Driver::sleep_until(Time wakeup) {
  const Duration before = long_turn_.load(std::memory_order_relaxed);
  const Time turn_ended = Clock::now();
  const Duration turn = turn_ended - woke_at_;
  long_turn_.store(std::max(turn, before - before / 8), std::memory_order_relaxed);
  standing_by_ = now_ < last_attended_ + standby_tick_ && attended_ == live_.size() && commons_.helm->sleepers == 0;
  if (standing_by_) wakeup = std::min(wakeup, now_ + standby_tick_);
  wire().poll();
  if (wire().events.empty()) wire().arm(!standing_by_);
  const bool idle = wire().events.empty() && network_.switchboard.events.empty() && commons_.mailbox->may_sleep();
  commons_.helm->lend(idle ? this : nullptr);
  network_.poller.wait_until(idle ? wakeup : Time{});
  commons_.helm->take();
  woke_at_ = Clock::now();
  lag_ = std::min<Duration>(std::max(turn, lag_ - (woke_at_ - turn_ended + turn) / 2), 1s);
  if (borrowers_failure_) std::rethrow_exception(borrowers_failure_);
  network_.poller.dispatch();
  wire().poll();
}

void Driver::submit_urgent(Ticket& ticket) {
  if (!core_->submit(ticket, true) || !ticket.helm) return;
  ticket.attended = true;
  ++attended_;
  last_attended_ = now_;
}

// `step` returns whether the engine's thread may sleep on. What it throws stops the engine, as on that thread.
template <class Step>
void Driver::borrowed(const Step& step) {
  try {
    if (step()) return;
  } catch (const std::exception&) {
    borrowers_failure_ = std::current_exception();
  }
  standing_by_ = false;
  commons_.mailbox->wake();
}

bool Driver::submit_inline(Ticket& ticket) {
  if (borrowers_failure_ || !commons_.mailbox->empty()) return false;
  live_.push_back(ticket);
  borrowed([&] {
    core_->set_time(now_ = std::max(now_, ticket.submitted_at));
    submit_urgent(ticket);
    wire().flush();
    return standing_by_ && ticket.attended && wire().events.empty();
  });
  return true;
}

void Driver::poll_inline() {
  if (!standing_by_) return;
  borrowed([&] {
    wire().poll();
    std::vector<WireEvent>& events = wire().events;
    if (events.empty()) return true;
    const auto routine = [](const WireEvent& event) {
      return event.kind == WireEvent::Kind::kChunkDone && event.verdict == Verdict::kAllowed;
    };
    if (!std::ranges::all_of(events, routine)) return false;
    core_->set_time(now_ = Clock::now());
    for (const WireEvent& event : events) core_->handle(event);
    events.clear();
    hand_over(now_);
    return true;
  });
}

void Driver::take_requests() {
  const bool closes = commons_.mailbox->take(requests_);
  for (Mailbox::Request& request : requests_) {
    if (request.ticket != nullptr) live_.push_back(*std::exchange(request.ticket, nullptr));
    const auto& [peer, tag, status, last] = request.refusal;
    request.action ? request.action(*core_) : core_->fail_part(peer, tag, status, last);
  }
  requests_.clear();
  if (closes) core_->close();
}

void Driver::close(LaneId lane) {
  flush_.reset();
  wire().close(lane);
}

Outcome Driver::make_visible(bool unflushed) {
  if (flush_ && (flush_->of_nics || !unflushed)) return flush_->outcome;
  const Outcome& outcome = flush_.emplace(Flush{unflushed, wire().make_visible(unflushed)}).outcome;
  // A peer's every notice would repeat it.
  if (!outcome.ok() && std::exchange(last_flush_error_, outcome.message) != outcome.message) {
    commons_.log.write(ZCUBE_LOG_ERROR, outcome.message);
  }
  return outcome;
}

void Driver::finish(Transfer& transfer) {
  auto& ticket = static_cast<Ticket&>(transfer);
  live_.remove(ticket);
  finished_.push_back(ticket);
  if (ticket.attended) --attended_;
}

void Driver::report(Ticket& ticket) {
  const Ticket::Owed owed = ticket.settle();
  if (owed == Ticket::Owed::kNothing) return;
  if (owed == Ticket::Owed::kEventAndWarning) {
    const std::string warning = ticket.unseen_warning();
    if (core_) return core_->report_unseen(ticket.completion(), warning);
    if (!warning.empty()) commons_.mailbox->warn_directly(warning.c_str());
  }
  commons_.events.add(ticket.completion());
}

void Driver::hand_over(Time now) {
  while (finished_.size() != 0) {
    const Ticket::Ref ticket(finished_.front());
    finished_.remove(*ticket);
    const absl::Cleanup even_if_the_report_fails = [&] {
      --commons_.tickets;
      ticket->publish_end(now);
      if (!ticket->attended) ticket->segments = std::vector<zcube_segment>();
    };
    commons_.registry.unbind(*ticket);
    report(*ticket);
  }
  commons_.events.publish();
}

}  // namespace zcube::detail
