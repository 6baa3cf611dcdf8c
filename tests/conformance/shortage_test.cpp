// What the other transfers and the other end see when one end lacks something.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "child.hpp"
#include "support.hpp"

namespace conformance {
namespace {

pid_t only_child() {
  pid_t pid = 0;
  std::ifstream("/proc/thread-self/children") >> pid;
  return pid;
}

TEST(APeerWithoutDescriptors, SaysSoAndServesAgainOnceItHasSome) {
  const Child target;
  const pid_t pid = only_child();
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

using UnreadableSource = Pair;

TEST_F(UnreadableSource, FailsItsOwnWriteAndNoOther) {
  if (wire() != "tcp") GTEST_SKIP() << "only the tcp wire has the kernel read the memory";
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

}  // namespace
}  // namespace conformance
