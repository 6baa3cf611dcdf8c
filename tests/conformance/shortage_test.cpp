// What the other transfers and the other end see when one end lacks something.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "child.hpp"
#include "support.hpp"

namespace conformance {
namespace {

TEST(APeerWithoutDescriptors, SaysSoAndServesAgainOnceItHasSome) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "UBSan needs descriptors of its own";
#endif
  const Child target;
  const pid_t pid = target.pid();
  Node sender(End::kA);
  rlimit usual{};
  require_system(prlimit(pid, RLIMIT_NOFILE, nullptr, &usual) == 0, "prlimit");
  rlimit tight{0, usual.rlim_max};
  while (std::filesystem::is_symlink("/proc/" + std::to_string(pid) + "/fd/" + std::to_string(tight.rlim_cur)))
    ++tight.rlim_cur;
  require_system(prlimit(pid, RLIMIT_NOFILE, &tight, nullptr) == 0, "prlimit");

  const zcube_peer peer = sender.connect(target.address());
  const Segments segments{{at(sender.patterned(KiB)), target.memory(), KiB}};
  EXPECT_ERROR(sender.write(peer, segments, {.timeout_ms = 2000}).wait(), ZCUBE_ERR_TIMEOUT,
               "the peer is out of file descriptors");
  require_system(prlimit(pid, RLIMIT_NOFILE, &usual, nullptr) == 0, "prlimit");
  EXPECT_OK(sender.write(peer, segments).wait());
}

struct InaccessibleMemory : Pair {
  void SetUp() override {
    if (wire() != "tcp") GTEST_SKIP() << "only the tcp wire has the kernel copy the memory";
  }
};

TEST_F(InaccessibleMemory, AtTheSourceFailsItsOwnWriteAndNoOther) {
  const Bytes good = a.patterned(4 * MiB), bad = a.patterned(4 * MiB), one = b.zeros(4 * MiB), other = b.zeros(4 * MiB);
  require_system(mprotect(&bad[MiB], MiB, PROT_NONE) == 0, "mprotect");
  const Transfer before = a.write(to_b, {whole(good, one)}), faulty = a.write(to_b, {whole(bad, other)}),
                 after = a.write(to_b, {whole(good, one)});
  EXPECT_ERROR(faulty.wait(), ZCUBE_ERR_REMOTE_ACCESS, "its own memory");
  EXPECT_OK(before.wait());
  EXPECT_OK(after.wait());
  EXPECT_TRUE(same(one, good));
  EXPECT_EQ(a.stats().failovers, 0U);
}

TEST_F(InaccessibleMemory, AtTheDestinationFailsItsOwnTransferAndNoOther) {
  const Bytes local = a.patterned(4 * MiB), remote = b.patterned(4 * MiB), near = a.zeros(MiB), far = b.zeros(MiB);
  // Not at a chunk's start, where the library copies a few bytes itself.
  for (const Bytes bytes : {near, far})
    require_system(mprotect(&bytes[64 * KiB], 64 * KiB, PROT_NONE) == 0, "mprotect");
  const Transfer write = a.write(to_b, {whole(local.first(MiB), far)}),
                 read = a.read(to_b, {whole(near, remote.first(MiB))});
  const Transfer healthy = a.write(to_b, {whole(local.last(MiB), remote.last(MiB))});
  EXPECT_ERROR(write.wait(), ZCUBE_ERR_REMOTE_ACCESS, "keep registered memory mapped");
  EXPECT_ERROR(read.wait(), ZCUBE_ERR_REMOTE_ACCESS, "its own memory");
  EXPECT_OK(healthy.wait());
}

}  // namespace
}  // namespace conformance
