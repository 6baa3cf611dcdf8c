#include "core/core.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace zcube::detail {
namespace {

Outcome cancelled() { return {ZCUBE_ERR_CANCELLED, "the transfer was cancelled"}; }
Outcome engine_closed() { return {ZCUBE_ERR_CLOSED, "the engine was closed"}; }

}  // namespace

void Core::set_ports(const std::vector<PortInfo>& ports) {
  if (ports == context_.ports.ports) return;
  context_.ports = {context_.ports.version + 1, ports};
  directory_.touch_all();
}

void Core::fence(Fence::Scope scope, uint64_t subject, Transfer& handle) {
  handle.id = ++context_.transfers_submitted;
  if (scope == Fence::kTag) requests_.abort(subject);
  if (scope == Fence::kPeer) {
    const uint64_t incarnation = directory_.incarnation_of(subject);
    if (incarnation == 0) {
      handle.outcome = {
          ZCUBE_ERR_UNREACHABLE,
          "cannot fence through a handle that has not reached its peer: use the handle from one of the peer's events"};
      return context_.finish(handle);
    }
    target_.fence_later_sessions(incarnation, handle.submitted_at);
    Session* session = directory_.session_with(incarnation);
    subject = session != nullptr ? session->link().id : 0;
  }
  target_.fence(scope, subject, handle);
}

void Core::connect(zcube_peer peer, const PeerAddress& address) {
  if (!closing_) introducer_.reach(directory_.add_peer(peer, address));
}

void Core::disconnect(zcube_peer id) {
  const Outcome why{ZCUBE_ERR_CLOSED, "the peer was disconnected"};
  Peer* peer = directory_.peer(id);
  if (peer != nullptr && peer->session == 0 && !peer->courier) {
    while (!peer->waiting.empty()) directory_.fail_waiting(*peer->waiting.begin()->second, why);
    tell_aborts();
    if (!peer->aborts.empty() && directory_.peer_count() < kMaxPeers) {
      Peer& courier = directory_.add_peer(context_.host.new_peer_id(), peer->address);
      courier.courier = true;
      courier.aborts = std::move(peer->aborts);
      introducer_.reach(courier);
    }
  }
  directory_.disconnect(id, why);
}

void Core::tell_aborts() {
  for (const Tallies::Abort& abort : context_.tallies.take_aborts()) directory_.tell(abort);
}

bool Core::submit(Transfer& transfer, bool at_once) {
  transfer.id = ++context_.transfers_submitted;
  ++context_.counters.transfers_pending;
  if (transfer.tag != 0) context_.tallies.join(transfer);
  dispatch(transfer, at_once);
  // Afterwards, while its chunks are already in flight.
  if (transfer.stage != Transfer::Stage::kEnded) context_.set_deadline(transfer, context_.now + transfer.timeout);
  return transfer.posted > 0 && transfer.spray.cursor.offset == transfer.bytes;
}

void Core::dispatch(Transfer& transfer, bool at_once) {
  if (closing_) return directory_.fail_waiting(transfer, engine_closed());
  Peer* peer = directory_.peer(transfer.peer);
  Session* session = peer != nullptr ? directory_.session(peer->session) : nullptr;
  if (peer == nullptr || (session != nullptr && session->leaving())) {
    directory_.fail_waiting(transfer,
                            {ZCUBE_ERR_PEER_LOST, "the peer's handle has ended: it was lost or disconnected"});
  } else if (peer->replaced) {
    directory_.fail_waiting(transfer, Directory::restarted(*peer));
  } else if (session != nullptr) {
    session->submit(transfer, at_once);
    directory_.touch(peer->session);
  } else {
    peer->waiting.emplace(transfer.id, &transfer);
    if (transfer.tag != 0) peer->waiting_by_tag.emplace(transfer.tag, transfer.id);
    introducer_.reach(*peer);
  }
}

void Core::cancel(Transfer& transfer) {
  if (transfer.stage == Transfer::Stage::kEnded || transfer.kind == Transfer::Kind::kFence) return;
  if (transfer.kind == Transfer::Kind::kRequest) return requests_.abort(transfer.tag);
  if (transfer.stage == Transfer::Stage::kDialling) return directory_.fail_waiting(transfer, cancelled());
  directory_.session(transfer.session)->sender().cancel(transfer, cancelled());
  directory_.touch(transfer.session);
}

void Core::cancel_tag(zcube_peer id, zcube_tag tag) {
  fail_part(id, tag, ZCUBE_ERR_CANCELLED, !context_.tallies.all_told(tag));
  const Peer* peer = directory_.peer(id);
  if (peer == nullptr) return;
  const std::vector waiting(peer->waiting_by_tag.lower_bound({tag, 0}),
                            peer->waiting_by_tag.upper_bound({tag, UINT64_MAX}));
  for (const auto& [same, number] : waiting) cancel(*peer->waiting.at(number));
  if (Session* session = directory_.session(peer->session)) {
    session->sender().cancel_tag(tag, cancelled());
    directory_.touch(peer->session);
  }
}

void Core::fail_part(zcube_peer id, zcube_tag tag, zcube_status status, bool last) {
  context_.tallies.fail_part(id, tag, status, last ? ++context_.transfers_submitted : 0);
  Peer* peer = directory_.peer(id);
  if (last && !closing_ && peer != nullptr && peer->session == 0 && !peer->replaced) introducer_.reach(*peer);
}

void Core::report_unseen(Event failure, const std::string& warning) {
  if (!warning.empty()) context_.warn(Context::Topic::kTransfers, warning);
  context_.host.deliver(std::move(failure));
}

void Core::close() {
  closing_ = true;
  introducer_.stop();
  // Newest first, so that no session is renamed again and again.
  const std::vector<zcube_peer> peers = directory_.peer_ids();
  for (auto peer = peers.rbegin(); peer != peers.rend(); ++peer) directory_.disconnect(*peer, engine_closed());
}

void Core::handle(const WireEvent& event) {
  if (event.kind == WireEvent::Kind::kOffered) return offered(event);
  const auto entry = directory_.lanes().find(event.lane);
  if (entry == directory_.lanes().end()) {
    // It may have failed before it was ever offered.
    if (event.kind == WireEvent::Kind::kFailed) context_.host.close(event.lane);
    return;
  }
  const auto [id, lane] = entry->second;
  Session& session = *directory_.session(id);
  if (!session.ending()) session.handle(*lane, event);
  directory_.touch(id);
}

void Core::offered(const WireEvent& event) {
  const std::optional<LaneHello> hello = decode<LaneHello>(event.bytes);
  Session* session = hello ? directory_.session(hello->target) : nullptr;
  if (session == nullptr || session->link().remote_id != hello->owner ||
      !session->offered(event.lane, event.port, *hello)) {
    return context_.host.close(event.lane);
  }
  directory_.touch(hello->target);
}

void Core::deadline_reached(Transfer& transfer) {
  if (transfer.kind == Transfer::Kind::kFence) return target_.deadline_reached(transfer);
  if (transfer.kind == Transfer::Kind::kRequest) return requests_.deadline_reached(transfer);
  if (transfer.stage != Transfer::Stage::kDialling) {
    directory_.session(transfer.session)->sender().deadline_reached(transfer);
    return directory_.touch(transfer.session);
  }
  const Peer& peer = *directory_.peer(transfer.peer);
  directory_.fail_waiting(
      transfer, {ZCUBE_ERR_TIMEOUT, absl::StrCat("the transfer timed out after ", milliseconds(transfer.timeout),
                                                 " ms, before ", peer.label(), " was reached: ",
                                                 peer.last_error.empty() ? "no answer" : peer.last_error)});
}

Time Core::service() {
  for (size_t count = 0; count < context_.options.work_per_turn; ++count) {
    Transfer* transfer = context_.take_overdue();
    if (transfer == nullptr) break;
    deadline_reached(*transfer);
  }
  introducer_.service();
  for (;;) {
    for (const SessionId id : target_.take_touched()) directory_.touch(id);
    while (Transfer* last = context_.tallies.take_ready()) {
      directory_.session(last->session)->sender().advance(*last);
      directory_.touch(last->session);
    }
    tell_aborts();
    for (const zcube_peer courier : directory_.take_spent_couriers()) disconnect(courier);
    Session* session = directory_.take_runnable();
    if (session == nullptr) break;
    const SessionId id = session->link().id;
    directory_.sleep_until(id, session->service());
    for (const HostPort& endpoint : session->take_redials()) introducer_.redial(id, endpoint);
    if (const std::optional<Session::Ending> ending = session->ending()) directory_.end_session(*session, *ending);
  }
  return std::min({context_.next_deadline(), directory_.next_wakeup(), introducer_.next_wakeup()});
}

std::optional<std::vector<zcube_path>> Core::paths(zcube_peer id) {
  const Peer* peer = directory_.peer(id);
  if (peer == nullptr) return std::nullopt;
  const Session* session = directory_.session(peer->session);
  return session != nullptr ? session->describe_paths() : std::vector<zcube_path>{};
}

Metrics Core::metrics() {
  Metrics metrics{.now = context_.now, .counters = counters()};
  for (const PortInfo& port : context_.ports.ports) {
    metrics.ports.push_back({port.address.text(), port.up, context_.port_traffic[metrics.ports.size()]});
  }
  for (Session* session : directory_.sessions()) {
    const std::vector<zcube_path> paths = session->describe_paths();
    for (size_t number = 0; number < paths.size(); ++number) {
      const Traffic& traffic = session->paths()[number].traffic;
      if (paths[number].state == ZCUBE_PATH_UNTESTED && traffic.bytes == 0) continue;
      metrics.paths.push_back({session->link().label, session->link().name, paths[number], traffic});
    }
  }
  return metrics;
}

zcube_counters Core::counters() {
  zcube_counters counters = context_.counters;
  copy_text(counters.wire, context_.options.profile.wire);
  counters.ports = context_.ports.ports.size();
  counters.ports_up = std::ranges::count(context_.ports.ports, true, &PortInfo::up);
  counters.peers = directory_.session_count();
  counters.lanes = directory_.lanes().size();
  counters.regions = target_.region_count();
  counters.tags = target_.tag_count();
  return counters;
}

}  // namespace zcube::detail
