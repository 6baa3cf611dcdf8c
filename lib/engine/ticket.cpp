#include "engine/ticket.hpp"

#include <absl/cleanup/cleanup.h>

#include "core/core.hpp"
#include "engine/waiting.hpp"

namespace zcube::detail {

bool Ticket::wait(Time until) {
  if (ended_) return true;
  if (!helm) return sleep(until);
  const Time last_poll = std::min(until, poll_until);
  do {
    helm->try_poll();
  } while (!ended_ && Clock::now() < last_poll);
  if (ended_ || until <= last_poll) return ended_;
  ++helm->sleepers;
  const absl::Cleanup awake = [&] { --helm->sleepers; };
  mailbox->wake();
  return sleep(until);
}

bool Ticket::sleep(Time until) {
  slept_ = true;
  std::unique_lock lock(mutex_);
  return wait_until(end_, lock, until, [&] { return ended_.load(); });
}

void Ticket::cancel() {
  if (!ended_) mailbox->post({[ticket = std::shared_ptr<Ticket>(share())](Core& core) { core.cancel(*ticket); }});
}

void Ticket::drop() {
  if (!one_side_gone_.exchange(true) || !is_news()) return;
  if (mailbox->post(
          {[failure = completion(), line = unseen_warning()](Core& core) { core.report_unseen(failure, line); }}))
    return;
  if (const std::string line = unseen_warning(); !line.empty()) mailbox->warn_after_close(line);
}

std::string Ticket::unseen_warning() const {
  // A last message before a disconnect is common, and no data is lost with it.
  if (kind == Kind::kMessage && outcome.status == ZCUBE_ERR_CLOSED) return {};
  return "a transfer failed, and nobody waited for it: " + outcome.message;
}

Event Ticket::completion() const {
  return {.header = {.type = ZCUBE_EVENT_COMPLETION,
                     .status = outcome.status,
                     .peer = peer,
                     .tag = tag,
                     .bytes = confirmed,
                     .user = user,
                     .remote_quiet = remote_quiet,
                     .cause = cause},
          .error = outcome.message};
}

void TicketList::push_back(Ticket& ticket) {
  ticket.previous_ = last_;
  ticket.next_ = nullptr;
  (last_ != nullptr ? last_->next_ : first_) = &ticket;
  last_ = &ticket;
  ++size_;
}

void TicketList::remove(Ticket& ticket) {
  (ticket.previous_ != nullptr ? ticket.previous_->next_ : first_) = ticket.next_;
  (ticket.next_ != nullptr ? ticket.next_->previous_ : last_) = ticket.previous_;
  --size_;
}

void Ticket::publish_end(Time now) {
  elapsed = now - submitted_at;
  ended_ = true;
  if (!slept_) return;
  // A sleeper is now either waiting, or has yet to look at `ended_`.
  { const std::lock_guard lock(mutex_); }
  end_.notify_all();
}

}  // namespace zcube::detail
