#include <sys/mman.h>

#include "child.hpp"
#include "support.hpp"

namespace conformance {
namespace {

using Regions = Pair;

TEST_F(Regions, ARepeatedRegistrationOutlivesTheFirst) {
  const Bytes source = a.patterned(64 * KiB), target = b.unregistered(64 * KiB);
  const zcube_region first = b.add_region(target), second = b.add_region(target);
  EXPECT_NE(first, second);
  ASSERT_OK(a.write(to_b, {{at(source), at(target), 1}}).wait());
  ASSERT_OK(zcube_deregister(b.engine(), first));
  ASSERT_OK(a.write(to_b, {whole(source, target)}).wait());
  EXPECT_TRUE(same(target, source));
  ASSERT_OK(zcube_deregister(b.engine(), second));
  EXPECT_STATUS(a.write(to_b, {whole(source, target)}).wait(), ZCUBE_ERR_REMOTE_ACCESS);
}

TEST_F(Regions, ASegmentSpansAdjacentAndOverlappingRegionsOnBothSides) {
  const Bytes source = a.unregistered(300'000), target = b.unregistered(300'000), copy = a.zeros(300'000);
  fill(source, 1);
  a.add_region(source.first(70'001));
  a.add_region(source.subspan(70'001, 100'000));
  a.add_region(source.subspan(150'000));
  b.add_region(target.subspan(200'003));
  b.add_region(target.subspan(10, 20));
  b.add_region(target.first(120'000));
  b.add_region(target.subspan(99'999, 100'004));
  ASSERT_OK(a.write(to_b, {whole(source, target)}).wait());
  EXPECT_TRUE(same(target, source));
  ASSERT_OK(a.read(to_b, {whole(copy, target)}).wait());
  EXPECT_TRUE(same(copy, source));
}

TEST_F(Regions, AGapOfOneByteIsNotSpanned) {
  const Bytes target = b.unregistered(8 * KiB);
  b.add_region(target.first(1000));
  b.add_region(target.subspan(1001));
  EXPECT_STATUS(a.write(to_b, {whole(a.patterned(8 * KiB), target)}).wait(), ZCUBE_ERR_REMOTE_ACCESS);
  EXPECT_TRUE(is_zero(target));
}

TEST_F(Regions, RegisteringAfterFirstContactIsSeenAtOnce) {
  ASSERT_OK(a.send(to_b, "").wait());
  for (int round = 0; round < 20; ++round) {
    const Bytes source = a.patterned(8 * KiB), target = b.zeros(8 * KiB);
    ASSERT_OK(a.write(to_b, {whole(source, target)}).wait());
    ASSERT_TRUE(same(target, source));
  }
}

TEST_F(Regions, NoAccessAfterDeregisteringUntilItIsRegisteredAgain) {
  const Bytes source = a.patterned(64 * KiB), copy = a.zeros(64 * KiB), target = b.unregistered(64 * KiB);
  for (int round = 0; round < 3; ++round) {
    const zcube_region region = b.add_region(target);
    ASSERT_OK(a.write(to_b, {whole(source, target)}).wait());
    EXPECT_TRUE(same(target, source));
    ASSERT_OK(zcube_deregister(b.engine(), region));
    EXPECT_STATUS(zcube_deregister(b.engine(), region), ZCUBE_ERR_INVALID_ARGUMENT);
    EXPECT_STATUS(a.read(to_b, {whole(copy, target)}).wait(), ZCUBE_ERR_REMOTE_ACCESS);
    EXPECT_TRUE(is_zero(copy));
    EXPECT_TRUE(stays_quiet(
        target, [&] { EXPECT_STATUS(a.write(to_b, {whole(source, target)}).wait(), ZCUBE_ERR_REMOTE_ACCESS); }));
  }
  EXPECT_EQ(b.stats().regions, 0U);
}

TEST_F(Regions, NewPagesAtTheSameAddressGetTheBytes) {
  const Bytes source = a.patterned(64 * KiB), target = b.unregistered(64 * KiB);
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(
        mmap(target.data(), target.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
        target.data());
    const zcube_region region = b.add_region(target);
    ASSERT_OK(a.write(to_b, {whole(source, target)}).wait());
    EXPECT_TRUE(same(target, source));
    ASSERT_OK(zcube_deregister(b.engine(), region));
  }
}

TEST_F(Regions, RightsAreEnforced) {
  const Bytes source = a.patterned(KiB, 0), copy = a.zeros(KiB, 0);
  for (const uint32_t rights : {0U, ZCUBE_REMOTE_READ, ZCUBE_REMOTE_WRITE, kReadWrite}) {
    SCOPED_TRACE(rights);
    const auto verdict = [&](uint32_t right) { return (rights & right) != 0 ? ZCUBE_OK : ZCUBE_ERR_REMOTE_ACCESS; };
    const Bytes target = b.zeros(KiB, rights);
    EXPECT_STATUS(a.write(to_b, {whole(source, target)}).wait(), verdict(ZCUBE_REMOTE_WRITE));
    EXPECT_TRUE((rights & ZCUBE_REMOTE_WRITE) != 0 ? same(target, source) : is_zero(target));
    EXPECT_STATUS(a.read(to_b, {whole(copy, target)}).wait(), verdict(ZCUBE_REMOTE_READ));
  }
}

TEST_F(Regions, ReadOnlyMemoryIsASourceAndNeverADestination) {
  const Bytes constant = a.patterned(8 * KiB, ZCUBE_READ_ONLY), other = b.zeros(8 * KiB);
  const zcube_segment segment = whole(constant, other);
  EXPECT_ERROR(zcube_read(a.engine(), to_b, &segment, 1, nullptr, nullptr), ZCUBE_ERR_NOT_REGISTERED, "writable");
  ASSERT_OK(a.write(to_b, {segment}).wait());
  EXPECT_FALSE(is_zero(other));
  EXPECT_TRUE(same(other, constant));

  const Bytes shown = b.patterned(8 * KiB, ZCUBE_READ_ONLY | ZCUBE_REMOTE_READ), copy = a.zeros(8 * KiB);
  EXPECT_STATUS(a.write(to_b, {whole(copy, shown)}).wait(), ZCUBE_ERR_REMOTE_ACCESS);
  ASSERT_OK(a.read(to_b, {whole(copy, shown)}).wait());
  EXPECT_FALSE(is_zero(copy));
  EXPECT_TRUE(same(copy, shown));

  zcube_region region = 0;
  EXPECT_ERROR(zcube_register(a.engine(), copy.data(), copy.size(), ZCUBE_READ_ONLY | ZCUBE_REMOTE_WRITE, &region),
               ZCUBE_ERR_INVALID_ARGUMENT, "ZCUBE_READ_ONLY");
}

TEST_F(Regions, OverlappingRegionsEachGrantTheirOwnRights) {
  const Bytes source = a.patterned(8 * KiB), target = b.zeros(8 * KiB, ZCUBE_REMOTE_READ);
  b.add_region(target.subspan(KiB, KiB), ZCUBE_REMOTE_WRITE);
  EXPECT_STATUS(a.write(to_b, {{at(source), at(target, KiB), KiB + 1}}).wait(), ZCUBE_ERR_REMOTE_ACCESS);
  EXPECT_TRUE(is_zero(target));
  EXPECT_OK(a.write(to_b, {{at(source), at(target, KiB), KiB}}).wait());
  EXPECT_OK(a.read(to_b, {whole(source, target)}).wait());
}

TEST_F(Regions, ABadRemoteAddressFailsOnlyItsOwnTransferAndMovesNothing) {
  const Bytes source = a.patterned(2 * MiB), before = b.zeros(2 * MiB), after = b.zeros(2 * MiB), spared = b.zeros(KiB);
  const Transfer earlier = a.write(to_b, {whole(source, before)});
  const Transfer bad = a.write(to_b, {{at(source), at(spared), 100}, {at(source), at(spared, 1000), 25}});
  const Transfer later = a.write(to_b, {whole(source, after)});
  EXPECT_ERROR(bad.wait(), ZCUBE_ERR_REMOTE_ACCESS, "region");
  EXPECT_EQ(bad.result().bytes, 0U);
  EXPECT_EQ(bad.result().remote_quiet, 1U);
  EXPECT_OK(earlier.wait());
  EXPECT_OK(later.wait());
  EXPECT_TRUE(same(before, source));
  EXPECT_TRUE(same(after, source));
  EXPECT_TRUE(is_zero(spared));
  EXPECT_EQ(a.stats().transfers_failed, 1U);
  EXPECT_EQ(a.stats().failovers, 0U);
}

TEST(Deregistering, IsBusyWhileALocalTransferUsesTheRegion) {
  const SilentListener silent;
  Node a(End::kA);
  const Bytes source = a.unregistered(KiB);
  const zcube_region used = a.add_region(source), unused = a.add_region(a.unregistered(KiB));
  const zcube_peer peer = a.connect(silent.address());
  const zcube_segment segment{at(source), MiB, KiB};
  const Transfer transfer = a.write(peer, {segment});
  EXPECT_ERROR(zcube_deregister(a.engine(), used), ZCUBE_ERR_BUSY, "transfer");
  EXPECT_OK(zcube_deregister(a.engine(), unused));
  ASSERT_OK(zcube_cancel(transfer.get()));
  ASSERT_STATUS(transfer.wait(), ZCUBE_ERR_CANCELLED);
  EXPECT_OK(zcube_deregister(a.engine(), used));
  EXPECT_STATUS(zcube_write(a.engine(), peer, &segment, 1, nullptr, nullptr), ZCUBE_ERR_NOT_REGISTERED);
}

TEST(Deregistering, EndsARunningOrStoppedPeersWrites) {
  for (const bool stopped : {false, true}) {
    SCOPED_TRACE(stopped ? "stopped" : "running");
    Node a(End::kA, {{"fence_timeout_ms", stopped ? "200" : "20000"}});
    const Bytes target = a.unregistered(MiB), other = a.zeros(KiB);
    const zcube_region region = a.add_region(target);
    Child sender;
    sender.start_streaming(a, target, 0);
    if (stopped) sender.stop();
    ASSERT_OK(zcube_deregister(a.engine(), region));
    EXPECT_TRUE(stays_quiet(target, [&] {
      sender.resume();
      EXPECT_EQ(sender.stream_status(), ZCUBE_ERR_REMOTE_ACCESS);
    }));
    EXPECT_EQ(sender.write_once(a, other), ZCUBE_OK);
  }
}

}  // namespace
}  // namespace conformance
