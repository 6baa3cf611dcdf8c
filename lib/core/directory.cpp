#include "core/directory.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace zcube::detail {
namespace {

constexpr Duration kIdleSessionPause = 500us;

std::pair<bool, zcube_peer> naming_rank(const Peer& peer) { return {!peer.dialled, peer.id}; }

// A successor shares one of these with its predecessor. Live engines behind one translated address differ in their
// ports.
std::array<std::string, 2> places_of(const Link& link, const PortList& ports) {
  std::string addresses;
  for (const PortInfo& port : ports.ports) absl::StrAppend(&addresses, " ", port.address.text());
  const std::string at = "at " + link.endpoint.text() + addresses;
  // Containers on different hosts can have the same private address and port.
  const bool on_a_port = std::ranges::count(ports.ports, IpAddress::parse(link.endpoint.host), &PortInfo::address) != 0;
  if (link.profile.host.empty() && !on_a_port) return {at, at};
  return {at, absl::StrCat("as ", link.profile.host, " ", link.profile.service, addresses)};
}

}  // namespace

Peer& Directory::add_peer(zcube_peer id, const PeerAddress& address) {
  peers_by_incarnation_.emplace(address.incarnation, id);
  return peers_[id] = Peer{.id = id, .dialled = true, .address = address};
}

void Directory::set_incarnation(Peer& peer, uint64_t incarnation) {
  peers_by_incarnation_.erase({std::exchange(peer.address.incarnation, incarnation), peer.id});
  peers_by_incarnation_.emplace(incarnation, peer.id);
}

Peer* Directory::peer(zcube_peer id) {
  const auto entry = peers_.find(id);
  return entry == peers_.end() ? nullptr : &entry->second;
}

void Directory::disconnect(zcube_peer id, const Outcome& why) {
  Peer* gone = peer(id);
  if (gone == nullptr) return;
  while (!gone->waiting.empty()) fail_waiting(*gone->waiting.begin()->second, why);
  const SessionId session_id = gone->session;
  const auto rank = naming_rank(*gone);
  retire(id);
  if (session_id == 0) return;

  Entry& entry = sessions_.at(session_id);
  entry.handles.erase(rank);
  if (!entry.handles.empty()) {
    entry.session->link().name = entry.handles.begin()->second;
    entry.session->sender().cancel_handle(id, why);
  } else {
    entry.session->leave(why);
  }
  touch(session_id);
}

void Directory::attach(Peer& peer, Session& session) {
  if (peer.session != 0) return;
  peer.session = session.link().id;
  set_incarnation(peer, session.link().incarnation);
  peer.dialling_since = kNever;
  Entry& entry = sessions_.at(peer.session);
  entry.handles.insert(naming_rank(peer));
  session.link().name = entry.handles.begin()->second;
  // The caller knows better than the peer where that can be reached from here.
  const std::optional<IpAddress> given = IpAddress::parse(peer.address.endpoint.host);
  if (given && peer.dialled) session.reached_at(*given, peer.address.endpoint.port);
  peer.courier ? spent_couriers_.push_back(peer.id) : context_.report(ZCUBE_EVENT_PEER_UP, peer.id);
  if (peer.dialled) session.want_lanes();
  for (const Tallies::Abort& abort : std::exchange(peer.aborts, {})) session.tell_abort(abort);
  peer.waiting_by_tag.clear();
  for (const auto& [id, transfer] : std::exchange(peer.waiting, {})) session.submit(*transfer);
  touch(peer.session);
}

void Directory::give_up(Peer& peer, const Outcome& why) {
  peer.dialling_since = kNever;
  peer.replaced = why.status == ZCUBE_ERR_PEER_RESTARTED;
  context_.log(ZCUBE_LOG_INFO, why.message);
  peer.courier ? spent_couriers_.push_back(peer.id) : context_.report(ZCUBE_EVENT_PEER_LOST, peer.id, why);
  while (!peer.waiting.empty()) fail_waiting(*peer.waiting.begin()->second, why);
}

void Directory::fail_waiting(Transfer& transfer, const Outcome& why) {
  if (Peer* owner = peer(transfer.peer)) {
    owner->waiting.erase(transfer.id);
    owner->waiting_by_tag.erase({transfer.tag, transfer.id});
  }

  transfer.outcome = why;
  context_.finish(transfer);
}

void Directory::tell(const Tallies::Abort& abort) {
  constexpr size_t kMostKept = 65'536;
  if (Session* session = session_with(incarnation_of(abort.peer))) {
    session->tell_abort(abort);
    touch(session->link().id);
  } else if (Peer* handle = peer(abort.peer); handle != nullptr && !handle->replaced) {
    if (handle->aborts.size() < kMostKept) handle->aborts.push_back(abort);
  }
}

Outcome Directory::restarted(const Peer& peer) {
  return {ZCUBE_ERR_PEER_RESTARTED,
          absl::StrCat("the peer at ", peer.label(), " has restarted, so its old addresses are void: connect again")};
}

void Directory::end_predecessors(const Link& link, const PortList& ports) {
  for (const std::string& place : places_of(link, ports)) {
    for (;;) {
      const auto old = by_place_.lower_bound({place, 0});
      if (old == by_place_.end() || old->first != place) break;
      end_session(*session(old->second), {restarted({.address = {link.endpoint}}), true});
    }
  }
}

Session& Directory::start_session(Link link, const PortList& ports, Peer* dialler) {
  end_predecessors(link, ports);
  const SessionId id = link.id;
  const uint64_t incarnation = link.incarnation;
  auto owned = std::make_unique<Session>(context_, lanes_, target_, requests_, std::move(link), ports);
  Session& session = *owned;
  sessions_[id].session = std::move(owned);
  for (const std::string& place : sessions_[id].places = places_of(session.link(), ports)) by_place_.emplace(place, id);
  context_.sessions = sessions_.size();
  by_incarnation_[incarnation] = id;
  context_.log(ZCUBE_LOG_INFO, "met ", session.link().label);

  if (dialler != nullptr) set_incarnation(*dialler, incarnation);
  const std::vector handles(peers_by_incarnation_.lower_bound({incarnation, 0}),
                            peers_by_incarnation_.upper_bound({incarnation, UINT64_MAX}));
  for (const auto& [same, handle] : handles) {
    if (Peer& other = peers_.at(handle); !other.replaced) attach(other, session);
  }
  if (sessions_.at(id).handles.empty()) {
    const zcube_peer made = context_.host.new_peer_id();
    attach(peers_[made] = Peer{.id = made, .address = {session.link().endpoint}}, session);
  }
  return session;
}

void Directory::end_session(Session& session, const Session::Ending& ending) {
  const Link& link = session.link();
  context_.log(ZCUBE_LOG_INFO, "the session with ", link.label, " ends: ", ending.outcome.message);
  session.end(ending);
  const Entry entry = std::move(sessions_.extract(link.id).mapped());
  context_.sessions = sessions_.size();
  for (const auto& [from_event, id] : entry.handles) {
    context_.report(ZCUBE_EVENT_PEER_LOST, id, ending.outcome);
    Peer& handle = peers_.at(id);
    handle.session = 0;
    handle.replaced = ending.outcome.status == ZCUBE_ERR_PEER_RESTARTED;
    if (!handle.dialled) retire(id);
  }
  for (const std::string& place : entry.places) by_place_.erase({place, link.id});
  alarms_.erase({entry.alarm, link.id});
  by_incarnation_.erase(link.incarnation);
}

Session* Directory::session(SessionId id) {
  const auto entry = sessions_.find(id);
  return entry == sessions_.end() ? nullptr : entry->second.session.get();
}

Session* Directory::session_with(uint64_t incarnation) {
  const auto entry = by_incarnation_.find(incarnation);
  return entry == by_incarnation_.end() ? nullptr : session(entry->second);
}

void Directory::retire(zcube_peer id) {
  const uint64_t incarnation = peers_.extract(id).mapped().address.incarnation;
  peers_by_incarnation_.erase({incarnation, id});
  retired_.emplace(id, incarnation);
  if (retired_.size() > kMaxPeers) retired_.erase(retired_.begin());
}

uint64_t Directory::incarnation_of(zcube_peer id) {
  if (const Peer* held = peer(id)) return held->address.incarnation;
  const auto entry = retired_.find(id);
  return entry == retired_.end() ? 0 : entry->second;
}

std::vector<Session*> Directory::sessions() {
  std::vector<Session*> all;
  all.reserve(sessions_.size());
  for (const auto& [id, entry] : sessions_) all.push_back(entry.session.get());
  return all;
}

std::vector<zcube_peer> Directory::peer_ids() const {
  std::vector<zcube_peer> ids;
  ids.reserve(peers_.size());
  for (const auto& [id, handle] : peers_) ids.push_back(id);
  return ids;
}

void Directory::touch(SessionId id) {
  const auto entry = sessions_.find(id);
  if (entry != sessions_.end() && !std::exchange(entry->second.touched, true)) touched_.push_back(id);
}

void Directory::touch_all() {
  Time turn = context_.now;
  for (const auto& [id, entry] : sessions_) {
    if (entry.session->sender().idle()) {
      sleep_until(id, std::exchange(turn, turn + kIdleSessionPause));
    } else {
      touch(id);
    }
  }
}

Session* Directory::take_runnable() {
  while (next_wakeup() <= context_.now) {
    const SessionId id = alarms_.begin()->second;
    alarms_.erase(alarms_.begin());
    sessions_.at(id).alarm = kNever;
    touch(id);
  }
  while (!touched_.empty()) {
    const auto entry = sessions_.find(touched_.back());
    touched_.pop_back();
    if (entry == sessions_.end()) continue;
    entry->second.touched = false;
    return entry->second.session.get();
  }
  return nullptr;
}

void Directory::sleep_until(SessionId id, Time time) {
  // Busy sessions push their alarm back all the time. Leaving it costs one early wake-up instead.
  Entry& entry = sessions_.at(id);
  if (time >= entry.alarm) return;
  alarms_.erase({std::exchange(entry.alarm, time), id});
  alarms_.emplace(time, id);
}

}  // namespace zcube::detail
