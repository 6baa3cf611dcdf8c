#include "base/host_port.hpp"

#include <gtest/gtest.h>

#include "base/error.hpp"

namespace zcube::detail {
namespace {

TEST(HostPort, ReadsEveryForm) {
  const std::vector<std::pair<std::string, HostPort>> forms = {
      {"node-1.example:7000", {"node-1.example", 7000}},
      {" 10.0.0.1:65535\n", {"10.0.0.1", 65535}},
      {"[fd00::1]:7000", {"fd00::1", 7000}},
      {"[fe80::1%eth0]:1", {"fe80::1%eth0", 1}},
      {"host:7000-7010", {"host", 7000, 7010}},
      {"host:7000-7000", {"host", 7000}},
      {":7000", {"", 7000}},
      {"host", {"host"}},
      {"fd00::1", {"fd00::1"}},
      {"[::]", {"::"}},
  };
  for (const auto& [text, endpoint] : forms) {
    EXPECT_EQ(parse_host_port(text), endpoint) << text;
    EXPECT_EQ(parse_host_port(endpoint.text()), endpoint) << text;
  }
}

TEST(HostPort, RefusesBadForms) {
  for (const char* text : {"", "7000", "host:", "host:65536", "host:-1", "host:http", "host:9-8", "host:0-8", "10.1:80",
                           "010.0.0.1:80", "a b:1", "tcp://host:1", "[::1", "[::1]7000", "[host]:1", "a:b:1", "[]"}) {
    EXPECT_THROW(parse_host_port(text), Error) << text;
  }
}

TEST(PeerAddress, CarriesAnIncarnation) {
  const PeerAddress address = parse_peer_address("[::1]:7000/00000000000000AB");
  EXPECT_EQ(address.incarnation, 0xabU);
  EXPECT_EQ(address.text(), "[::1]:7000/00000000000000ab");
  EXPECT_EQ(parse_peer_address("host:1").text(), "host:1");
}

TEST(PeerAddress, NamesTheOtherPortsWithoutAnotherColon) {
  const std::string text = "host:7000/00000000000000ab+10.2.0.2+fd00--1@7100";
  const PeerAddress address = parse_peer_address(text);
  EXPECT_EQ(address.others, (std::vector<HostPort>{{"10.2.0.2", 7000}, {"fd00::1", 7100}}));
  EXPECT_EQ(address.text(), text);
  for (const char* more : {"+", "+name", "+10.2.0.2@", "+10.2.0.2@0", "+10.2.0.2@65536"})
    EXPECT_THROW(parse_peer_address(text + more), Error) << more;
}

TEST(PeerAddress, NeedsAHostOnePortAndAWholeIncarnation) {
  for (const char* text : {":7000", "host", "host:0", "host:1-2", "host:1/", "host:1/ab", "host:1/0000000000000000"}) {
    EXPECT_THROW(parse_peer_address(text), Error) << text;
  }
}

}  // namespace
}  // namespace zcube::detail
