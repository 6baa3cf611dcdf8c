// The C functions for transfers, messages, tags and fences.
#include "api/boundary.hpp"
#include "api/segments.hpp"
#include "base/limits.hpp"
#include "engine/engine.hpp"
#include "engine/waiting.hpp"

using namespace zcube::detail;

namespace {

constexpr uint32_t kKnownFlags =
    ZCUBE_NOTIFY | ZCUBE_LOW_LATENCY | ZCUBE_LAST | ZCUBE_REPORT_COMPLETION | ZCUBE_DEFER_FLUSH;

Ticket& ticket_of(zcube_transfer* transfer) {
  Ticket& ticket = need(reinterpret_cast<Ticket*>(transfer), "transfer");
  ticket.fork_guard.check();
  return ticket;
}

void give(Ticket::Ref ticket, zcube_transfer** out) {
  if (out != nullptr) *out = reinterpret_cast<zcube_transfer*>(ticket.release());
}

Duration checked_timeout(uint32_t timeout_ms) {
  if (timeout_ms > kMaxTimeoutMs)
    throw Error(ZCUBE_ERR_LIMIT, absl::StrCat("a timeout is ", kMaxTimeoutMs, " ms at most, not ", timeout_ms));
  return std::chrono::milliseconds(timeout_ms);
}

std::string checked_note(const void* data, size_t length, const char* name) {
  need_array(data, length, name);
  if (length > ZCUBE_MAX_MESSAGE) {
    throw Error(ZCUBE_ERR_LIMIT, absl::StrCat("a message or notification has ", ZCUBE_MAX_MESSAGE,
                                              " bytes at most, not ", length, ": write larger data into a region"));
  }
  return length == 0 ? std::string() : std::string(static_cast<const char*>(data), length);
}

void apply(const zcube_options& options, Ticket& ticket) {
  if ((options.flags & ~kKnownFlags) != 0)
    reject(absl::StrCat("unknown flags 0x", absl::Hex(options.flags & ~kKnownFlags)));
  if ((options.flags & ZCUBE_LAST) != 0 && options.tag == 0) reject("ZCUBE_LAST needs a tag");
  ticket.flags = options.flags | (options.notification != nullptr ? ZCUBE_NOTIFY : 0);
  ticket.timeout = checked_timeout(options.timeout_ms);
  ticket.tag = options.tag;
  ticket.note = checked_note(options.notification, options.notification_length, "options->notification");
  ticket.user = options.user;
}

template <class Fill>
zcube_status submit(zcube_engine* engine, zcube_peer peer, const zcube_options* options, zcube_transfer** out,
                    const Fill& fill) {
  Engine* self = nullptr;
  zcube_options chosen{};
  const zcube_status status = guarded([&] {
    self = &engine_of(engine);
    if (options != nullptr) {
      // Every version has these two, and they count even if the rest is refused.
      chosen = {.flags = options->flags, .tag = options->tag};
      chosen = read_sized(options, "options");
    }
    Ticket::Ref ticket = Ticket::create();
    ticket->peer = peer;
    apply(chosen, *ticket);
    ticket->report_success = ticket->has(ZCUBE_REPORT_COMPLETION);
    ticket->report_failure = ticket->report_success || out == nullptr;
    fill(*ticket);
    self->submit(*ticket);
    give(std::move(ticket), out);
  });
  if (status != ZCUBE_OK && chosen.tag != 0)
    self->refuse_part(peer, chosen.tag, status, (chosen.flags & ZCUBE_LAST) != 0);
  return status;
}

auto listed(Op op, const zcube_segment* segments, size_t count) {
  return [=](Ticket& ticket) {
    ticket.op = op;
    copy_segments(ticket, segments, count);
  };
}

auto paged(Op op, const zcube_pages* pages) {
  return [=](Ticket& ticket) {
    ticket.op = op;
    expand_pages(ticket, read_sized(pages, "pages"));
  };
}

}  // namespace

zcube_status zcube_write(zcube_engine* engine, zcube_peer peer, const zcube_segment* segments, size_t count,
                         const zcube_options* options, zcube_transfer** transfer) {
  return submit(engine, peer, options, transfer, listed(Op::kWrite, segments, count));
}

zcube_status zcube_read(zcube_engine* engine, zcube_peer peer, const zcube_segment* segments, size_t count,
                        const zcube_options* options, zcube_transfer** transfer) {
  return submit(engine, peer, options, transfer, listed(Op::kRead, segments, count));
}

zcube_status zcube_write_pages(zcube_engine* engine, zcube_peer peer, const zcube_pages* pages,
                               const zcube_options* options, zcube_transfer** transfer) {
  return submit(engine, peer, options, transfer, paged(Op::kWrite, pages));
}

zcube_status zcube_read_pages(zcube_engine* engine, zcube_peer peer, const zcube_pages* pages,
                              const zcube_options* options, zcube_transfer** transfer) {
  return submit(engine, peer, options, transfer, paged(Op::kRead, pages));
}

zcube_status zcube_send(zcube_engine* engine, zcube_peer peer, const void* data, size_t length,
                        zcube_transfer** transfer) {
  return submit(engine, peer, nullptr, transfer, [&](Ticket& ticket) {
    ticket.kind = Transfer::Kind::kMessage;
    ticket.note = checked_note(data, length, "data");
  });
}

zcube_status zcube_wait(zcube_transfer* transfer, int timeout_ms, zcube_result* result) {
  return guarded([&] {
    Ticket& ticket = ticket_of(transfer);
    const size_t size = result == nullptr ? 0 : checked_size(result, "result");
    if (!ticket.wait(deadline_after(timeout_ms))) {
      const zcube_result pending{.status = ZCUBE_ERR_PENDING, .user = ticket.user, .cause = ZCUBE_ERR_PENDING};
      if (result != nullptr) write_sized(result, size, pending);
      return fail(ZCUBE_ERR_PENDING, "the transfer has not ended yet");
    }
    const Outcome& outcome = ticket.outcome;
    if (!outcome.ok()) ticket.seen = true;
    if (result != nullptr) {
      write_sized(result, size,
                  zcube_result{size, outcome.status, ticket.remote_quiet, ticket.confirmed,
                               static_cast<uint64_t>(ticket.elapsed / 1ns), ticket.user, ticket.cause});
    }
    return outcome.ok() ? ZCUBE_OK : fail(outcome.status, outcome.message);
  });
}

int zcube_done(zcube_transfer* transfer) {
  auto* ticket = reinterpret_cast<Ticket*>(transfer);
  bool done = true;
  if (ticket != nullptr && !ticket->fork_guard.inherited()) guarded([&] { done = ticket->wait(deadline_after(0)); });
  return done ? 1 : 0;
}

zcube_status zcube_cancel(zcube_transfer* transfer) {
  return guarded([&] {
    Ticket& ticket = ticket_of(transfer);
    if (ticket.kind == Transfer::Kind::kFence) reject("a fence cannot be cancelled");
    ticket.cancel();
  });
}

void zcube_release(zcube_transfer* transfer) {
  const Ticket::Ref ticket(reinterpret_cast<Ticket*>(transfer));
  if (ticket && !ticket->fork_guard.inherited()) guarded([&] { ticket->drop(); });
}

zcube_status zcube_tag_create(zcube_engine* engine, zcube_tag* tag) {
  return guarded([&] {
    zcube_tag& out = need(tag, "tag");
    out = engine_of(engine).create_tag();
  });
}

zcube_status zcube_fence_tag(zcube_engine* engine, zcube_tag tag, uint32_t timeout_ms, zcube_transfer** fence) {
  return guarded([&] { give(engine_of(engine).fence_tag(tag, checked_timeout(timeout_ms), fence == nullptr), fence); });
}

zcube_status zcube_fence_peer(zcube_engine* engine, zcube_peer peer, uint32_t timeout_ms, zcube_transfer** fence) {
  return guarded(
      [&] { give(engine_of(engine).fence_peer(peer, checked_timeout(timeout_ms), fence == nullptr), fence); });
}

zcube_status zcube_cancel_tag(zcube_engine* engine, zcube_peer peer, zcube_tag tag) {
  return guarded([&] {
    if (tag == 0) reject("0 is no tag");
    engine_of(engine).cancel_tag(peer, tag);
  });
}
