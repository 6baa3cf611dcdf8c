// The text forms of a network endpoint.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace zcube::detail {

struct HostPort {
  std::string host;  // a name or an address, without brackets
  uint16_t port = 0;
  uint16_t last_port = 0;  // above `port` for a range

  // "host:port", with brackets around an IPv6 address.
  std::string text() const;
  bool operator==(const HostPort&) const = default;
};

// Reads "host:port", "[v6]:port", "host:first-last", ":port", or a host alone (port 0; an IPv6 address may then
// go without brackets). Throws Error(ZCUBE_ERR_INVALID_ARGUMENT).
HostPort parse_host_port(std::string_view text);

struct PeerAddress {
  HostPort endpoint;
  uint64_t incarnation = 0;  // 0 accepts whoever answers

  std::vector<HostPort> others;  // where else the same engine listens
  // "host:port", or "host:port/incarnation+other+other@port", with the incarnation in 16 hex digits. The others have
  // dashes for colons, so that the last colon is always the one before the port.
  std::string text() const;
};

// Needs a host and one port above 0. Throws Error(ZCUBE_ERR_INVALID_ARGUMENT).
PeerAddress parse_peer_address(std::string_view text);

}  // namespace zcube::detail
