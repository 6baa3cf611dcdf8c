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
  watched_ = true;
  std::unique_lock lock(mutex_);
  return wait_until(end_, lock, until, [&] { return ended_.load(); });
}

void Ticket::cancel() {
  if (!ended_) mailbox->post({[ticket = std::shared_ptr<Ticket>(share())](Core& core) { core.cancel(*ticket); }});
}

void Ticket::on_end(std::function<void()> callback) {
  watched_ = true;
  std::unique_lock lock(mutex_);
  if (!ended_) return callbacks_.push_back(std::move(callback));
  lock.unlock();
  callback();
}

// The caller knows of its own cancel, but not of a sender's.
bool Ticket::fails_unseen() const {
  const bool own_cancel = outcome.status == ZCUBE_ERR_CANCELLED && (kind != Kind::kRequest || winding_down);
  return !outcome.ok() && !report_failure && !seen && !own_cancel;
}

Ticket::Owed Ticket::settle() {
  const bool let_go = one_side_gone_.exchange(true);
  if ((let_go && detached_) || (outcome.ok() ? report_success : report_failure)) return Owed::kEvent;
  return let_go && fails_unseen() ? Owed::kEventAndWarning : Owed::kNothing;
}

void Ticket::detach(void* its_user) {
  if (report_success) throw Error(ZCUBE_ERR_INVALID_ARGUMENT, "the transfer ends by an event already: release it");
  detached_user_ = its_user;
  detached_ = true;
  if (!one_side_gone_.exchange(true)) return;
  absl::Cleanup undo = [&] { detached_ = false; };
  if (!mailbox->post({[event = completion()](Core& core) { core.report_unseen(event, {}); }}))
    throw Error(ZCUBE_ERR_CLOSED, "the engine has been shut down: wait for the handle");
  std::move(undo).Cancel();
}

void Ticket::drop() try {
  if (!one_side_gone_.exchange(true) || !fails_unseen()) return;
  const std::string line = unseen_warning();
  const bool sent = mailbox->post({[failure = completion(), line](Core& core) { core.report_unseen(failure, line); }});
  if (!sent && !line.empty()) mailbox->warn_directly(line.c_str());
} catch (const std::bad_alloc&) {
  mailbox->warn_directly("a transfer failed, nobody waited for it, and there is no memory for its event");
}

std::string Ticket::unseen_warning() const {
  // A last message before a disconnect is common, and no data is lost with it.
  if (kind == Kind::kMessage && outcome.status == ZCUBE_ERR_CLOSED) return {};
  return absl::StrCat(kind == Kind::kRequest ? "a request" : "a transfer",
                      " failed, and nobody waited for it: ", outcome.message);
}

Event Ticket::completion() const {
  return {.header = {.type = kind == Kind::kRequest ? ZCUBE_EVENT_REQUEST : ZCUBE_EVENT_COMPLETION,
                     .status = outcome.status,
                     .peer = peer,
                     .tag = tag,
                     .bytes = confirmed,
                     .user = detached_ ? detached_user_.load() : user,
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
  if (!watched_) return;
  // After this, a sleeper is waiting and a callback is stored, or they have yet to look at `ended_`.
  { const std::lock_guard lock(mutex_); }
  end_.notify_all();
  for (const auto& callback : callbacks_) callback();
}

}  // namespace zcube::detail
