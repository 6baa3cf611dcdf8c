// Writes that land late, and devices that refuse to let go: what only a stand-in device does on request.
#include <cerrno>

#include "instant_verbs.hpp"
#include "support.hpp"

namespace conformance {
namespace {

struct FaultyDevice : Pair {
  FaultyDevice() {
    zcube_set_logger([](void* user, zcube_log_level, const char* line) { *static_cast<std::string*>(user) += line; },
                     &lines, ZCUBE_LOG_WARNING);
  }
  ~FaultyDevice() override {
    repair();
    zcube_set_logger(nullptr, nullptr, ZCUBE_LOG_ERROR);
  }
  static void repair() {
    instant_verbs::destroy_qp_error = instant_verbs::modify_qp_error = 0;
    instant_verbs::dereg_mr_error = instant_verbs::query_device_error = 0;
    instant_verbs::stalled = instant_verbs::loopback_is_dead = false;
  }
  bool logged(const char* words) {
    zcube_set_logger(nullptr, nullptr, ZCUBE_LOG_ERROR);
    return lines.find(words) != std::string::npos;
  }
  // The sender never hears of it, so it has to close the lanes.
  Transfer forced_fence() {
    instant_verbs::stalled = true;
    return b.fence_tag(tag, 20);
  }
  zcube_status write(uint32_t flags) {
    return a.write(to_b, {whole(source, target)}, {.flags = flags, .tag = tag}).wait();
  }

  std::string lines;
  Bytes source = a.patterned(MiB), target = b.unregistered(MiB);
  zcube_region region = b.add_region(target, ZCUBE_REMOTE_WRITE);
  zcube_tag tag = b.create_tag();
};

using Visibility = FaultyDevice;

TEST_F(Visibility, ComesWithSuccessEvenInAWriteOnlyRegion) {
  ASSERT_OK(write(0));
  EXPECT_TRUE(same(target, source));
}

TEST_F(Visibility, ComesWithTheNotificationOfDeferredWrites) {
  const uint64_t reads = instant_verbs::reads;
  ASSERT_OK(write(ZCUBE_DEFER_FLUSH));
  EXPECT_EQ(instant_verbs::reads, reads);
  EXPECT_TRUE(is_zero(target));
  const Transfer last = a.write(to_b, {}, {.flags = ZCUBE_LAST, .tag = tag});
  EXPECT_EQ(b.next(ZCUBE_EVENT_NOTIFICATION).status, ZCUBE_OK);
  EXPECT_TRUE(same(target, source));
}

TEST_F(Visibility, ComesWithAFenceThatDrains) {
  ASSERT_OK(write(ZCUBE_DEFER_FLUSH));
  ASSERT_OK(b.fence_tag(tag).wait());
  EXPECT_TRUE(same(target, source));
}

TEST_F(Visibility, ComesWithAForcedFence) {
  ASSERT_OK(write(ZCUBE_DEFER_FLUSH));
  ASSERT_OK(forced_fence().wait());
  EXPECT_EQ(b.stats().fences_forced, 1U);
  EXPECT_TRUE(same(target, source));
}

TEST_F(FaultyDevice, ThatCannotReadFromItselfIsNamed) {
  ASSERT_OK(write(ZCUBE_DEFER_FLUSH));
  instant_verbs::loopback_is_dead = true;
  EXPECT_OK(b.fence_tag(tag).wait());
  EXPECT_TRUE(logged("cannot read from itself"));
}

TEST_F(FaultyDevice, ThatKeepsAQueuePairHasItDisabled) {
  ASSERT_OK(write(0));
  instant_verbs::stalled = true;
  const uint64_t posted = a.stats().chunks_posted;
  const Transfer held = a.write(to_b, {whole(source, target)}, {.tag = tag});
  ASSERT_TRUE(eventually([&] { return a.stats().chunks_posted > posted; }));
  instant_verbs::destroy_qp_error = EBUSY;
  ASSERT_OK(forced_fence().wait());
  EXPECT_EQ(instant_verbs::writable_undestroyed_pairs(), 0U);
  EXPECT_TRUE(stays_quiet(target, [&] {
    repair();
    EXPECT_STATUS(held.wait(), ZCUBE_ERR_FENCED);
  }));
  EXPECT_TRUE(can_write(a, to_b, b));
  EXPECT_TRUE(logged("disabled instead"));
}

TEST_F(FaultyDevice, ThatCannotStopAQueuePairFailsTheFenceAndLosesItsKeys) {
  ASSERT_OK(write(0));
  const uint64_t registered = instant_verbs::registered_bytes;
  instant_verbs::destroy_qp_error = instant_verbs::modify_qp_error = EBUSY;
  EXPECT_ERROR(forced_fence().wait(), ZCUBE_ERR_SYSTEM, "neither destroy nor disable");
  EXPECT_LE(instant_verbs::registered_bytes, registered - target.size());
  EXPECT_GT(instant_verbs::writable_undestroyed_pairs(), 0U);
}

TEST_F(FaultyDevice, ThatCannotStopAQueuePairKeepsARequestsMemory) {
  const Request request = b.open_request(1);
  tag = request.tag;
  ASSERT_OK(write(0));
  instant_verbs::destroy_qp_error = instant_verbs::modify_qp_error = EBUSY;
  instant_verbs::stalled = true;
  ASSERT_OK(zcube_request_abort(b.engine(), tag));
  EXPECT_ERROR(request.wait(), ZCUBE_ERR_MAY_LAND, "do not reuse");
  EXPECT_EQ(request.result().cause, ZCUBE_ERR_SYSTEM);
}

TEST_F(FaultyDevice, ThatIsGoneHasFenced) {
  ASSERT_OK(write(0));
  instant_verbs::destroy_qp_error = instant_verbs::modify_qp_error = instant_verbs::query_device_error = EIO;
  EXPECT_OK(forced_fence().wait());
}

TEST_F(FaultyDevice, ThatKeepsARegionLeavesItsHandle) {
  ASSERT_OK(write(0));
  instant_verbs::dereg_mr_error = EBUSY;
  EXPECT_ERROR(zcube_deregister(b.engine(), region), ZCUBE_ERR_SYSTEM, "deregister again");
  EXPECT_STATUS(write(0), ZCUBE_ERR_REMOTE_ACCESS);
  repair();
  EXPECT_OK(zcube_deregister(b.engine(), region));
}

}  // namespace
}  // namespace conformance
