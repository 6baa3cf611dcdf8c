// A fork at any moment leaves a child that can use an engine of its own.
#include <unistd.h>

#include <future>
#include <thread>

#include "base/fork_delay.hpp"
#include "process.hpp"

namespace conformance {
namespace {

using zcube::detail::ForkDelay;

// Reaches the loader, netlink, OpenSSL, the resolver, the logger and a config that the process shares.
void use_engines(zcube_config* shared) {
  zcube_engine* engine = nullptr;
  require(zcube_config_set(shared, "log_level", "info"));
  require(zcube_open(shared, &engine));
  zcube_close(engine);
  Node a(End::kA), b(End::kB);
  insist(can_write(a, a.connect("localhost:" + std::to_string(b.port())), b));
}

void fork_beside_engines(int forks, int first_pause_us) {
  zcube_set_logger([](void*, zcube_log_level, const char*) {}, nullptr, ZCUBE_LOG_TRACE);
  zcube_config* shared = nullptr;
  require(zcube_config_create(&shared));
  for (const auto& [key, value] : settings_for(End::kA)) require(zcube_config_set(shared, key.c_str(), value.c_str()));
  std::atomic<bool> stopping = false;
  auto busy = std::async(std::launch::async, [&] {
    while (!stopping) use_engines(shared);
  });
  std::string problem;
  for (int count = 0; count < forks && problem.empty(); ++count) {
    usleep(first_pause_us + count * 37 % 1000);
    problem = Process([&] { use_engines(shared); }).problem();
  }
  stopping = true;
  busy.get();
  insist(problem.empty(), "a child: " + problem);
}

TEST(AFork, BesideBusyEnginesLeavesAChildThatWorks) {
  EXPECT_EQ(Process([] { fork_beside_engines(150, 0); }).problem(), "");
}

// This process never opens an engine, so each parent sets its libraries up anew.
TEST(AFork, DuringTheFirstOpeningLeavesAChildThatWorks) {
  for (int pause_us = 0; pause_us < 6000; pause_us += 200)
    ASSERT_EQ(Process([=] { fork_beside_engines(1, pause_us); }).problem(), "") << pause_us;
}

TEST(AFork, WaitsForADelayButNotForEver) {
  Process parent([] {
    std::atomic<int> step = 0;
    std::jthread brief([&] {
      const ForkDelay delay;
      const ForkDelay nested(ForkDelay::kSetUp);
      ++step;
      sleep_ms(500);
      step += 10;
    });
    std::promise<void> forked;
    std::jthread stuck([&] {
      const ForkDelay delay(ForkDelay::kLookup);
      ++step;
      forked.get_future().wait();
    });
    eventually([&] { return step % 10 == 2; });
    const std::string problem = Process([&] {
                                  insist(step == 12, "the fork did not wait");
                                  const ForkDelay delay(ForkDelay::kLookup);
                                }).problem();
    forked.set_value();
    insist(problem.empty(), problem);
  });
  EXPECT_EQ(parent.problem(), "");
}

}  // namespace
}  // namespace conformance
