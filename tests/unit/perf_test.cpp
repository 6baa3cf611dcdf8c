#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "perf/histogram.hpp"
#include "perf/job.hpp"
#include "perf/memory.hpp"
#include "perf/protocol.hpp"
#include "signals.hpp"

namespace zcube::command {
namespace {

TEST(PerfLayout, CountsEveryWrongOrStaleByte) {
  for (const uint64_t size : {1, 8, 61, 64}) {
    const Geometry geometry{size, 5, 2};
    const Layout layout(geometry, End::kServer);
    std::vector<std::byte> buffer(geometry.buffer_bytes());
    EXPECT_EQ(layout.count_wrong(buffer.data(), 0, 2), size * 10);
    layout.fill(buffer.data(), 0);
    EXPECT_EQ(layout.count_wrong(buffer.data(), 0, 2), 0U);
    EXPECT_EQ(layout.count_wrong(buffer.data(), 1, 2), size * 10);
    for (std::byte& byte : buffer) {
      byte ^= std::byte{0x10};
      ASSERT_EQ(layout.count_wrong(buffer.data(), 0, 2), 1U);
      byte ^= std::byte{0x10};
    }
  }
}

TEST(PerfLayout, ScattersEachEndDifferently) {
  const Geometry geometry{4096, 100};
  std::vector<uint64_t> client, server;
  for (uint64_t segment = 0; segment < geometry.segments; ++segment) {
    client.push_back(Layout(geometry, End::kClient).offset(0, segment));
    server.push_back(Layout(geometry, End::kServer).offset(0, segment));
  }
  EXPECT_NE(client, server);
  EXPECT_FALSE(std::ranges::is_sorted(client));
  std::ranges::sort(client);
  for (size_t at = 1; at < client.size(); ++at) EXPECT_GT(client[at] - client[at - 1], geometry.segment_bytes);
}

TEST(PerfLayout, RefusesSizesThatWouldOverflow) {
  EXPECT_FALSE((Geometry{kLargestSegment, kMostSegments, kMostSlots}.within_limits()));
  EXPECT_FALSE((Geometry{~uint64_t{0}, 1, 1}.within_limits()));
  EXPECT_FALSE((Geometry{1, 1, 0}.within_limits()));
}

TEST(PerfJob, ReadsSizes) {
  for (const char* size : {"73728", "72K", "72 KiB", "72kb"}) {
    EXPECT_EQ(make_job({.size = size}).geometry.transfer_bytes(), 73'728U) << size;
  }
  for (const char* size : {"", "0", "-1", "1.5", "1e3", "K", "72Q", "17G"}) {
    EXPECT_THROW(make_job({.size = size}), Error) << size;
  }
  EXPECT_EQ(make_job({.workload = "mla"}).geometry.transfer_bytes(), 72 * kKiB * 61 * 8192 / 64);
}

TEST(PerfJob, VerifiedTransfersInFlightNeverShareASlot) {
  for (const Flag& depth : {Flag(), Flag("9")}) {
    const Job job = make_job({.workload = "token", .depth = depth, .verify = true});
    EXPECT_GE(job.geometry.slots, job.depth);
  }
}

TEST(PerfProtocol, DecodesOnlyWellFormedMessages) {
  for (const Message& message : {Message{Verb::kOpenRead, {1, 2, ~uint64_t{0}}}, Message{Verb::kDone},
                                 Message{Verb::kRefused, {}, "no room"}, Message{Verb::kStopped, {}, "by hand"}}) {
    EXPECT_EQ(decode(encode(message)), message);
  }
  for (const char* text : {"", "zcube-perf/1", "zcube-perf/2 done", "zcube-perf/1 check 1", "zcube-perf/1 fill -1"}) {
    EXPECT_FALSE(decode(text).has_value()) << text;
  }
}

TEST(PerfLayoutDeathTest, GivesUpAtASignal) {
  const auto fill_after_signals = [] {
    const Geometry geometry{8, 1, 1};
    std::vector<std::byte> buffer(geometry.buffer_bytes());
    catch_stop_signals();
    std::raise(SIGTERM);
    std::raise(SIGPIPE);
    try {
      Layout(geometry, End::kServer).fill(buffer.data(), 0);
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
      _exit(1);
    }
  };
  EXPECT_EXIT(fill_after_signals(), testing::ExitedWithCode(1), "interrupted by SIGTERM");
}

struct PerfMemory : testing::Test {
  void TearDown() override { remove_all(root); }

  void put(const std::string& name, const std::string& text) const {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  std::string refusal(const Flag& flag, uint64_t needed, uint64_t taken = 0) const {
    try {
      MemoryLimit(flag, root).admit(needed, taken);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  }

  const std::filesystem::path root = testing::TempDir() + "zcube-memory-" + std::to_string(getpid());
};

TEST_F(PerfMemory, CountsTheListsOfTransfersInFlight) {
  const Job job = make_job({.size = "64", .segments = "1000000", .depth = "100"});
  EXPECT_GT(client_memory(job), job.geometry.buffer_bytes() + sizeof(zcube_segment) * 101 * 1'000'000);
  EXPECT_GT(server_memory(job.geometry), job.geometry.buffer_bytes() + sizeof(uint32_t) * 1'000'000);
}

TEST_F(PerfMemory, IsHalfOfTheTightestCgroupsByDefault) {
  put("proc/self/cgroup", "0::/pod/app");
  put("sys/fs/cgroup/pod/app/memory.max", "max");
  put("sys/fs/cgroup/pod/memory.max", std::to_string(400 * kMiB));
  EXPECT_EQ(refusal({}, 200 * kMiB), "");
  EXPECT_THAT(refusal({}, 201 * kMiB), testing::HasSubstr("half of this cgroup's memory"));
  EXPECT_THAT(refusal({}, 101 * kMiB, 100 * kMiB), testing::HasSubstr("other clients have 100"));
  EXPECT_EQ(refusal("300M", 201 * kMiB), "");
  put("sys/fs/cgroup/pod/app/memory.high", std::to_string(300 * kMiB));
  EXPECT_EQ(host_memory(root).total, 300 * kMiB);
}

TEST_F(PerfMemory, NoFlagGivesWhatOthersUse) {
  // A container on cgroup v1 sees its own group at the top.
  put("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/id");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", std::to_string(400 * kMiB));
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", std::to_string(390 * kMiB));
  put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file " + std::to_string(90 * kMiB));
  EXPECT_EQ(host_memory(root).free, 100 * kMiB);
  EXPECT_THAT(refusal("1T", 100 * kMiB), testing::HasSubstr("this cgroup has 68"));
  put("proc/meminfo", "MemFree: 1 kB\nMemAvailable: 40960 kB");
  EXPECT_THAT(refusal("1T", 100 * kMiB), testing::HasSubstr("this machine has 8"));
}

TEST(PerfHistogram, IsWithinOnePercent) {
  Histogram histogram;
  for (int time = 1; time <= 1000; ++time) histogram.add(std::chrono::microseconds(time));
  EXPECT_NEAR(to_seconds(histogram.quantile(0.5)), 500e-6, 5e-6);
  EXPECT_NEAR(to_seconds(histogram.quantile(0.99)), 990e-6, 9.9e-6);
  EXPECT_EQ(histogram.max(), std::chrono::milliseconds(1));
}

}  // namespace
}  // namespace zcube::command
