// What strangers can learn from, and do to, an engine's listener.
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <list>

#include "support.hpp"

namespace conformance {
namespace {

using namespace std::string_literals;

const Settings kWithSecret{{"secret", "correct horse battery staple"}};
const Settings kOpen{{"authentication", "none"}};
constexpr char kProtocol = 2;

// A greeting as it travels, from incarnation 1 with no secret.
std::string greeting(char version) {
  return "ZCUB\x11\0\0\0\0"s + version + '\0' + version + "\0\1\0\0\0\0\0\0\0\0\0\0\0"s;
}

int accept_one(const SilentListener& listener) {
  pollfd ready{.fd = listener.socket_fd(), .events = POLLIN};
  require_system(poll(&ready, 1, kPatienceMs) == 1, "poll");
  return accept4(ready.fd, nullptr, nullptr, SOCK_CLOEXEC);
}

// Relays one call to `node`, and returns what the dialler and the listener said.
std::array<std::string, 2> eavesdrop(const SilentListener& relay, const Node& node) {
  const RawClient onward(node);
  std::array<pollfd, 2> ends{{{accept_one(relay), POLLIN}, {onward.socket_fd(), POLLIN}}};
  std::array<std::string, 2> said;
  for (bool open = true; open && poll(ends.data(), ends.size(), kPatienceMs) > 0;) {
    const size_t from = ends[0].revents != 0 ? 0 : 1;
    std::array<char, 4096> buffer{};
    const ssize_t got = recv(ends[from].fd, buffer.data(), buffer.size(), 0);
    open = got > 0 && send(ends[1 - from].fd, buffer.data(), got, MSG_NOSIGNAL) == got;
    if (open) said[from].append(buffer.data(), got);
  }
  close(ends[0].fd);
  return said;
}

// A hello, and nothing before it, names the wire and the addresses.
bool has_hello(const std::string& bytes) { return bytes.find("127.0.0.1") != std::string::npos; }

TEST(Secret, LetsInThoseWhoKnowItAndIsNeverLogged) {
  std::string lines;
  zcube_set_logger([](void* user, zcube_log_level, const char* line) { *static_cast<std::string*>(user) += line; },
                   &lines, ZCUBE_LOG_TRACE);
  {
    Node a(End::kA, kWithSecret), b(End::kB, kWithSecret), wrong(End::kA, {{"secret", "correct horse, no battery"}});
    EXPECT_TRUE(can_write(a, a.connect(b.address()), b));
    EXPECT_TRUE(can_write(b, b.connect(a.address()), a));
    EXPECT_ERROR(wrong.send(wrong.connect(b.address()), "").wait(), ZCUBE_ERR_INCOMPATIBLE, "secrets differ");
    EXPECT_EQ(b.stats().peers, 1U);
  }
  zcube_set_logger(nullptr, nullptr, ZCUBE_LOG_ERROR);
  EXPECT_NE(lines.find("secrets differ"), std::string::npos);
  EXPECT_EQ(lines.find("horse"), std::string::npos);
}

TEST(Secret, MustBeAtBothEndsOrAtNeither) {
  Node with(End::kA, kWithSecret), without(End::kB, kOpen);
  EXPECT_ERROR(with.send(with.connect(without.address()), "").wait(), ZCUBE_ERR_INCOMPATIBLE, "the other has none");
  EXPECT_ERROR(without.send(without.connect(with.address()), "").wait(), ZCUBE_ERR_INCOMPATIBLE, "this one has none");
  EXPECT_EQ(with.stats().peers + without.stats().peers, 0U);
  Node also_without(End::kA, kOpen);
  EXPECT_TRUE(can_write(also_without, also_without.connect(without.address()), without));
}

TEST(Secret, NeitherEndTellsAnAddressToOneThatHasNotProvedIt) {
  Node a(End::kA, {{"secret", "a guess, and a wrong one"}}), b(End::kB, kWithSecret);
  const SilentListener relay;
  a.connect(relay.address());
  for (const std::string& said : eavesdrop(relay, b)) {
    EXPECT_FALSE(said.empty());
    EXPECT_FALSE(has_hello(said));
  }
}

TEST(Secret, ARecordedHandshakeIsUselessAtEitherEnd) {
  Node a(End::kA, kWithSecret), b(End::kB, kWithSecret);
  const SilentListener relay, impostor;
  const zcube_peer to_b = a.connect(relay.address());
  const auto [by_dialler, by_listener] = eavesdrop(relay, b);
  ASSERT_TRUE(has_hello(by_dialler) && has_hello(by_listener));
  EXPECT_EQ((by_dialler + by_listener).find("horse"), std::string::npos);
  ASSERT_TRUE(can_write(a, to_b, b));

  const RawClient replay(b);
  replay.send(by_dialler);
  EXPECT_FALSE(has_hello(replay.receive_all()));

  const Transfer lured = a.send(a.connect(impostor.address()), "");
  const int socket = accept_one(impostor);
  EXPECT_GT(send(socket, by_listener.data(), by_listener.size(), MSG_NOSIGNAL), 0);
  EXPECT_ERROR(lured.wait(), ZCUBE_ERR_INCOMPATIBLE, "secrets differ");
  close(socket);
  EXPECT_TRUE(can_write(a, to_b, b));
}

TEST(FrontDoor, AnotherProtocolVersionIsRefusedByName) {
  Node node(End::kA);
  for (const char version : {char{kProtocol - 1}, char{kProtocol + 1}}) {
    const SilentListener other;
    const Transfer transfer = node.send(node.connect(other.address()), "");
    const int socket = accept_one(other);
    const std::string theirs = greeting(version);
    EXPECT_GT(send(socket, theirs.data(), theirs.size(), MSG_NOSIGNAL), 0);
    EXPECT_ERROR(transfer.wait(), ZCUBE_ERR_INCOMPATIBLE,
                 "version " + std::to_string(version) + " and this end version " + std::to_string(kProtocol));
    close(socket);

    const RawClient client(node);
    client.send(theirs);
    EXPECT_EQ(client.receive_all().substr(8, 5), greeting(kProtocol).substr(8, 5));
  }
}

TEST(FrontDoor, MuteSlowAndOversizedCallsNeverUseUpTheDescriptors) {
  rlimit before{};
  require_system(getrlimit(RLIMIT_NOFILE, &before) == 0, "getrlimit");
  Node a(End::kA), b(End::kB);
  // This process holds both ends of each call, so without a bound the calls would take 800 descriptors.
  const rlimit low{list_directory("/proc/self/fd").size() + 700, before.rlim_max};
  require_system(setrlimit(RLIMIT_NOFILE, &low) == 0, "setrlimit");
  std::list<RawClient> strangers;
  const std::array<std::string, 4> openings{"", "ZCUB\x11", greeting(kProtocol), "ZCUB\xff\x0f\0\0 and little more"s};
  for (size_t count = 0; count < 400; ++count) strangers.emplace_back(b).send(openings[count % openings.size()]);
  const RawClient oversized(b);
  oversized.send("ZCUB\xff\xff\xff\x7f");
  EXPECT_EQ(oversized.receive_all(), "");
  EXPECT_TRUE(can_write(a, a.connect(b.address()), b));
  setrlimit(RLIMIT_NOFILE, &before);
}

}  // namespace
}  // namespace conformance
