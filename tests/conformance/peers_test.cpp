#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>

#include "child.hpp"
#include "support.hpp"

namespace conformance {
namespace {

using Peers = Pair;

Settings fabric(int nics, int per_switch, int index) {
  return {{"nics", std::to_string(nics)},
          {"nics_per_switch", std::to_string(per_switch)},
          {"index", std::to_string(index)}};
}

TEST(Dialling, BothEndsAtOnceShareOneSession) {
  for (int round = 0; round < 5; ++round) {
    Node a(End::kA), b(End::kB);
    const zcube_peer to_b = a.connect(b.host_port()), to_a = b.connect(a.host_port());
    const Transfer from_a = a.send(to_b, "from a"), from_b = b.send(to_a, "from b");
    ASSERT_OK(from_a.wait());
    ASSERT_OK(from_b.wait());
    EXPECT_EQ(a.next(ZCUBE_EVENT_MESSAGE).data, "from b");
    EXPECT_EQ(b.next(ZCUBE_EVENT_MESSAGE).data, "from a");
    EXPECT_TRUE(can_write(a, to_b, b));
    EXPECT_TRUE(can_write(b, to_a, a));
    EXPECT_TRUE(eventually([&] { return a.stats().peers == 1 && b.stats().peers == 1; }));
  }
}

TEST(Dialling, AnEngineReachesItself) {
  Node a(End::kA);
  const zcube_peer self = a.connect(a.address());
  EXPECT_TRUE(can_write(a, self, a));
  const Bytes source = a.patterned(MiB), copy = a.zeros(MiB);
  const zcube_tag tag = a.create_tag();
  ASSERT_OK(a.read(self, {whole(copy, source)}, {.tag = tag}).wait());
  EXPECT_TRUE(same(copy, source));
  EXPECT_OK(a.fence_tag(tag).wait());
  ASSERT_OK(a.send(self, "note").wait());
  EXPECT_EQ(a.next(ZCUBE_EVENT_MESSAGE).data, "note");
}

TEST(Dialling, ByOneNameToSeveralPorts) {
  Node a(End::kA), b(End::kB, {{"listen", "localhost:0"}}), c(End::kB, {{"listen", "localhost:0"}});
  const auto by_name = [&](const Node& node) { return a.connect("localhost:" + std::to_string(node.port())); };
  const zcube_peer to_b = by_name(b), to_c = by_name(c);
  EXPECT_TRUE(can_write(a, to_b, b));
  EXPECT_TRUE(can_write(a, to_c, c));
}

TEST(Dialling, OverIpv6) {
  const int probe = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in6 loopback{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  const bool has_ipv6 = bind(probe, reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) == 0;
  close(probe);
  if (!has_ipv6) GTEST_SKIP() << "this host has no ::1";
  Settings settings{{"listen", "[::1]:0"}};
  if (wire() == "tcp") settings["ports"] = "::1";
  Node a(End::kA, settings), b(End::kB, settings);
  EXPECT_TRUE(b.address().starts_with("[::1]:"));
  EXPECT_TRUE(can_write(a, a.connect(b.address()), b));
}

TEST(Dialling, ARefusalFailsWaitingTransfersAndTheNextOneDialsAgain) {
  Node a(End::kA);
  const std::string vacant = SilentListener().address();
  const zcube_peer peer = a.connect(vacant);
  EXPECT_ERROR(a.send(peer, "early").wait(), ZCUBE_ERR_UNREACHABLE, vacant);
  EXPECT_TRUE(a.paths(peer).empty());
  Node b(End::kB, {{"listen", vacant}});
  EXPECT_TRUE(can_write(a, peer, b));
  EXPECT_FALSE(b.poll(ZCUBE_EVENT_MESSAGE));
}

TEST(Dialling, FabricShapesThatDifferAreBothNamed) {
  for (const End end : {End::kA, End::kB}) {
    if (std::ranges::count(settings_for(end)["ports"], ',') != 1) GTEST_SKIP() << "needs two ports per end";
  }
  Node a(End::kA, fabric(4096, 64, 0)), b(End::kB, fabric(8192, 64, 1));
  const Transfer transfer = a.send(a.connect(b.address()), "");
  EXPECT_ERROR(transfer.wait(), ZCUBE_ERR_INCOMPATIBLE, "4096");
  EXPECT_ERROR(transfer.wait(), ZCUBE_ERR_INCOMPATIBLE, "8192");
  EXPECT_FALSE(b.poll(ZCUBE_EVENT_MESSAGE));
}

TEST_F(Peers, ASuccessorOnTheSameAddressGetsNothingMeantForTheDead) {
  ASSERT_TRUE(can_write(a, to_b, b));
  b.close();
  EXPECT_EQ(a.next(ZCUBE_EVENT_PEER_LOST).peer, to_b);
  EXPECT_STATUS(a.send(to_b, "").wait(), ZCUBE_ERR_UNREACHABLE);

  Node successor(End::kB, {{"listen", b.host_port()}});
  EXPECT_NE(successor.address(), b.address());
  const Bytes source = a.patterned(KiB), target = successor.zeros(KiB);
  EXPECT_STATUS(a.write(to_b, {whole(source, target)}).wait(), ZCUBE_ERR_PEER_RESTARTED);
  EXPECT_STATUS(a.write(a.connect(b.address()), {whole(source, target)}).wait(), ZCUBE_ERR_PEER_RESTARTED);
  EXPECT_TRUE(can_write(a, a.connect(b.host_port()), successor));
  EXPECT_STATUS(a.write(to_b, {whole(source, target)}).wait(), ZCUBE_ERR_PEER_RESTARTED);
  EXPECT_TRUE(is_zero(target));
}

TEST_F(Peers, TheSessionEndsWithTheLastHandle) {
  const zcube_peer second = a.connect(b.address());
  EXPECT_NE(second, to_b);
  ASSERT_OK(a.send(second, "").wait());
  const zcube_peer to_a = b.next(ZCUBE_EVENT_MESSAGE).peer;
  ASSERT_OK(zcube_disconnect(a.engine(), to_b));
  EXPECT_STATUS(a.send(to_b, "").wait(), ZCUBE_ERR_PEER_LOST);
  EXPECT_TRUE(can_write(a, second, b));

  ASSERT_OK(zcube_disconnect(a.engine(), second));
  EXPECT_EQ(b.next(ZCUBE_EVENT_PEER_LOST).peer, to_a);
  EXPECT_STATUS(b.send(to_a, "").wait(), ZCUBE_ERR_PEER_LOST);
  EXPECT_TRUE(eventually([&] { return a.stats().lanes == 0 && b.stats().lanes == 0; }));
  EXPECT_TRUE(can_write(a, a.connect(b.address()), b));
}

TEST_F(Peers, AnEventsHandleKeepsTheSessionToo) {
  ASSERT_OK(a.send(to_b, "").wait());
  const zcube_peer from_event = b.next(ZCUBE_EVENT_MESSAGE).peer, dialled = b.connect(a.address());
  ASSERT_OK(b.send(dialled, "").wait());
  ASSERT_OK(zcube_disconnect(b.engine(), dialled));
  EXPECT_OK(b.send(from_event, "").wait());
}

TEST_F(Peers, DisconnectingEndsPendingTransfersAndASilentPeerDelaysNoOther) {
  const SilentListener silent;
  const zcube_peer peer = a.connect(silent.address());
  const Transfer pending = a.write(peer, {{at(a.zeros(MiB)), MiB, MiB}});
  EXPECT_TRUE(can_write(a, to_b, b));
  EXPECT_STATUS(pending.wait(0), ZCUBE_ERR_PENDING);
  ASSERT_OK(zcube_disconnect(a.engine(), peer));
  EXPECT_STATUS(pending.wait(), ZCUBE_ERR_CLOSED);
}

TEST_F(Peers, AKilledPeerFailsItsOwnTransfersOnly) {
  const Bytes source = a.zeros(MiB);
  Child doomed;
  const zcube_peer peer = a.connect(doomed.address());
  ASSERT_OK(a.send(peer, "").wait());
  doomed.stop();
  const Transfer message = a.send(peer, "unconfirmed");
  const Transfer pending = a.write(peer, {{at(source), doomed.memory(), MiB}}, {.tag = doomed.tag()});
  EXPECT_TRUE(can_write(a, to_b, b));
  doomed.kill();
  EXPECT_STATUS(pending.wait(), ZCUBE_ERR_PEER_LOST);
  EXPECT_STATUS(message.wait(), ZCUBE_ERR_UNCONFIRMED);
  EXPECT_EQ(a.next(ZCUBE_EVENT_PEER_LOST).peer, peer);
  EXPECT_TRUE(can_write(a, to_b, b));
}

TEST(PausedPeer, OnlyDelaysTransfers) {
  Node a(End::kA);
  const Bytes source = a.patterned(MiB), copy = a.zeros(MiB);
  Child b;
  const zcube_peer to_b = a.connect(b.address());
  ASSERT_OK(a.write(to_b, {{at(source), b.memory(), 1}}).wait());
  b.stop();
  const Transfer delayed = a.write(to_b, {{at(source), b.memory(), MiB}}, {.flags = ZCUBE_NOTIFY});
  EXPECT_STATUS(delayed.wait(700), ZCUBE_ERR_PENDING);
  b.resume();
  ASSERT_OK(delayed.wait());
  ASSERT_OK(a.read(to_b, {{at(copy), b.memory(), MiB}}).wait());
  EXPECT_TRUE(same(copy, source));
}

TEST_F(Peers, JunkAtTheListenerDisturbsNobody) {
  ASSERT_TRUE(can_write(a, to_b, b));
  const Bytes noise = b.patterned(32 * KiB);
  const RawClient mute(b), unfinished(b);
  unfinished.send("\x01");
  for (const std::string& junk : {std::string(), std::string("GET / HTTP/1.1\r\n\r\n"), std::string(4 * KiB, '\0'),
                                  std::string(4 * KiB, '\xff'), std::string(noise.begin(), noise.end())}) {
    RawClient(b).send(junk);
  }
  EXPECT_TRUE(can_write(a, to_b, b));
  Node newcomer(End::kA);
  EXPECT_TRUE(can_write(newcomer, newcomer.connect(b.address()), b));
  EXPECT_EQ(b.stats().peers, 2U);
}

TEST_F(Peers, PathsCanBeCountedWithNoRoomForThem) {
  ASSERT_TRUE(can_write(a, to_b, b));
  size_t count = 0;
  ASSERT_OK(zcube_peer_paths(a.engine(), to_b, nullptr, 0, &count));
  const std::vector<zcube_path> paths = a.paths(to_b);
  EXPECT_EQ(paths.size(), count);
  EXPECT_TRUE(std::ranges::any_of(paths, [](const zcube_path& path) { return path.messages == 1; }));
  uint64_t bytes = 0;
  for (const zcube_path& path : paths) bytes += path.bytes;
  EXPECT_EQ(bytes, a.stats().bytes_written);
}

}  // namespace
}  // namespace conformance
