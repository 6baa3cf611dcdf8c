// What the cases share.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "../support.hpp"
#include "node.hpp"

namespace bench {

namespace lab = zcube::lab;
using namespace std::chrono_literals;

constexpr int kNear = 0, kFar = 3, kBystander = 1;  // NICs
constexpr size_t kPage = 4096;
constexpr uint32_t kHourMs = 3'600'000;

// Failures are figures here, and a warning for each would cost more than the work.
inline const Settings kQuiet{{"log_level", "error"}};

// A link whose lanes are open and whose rates are measured.
inline lab::Link warm_link(lab::Node& node, lab::Target& target) {
  const lab::Link link(node, target, target.own_address());
  for (int round = 0; round < 3; ++round) lab::check(link.write(lab::kNodeBytes / 2).wait());
  return link;
}

// Two engines in this process, or with lab::ChildPeer, a target that can be stopped.
template <class Target = lab::Node>
struct Ends {
  lab::Node sender{kNear, kQuiet};
  Target target{kFar};
  lab::Link link = warm_link(sender, target);
};

inline void shape_sender() { lab::shape(kNear, "m,s", lab::this_lab().port_mbit()); }

inline zcube_result result_of(const lab::Transfer& transfer) {
  zcube_result result{.struct_size = sizeof result};
  zcube_wait(transfer.get(), ZCUBE_FOREVER, &result);
  return result;
}

inline double seconds_of(const zcube_result& result) { return static_cast<double>(result.elapsed_ns) * 1e-9; }

// Waits for all.
inline size_t count_failures(const std::vector<lab::Transfer>& transfers) {
  return std::ranges::count_if(transfers, [](const auto& transfer) { return result_of(transfer).status != ZCUBE_OK; });
}

template <class Start>
std::vector<lab::Transfer> start_many(size_t count, const Start& start) {
  std::vector<lab::Transfer> transfers;
  transfers.reserve(count);
  for (size_t i = 0; i < count; ++i) transfers.push_back(start(i));
  return transfers;
}

// Runs `work` in a process of its own, with a fresh heap. Call it before any thread is started.
template <class Work>
auto in_child(const Work& work) {
  using Result = decltype(work());
  static_assert(std::is_trivially_copyable_v<Result>);
  const lab::Memory shared(sizeof(Result));
  auto* result = reinterpret_cast<Result*>(shared.bytes().data());
  const pid_t child = fork();
  if (child == 0) {
    try {
      *result = work();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "load_bench: %s\n", error.what());
      _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) throw std::runtime_error("a run did not finish");
  return *result;
}

}  // namespace bench
