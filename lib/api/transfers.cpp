// The C functions for transfers, messages, requests, tags and fences.
#include "api/blocks.hpp"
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
  zcube_tag tag = 0;
  bool last = false;
  const zcube_status status = guarded([&] {
    self = &engine_of(engine);
    if (options != nullptr) {
      // Every version has these two, and they count even if the rest is refused.
      tag = options->tag;
      last = (options->flags & ZCUBE_LAST) != 0;
    }
    Ticket::Ref ticket = Ticket::create();
    ticket->peer = peer;
    if (options != nullptr) apply(read_sized(options, "options"), *ticket);
    ticket->report_success = ticket->has(ZCUBE_REPORT_COMPLETION);
    ticket->report_failure = ticket->report_success || out == nullptr;
    fill(*ticket);
    self->submit(*ticket);
    give(std::move(ticket), out);
  });
  if (status != ZCUBE_OK && tag != 0) self->refuse_part(peer, tag, status, last);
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

auto cached(Op op, zcube_engine* engine, const zcube_cache* cache, const zcube_blocks* blocks) {
  return [=](Ticket& ticket) {
    ticket.op = op;
    expand_blocks(ticket, need(cache, "cache").cache, *engine_of(engine).cache_of(ticket.peer),
                  read_sized(blocks, "blocks"));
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

zcube_status zcube_write_blocks(zcube_engine* engine, zcube_peer peer, const zcube_cache* cache,
                                const zcube_blocks* blocks, const zcube_options* options, zcube_transfer** transfer) {
  return submit(engine, peer, options, transfer, cached(Op::kWrite, engine, cache, blocks));
}

zcube_status zcube_read_blocks(zcube_engine* engine, zcube_peer peer, const zcube_cache* cache,
                               const zcube_blocks* blocks, const zcube_options* options, zcube_transfer** transfer) {
  return submit(engine, peer, options, transfer, cached(Op::kRead, engine, cache, blocks));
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
  auto* ticket = reinterpret_cast<Ticket*>(transfer);
  if (ticket == nullptr || ticket->fork_guard.inherited()) return;
  guarded([&] { Ticket::Ref(ticket)->drop(); });
}

zcube_status zcube_detach(zcube_transfer* transfer, void* user) {
  return guarded([&] {
    Ticket& ticket = ticket_of(transfer);
    ticket.detach(user);
    Ticket::Release{}(&ticket);
  });
}

zcube_status zcube_on_end(zcube_transfer* transfer, void (*callback)(void* user), void* user) {
  return guarded([&] {
    if (callback == nullptr) reject("`callback` is a null pointer");
    ticket_of(transfer).on_end([=] { callback(user); });
  });
}

zcube_status zcube_request_open(zcube_engine* engine, const zcube_request_options* options, zcube_tag* tag,
                                zcube_transfer** request) {
  return guarded([&] {
    zcube_tag& out = need(tag, "tag");
    const zcube_request_options chosen = read_sized(options, "options");
    if (chosen.senders == 0) reject("a request needs `senders` above 0");
    if (chosen.senders > kMaxPeers)
      throw Error(ZCUBE_ERR_LIMIT, absl::StrCat("a request has ", kMaxPeers, " senders at most, not ", chosen.senders));
    Ticket::Ref ticket = Ticket::create();
    ticket->senders = chosen.senders;
    ticket->timeout = checked_timeout(chosen.timeout_ms);
    ticket->user = chosen.user;
    ticket->report_success = ticket->report_failure = request == nullptr;
    out = engine_of(engine).open_request(*ticket);
    give(std::move(ticket), request);
  });
}

zcube_status zcube_request_abort(zcube_engine* engine, zcube_tag tag) {
  return guarded([&] { engine_of(engine).abort_request(tag); });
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
