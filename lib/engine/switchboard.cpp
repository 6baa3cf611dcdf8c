#include "engine/switchboard.hpp"

#include <algorithm>
#include <cerrno>

#include "engine/listening.hpp"

namespace zcube::detail {
namespace {

constexpr std::string_view kMagic = "ZCUB";
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(uint32_t);
constexpr size_t kLargestMessage = 4096;
constexpr const char* kNotOurs = "what listens there is not a zcube engine; both ends must use libzcube";

}  // namespace

Switchboard::Switchboard(Poller& poller, const HostPort& listen)
    : poller_(poller), lookups_(poller, [this](CallId id, const auto& answer) { looked_up(id, answer); }) {
  const auto answer = [this](Fd socket, const IpAddress& remote) {
    if (incoming_.size() >= most_strangers()) end(*incoming_.begin(), CallEvent::Kind::kFailed, "it was too slow");
    const CallId id = ++last_call_;
    incoming_.insert(id);
    lines_[id].socket = std::move(socket);
    events.push_back({.kind = CallEvent::Kind::kOpened, .call = id, .remote = remote});
    watch(id, lines_[id], EPOLLIN);
  };
  listener_.emplace(poller, listen_at(listen, address_), answer);
}

void Switchboard::close() {
  listener_.reset();
  while (!lines_.empty()) hang_up(lines_.begin()->first);
}

void Switchboard::hang_up(CallId id) {
  if (const auto line = lines_.extract(id)) lookups_.forget(id, line.mapped().dialled.host);
  incoming_.erase(id);
}

CallId Switchboard::call(const HostPort& endpoint) {
  const CallId id = ++last_call_;
  Line& line = lines_[id];
  if (const std::optional<IpAddress> address = IpAddress::parse(endpoint.host)) {
    line.untried = {SocketAddress(*address, endpoint.port)};
    connect_next(id, line, 0);
  } else {
    line.dialled = endpoint;
    lookups_.ask(id, endpoint.host);
  }
  return id;
}

void Switchboard::looked_up(CallId id, const NameLookups::Answer& answer) {
  if (!answer.problem.empty()) {
    return end(id, answer.may_pass ? CallEvent::Kind::kFailed : CallEvent::Kind::kForeign, answer.problem);
  }
  Line& line = lines_.at(id);
  line.untried.assign(answer.addresses.rbegin(), answer.addresses.rend());
  for (SocketAddress& address : line.untried) address.set_port(line.dialled.port);
  connect_next(id, line, 0);
}

void Switchboard::connect_next(CallId id, Line& line, int last_error) {
  line.watch.reset();
  while (!line.untried.empty()) {
    const SocketAddress remote = line.untried.back();
    line.untried.pop_back();
    line.socket = start_connecting({}, remote);
    if (line.socket) {
      line.remote = remote.address();
      line.connecting = true;
      return watch(id, line, EPOLLOUT);
    }
    if (last_error != ECONNREFUSED) last_error = errno;
  }
  if (last_error != ECONNREFUSED) return end(id, CallEvent::Kind::kFailed, errno_text(last_error));
  end(id, CallEvent::Kind::kRefused, "the connection was refused; check that the peer is running and listens there");
}

void Switchboard::watch(CallId id, Line& line, uint32_t interest) {
  try {
    line.watch.emplace(poller_, line.socket.get(), interest, [this, id](uint32_t) { ready(id); });
  } catch (const Error& error) {
    end(id, CallEvent::Kind::kFailed, error.what());
  }
}

void Switchboard::ready(CallId id) {
  Line& line = lines_.at(id);
  if (!line.connecting) return read(id, line);
  if (const int error = take_socket_error(line.socket.get())) return connect_next(id, line, error);
  line.connecting = false;
  line.watch->change(EPOLLIN);
  events.push_back({.kind = CallEvent::Kind::kOpened, .call = id, .remote = line.remote});
}

void Switchboard::read(CallId id, Line& line) {
  char buffer[kLargestMessage];
  const ssize_t got = recv(line.socket.get(), buffer, sizeof buffer, 0);
  if (got < 0 && errno == EAGAIN) return;
  if (got <= 0)
    return end(id, CallEvent::Kind::kForeign, std::string("it hung up without an answer; perhaps ") + kNotOurs);
  line.input.append(buffer, got);
  while (line.input.size() >= kHeaderBytes) {
    const uint32_t size = *decode_prefix<uint32_t>(std::string_view(line.input).substr(kMagic.size()));
    if (!line.input.starts_with(kMagic) || size > kLargestMessage) return end(id, CallEvent::Kind::kForeign, kNotOurs);
    if (line.input.size() < kHeaderBytes + size) return;
    events.push_back({.kind = CallEvent::Kind::kMessage, .call = id, .bytes = line.input.substr(kHeaderBytes, size)});
    line.input.erase(0, kHeaderBytes + size);
  }
}

void Switchboard::say(CallId id, std::string_view message) {
  const auto entry = lines_.find(id);
  if (entry == lines_.end()) return;
  // A whole introduction fits in the smallest socket buffer.
  const std::string bytes = std::string(kMagic) + encode(message);
  if (send(entry->second.socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) !=
      static_cast<ssize_t>(bytes.size())) {
    end(id, CallEvent::Kind::kFailed, "it hung up");
  }
}

void Switchboard::end(CallId id, CallEvent::Kind kind, std::string cause) {
  hang_up(id);
  events.push_back({.kind = kind, .call = id, .bytes = std::move(cause)});
}

}  // namespace zcube::detail
