// Forks on a kernel that does not copy pinned pages for the child. libibverbs and the device are the real ones, and
// only the kernel's answer is pretended, so these tests check which pages a child gets.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "support.hpp"

namespace {

// Set in a process that runs one test, since libibverbs settles the matter once.
constexpr const char* kOldKernelVariable = "ZCUBE_TEST_OLD_KERNEL";

}  // namespace

extern "C" ibv_fork_status ibv_is_fork_initialized() {
  if (std::getenv(kOldKernelVariable) != nullptr) return IBV_FORK_DISABLED;
  return reinterpret_cast<ibv_fork_status (*)()>(dlvsym(RTLD_NEXT, "ibv_is_fork_initialized", "IBVERBS_1.13"))();
}

namespace conformance {
namespace {

bool ends_well(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

bool passes_in_new_process(const std::string& tests, std::string assignment) {
  std::string env = "env", self = "/proc/" + std::to_string(getpid()) + "/exe", filter = "--gtest_filter=" + tests;
  // Newer releases of libibverbs need this to act on a new kernel as on an old one.
  std::string insist = "RDMAV_USE_MADVISE=1";
  const std::array<char*, 6> words{env.data(), assignment.data(), insist.data(), self.data(), filter.data(), nullptr};
  std::fflush(nullptr);
  pid_t child = 0;
  return posix_spawnp(&child, "env", nullptr, nullptr, words.data(), environ) == 0 && ends_well(child);
}

bool child_has(const void* address) {
  const uintptr_t page = reinterpret_cast<uintptr_t>(address) / getpagesize() * getpagesize();
  const pid_t child = fork();
  require_system(child >= 0, "fork");
  if (child == 0) _exit(msync(reinterpret_cast<void*>(page), 1, MS_ASYNC) == 0 ? 0 : 1);
  return ends_well(child);
}

// As another library would.
void register_with_libibverbs(Bytes bytes) {
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* context = ibv_open_device(devices[0]);
  require_system(context != nullptr, "ibv_open_device");
  ibv_pd* domain = ibv_alloc_pd(context);
  ibv_mr* region = ibv_reg_mr_iova2(domain, bytes.data(), bytes.size(), at(bytes), IBV_ACCESS_LOCAL_WRITE);
  require_system(region != nullptr, "ibv_reg_mr");
  ibv_dereg_mr(region);
  ibv_dealloc_pd(domain);
  ibv_close_device(context);
  ibv_free_device_list(devices);
}

// The parameter says whether another library has registered memory first, which makes ibv_fork_init fail.
struct OldKernel : testing::TestWithParam<bool> {
  void SetUp() override {
    if (!on_verbs()) GTEST_SKIP() << "only the verbs wire pins memory";
  }

  static void in_own_process(const std::function<void()>& body) {
    if (std::getenv(kOldKernelVariable) == nullptr) {
      const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
      EXPECT_TRUE(passes_in_new_process(std::string(test.test_suite_name()) + '.' + test.name(),
                                        std::string(kOldKernelVariable) + "=1"));
      return;
    }
    std::vector<uint8_t> others(64);
    if (GetParam()) register_with_libibverbs(others);
    body();
    EXPECT_EQ(ibv_fork_init() != 0, GetParam());
  }

  const size_t page = getpagesize();
};

TEST_P(OldKernel, PagesAreWithheldUntilTheirLastRegionGoes) {
  in_own_process([&] {
    Node a(End::kA), b(End::kB);
    const Bytes memory = a.unregistered(6 * page);
    const auto pages_in_child = [&] {
      std::string map;
      for (size_t offset = 0; offset < memory.size(); offset += page) map += child_has(&memory[offset]) ? 'x' : '-';
      return map;
    };
    const zcube_region left = a.add_region(memory.subspan(page + 100, 2 * page));
    EXPECT_EQ(pages_in_child(), "x---xx");
    const zcube_region right = a.add_region(memory.subspan(3 * page + 200, page));
    b.add_region(memory.subspan(2 * page, page));
    EXPECT_EQ(pages_in_child(), "x----x");
    ASSERT_OK(zcube_deregister(a.engine(), left));
    EXPECT_EQ(pages_in_child(), "xx---x");
    b.close();
    EXPECT_EQ(pages_in_child(), "xxx--x");
    ASSERT_OK(zcube_deregister(a.engine(), right));
    EXPECT_EQ(pages_in_child(), "xxxxxx");
  });
}

TEST_P(OldKernel, AFailedRegistrationWithholdsNothing) {
  in_own_process([&] {
    Node node(End::kA);
    const Bytes memory = node.unregistered(2 * page);
    require_system(mprotect(&memory[page], page, PROT_NONE) == 0, "mprotect");
    zcube_region region = 0;
    EXPECT_NE(zcube_register(node.engine(), memory.data(), memory.size(), kReadWrite, &region), ZCUBE_OK);
    EXPECT_TRUE(child_has(memory.data()));
  });
}

TEST_P(OldKernel, PartsOfHugePagesCanBeRegistered) {
  constexpr size_t kHuge = 2 * MiB;
  if (variable("ZCUBE_LAB", "") == "verbs") std::ofstream("/proc/sys/vm/nr_hugepages") << 6;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | 21 << MAP_HUGE_SHIFT;
  void* mapping = mmap(nullptr, 3 * kHuge, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  if (mapping == MAP_FAILED) GTEST_SKIP() << "this host has no free huge pages";
  in_own_process([&] {
    const Bytes memory(static_cast<uint8_t*>(mapping), 3 * kHuge);
    Node a(End::kA), b(End::kB);
    const Bytes target = memory.subspan(kHuge - 8 * KiB, 16 * KiB), source = a.patterned(target.size());
    const zcube_region across = b.add_region(target), within = b.add_region(memory.subspan(kHuge + MiB, 100));
    ASSERT_OK(a.write(a.connect(b.address()), {whole(source, target)}).wait());
    EXPECT_TRUE(same(target, source));
    EXPECT_FALSE(child_has(memory.data()));
    EXPECT_TRUE(child_has(&memory[2 * kHuge]));
    ASSERT_OK(zcube_deregister(b.engine(), across));
    EXPECT_TRUE(child_has(memory.data()));
    EXPECT_FALSE(child_has(&memory[kHuge]));
    ASSERT_OK(zcube_deregister(b.engine(), within));
    EXPECT_TRUE(child_has(&memory[kHuge]));
  });
  munmap(mapping, 3 * kHuge);
}

INSTANTIATE_TEST_SUITE_P(, OldKernel, testing::Bool(),
                         [](const auto& test) { return test.param ? "AfterAnotherLibrary" : "First"; });

// As after NCCL's or Mooncake's ibv_fork_init.
TEST(ForkingWithPagesWithheld, HarmsNeitherParentNorChild) {
  if (!on_verbs()) GTEST_SKIP() << "only the verbs wire pins memory";
  EXPECT_TRUE(passes_in_new_process("Forking.*", "RDMAV_FORK_SAFE=1"));
}

}  // namespace
}  // namespace conformance
