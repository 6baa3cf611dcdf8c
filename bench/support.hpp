// What the native benchmarks share.
#pragma once

#include <malloc.h>
#include <sys/resource.h>
#include <zcube/zcube.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

using Clock = std::chrono::steady_clock;
using Settings = std::map<std::string, std::string>;
using Engine = std::unique_ptr<zcube_engine, decltype(&zcube_close)>;
using Transfer = std::unique_ptr<zcube_transfer, decltype(&zcube_release)>;

inline void check(zcube_status status) {
  if (status != ZCUBE_OK) throw std::runtime_error(zcube_last_error());
}

inline Engine open_engine(const Settings& settings) {
  zcube_config* config = nullptr;
  check(zcube_config_create(&config));
  const std::unique_ptr<zcube_config, decltype(&zcube_config_destroy)> owner(config, zcube_config_destroy);
  check(zcube_config_set(config, "listen", "127.0.0.1:0"));
  for (const auto& [key, value] : settings) check(zcube_config_set(config, key.c_str(), value.c_str()));
  zcube_engine* engine = nullptr;
  check(zcube_open(config, &engine));
  return {engine, zcube_close};
}

// Returns the memory's address.
inline uint64_t share(const Engine& engine, std::span<char> memory) {
  zcube_region region = 0;
  check(zcube_register(engine.get(), memory.data(), memory.size(), ZCUBE_REMOTE_WRITE, &region));
  return reinterpret_cast<uint64_t>(memory.data());
}

inline zcube_peer connect(const Engine& engine, const char* address) {
  zcube_peer peer = 0;
  check(zcube_connect(engine.get(), address, &peer));
  return peer;
}

inline Transfer start_write(const Engine& engine, zcube_peer peer, std::span<const zcube_segment> segments,
                            uint32_t flags = 0) {
  const zcube_options options{.struct_size = sizeof options, .flags = flags};
  zcube_transfer* transfer = nullptr;
  check(zcube_write(engine.get(), peer, segments.data(), segments.size(), &options, &transfer));
  return {transfer, zcube_release};
}

inline void finish(const Transfer& transfer) { check(zcube_wait(transfer.get(), ZCUBE_FOREVER, nullptr)); }

// Appends `count` blocks, in another random order at each end, that lie `stride` apart.
inline void add_scattered(std::vector<zcube_segment>& segments, zcube_segment first, size_t count, size_t stride) {
  std::vector<uint64_t> local(count), remote(count);
  std::iota(local.begin(), local.end(), 0);
  std::iota(remote.begin(), remote.end(), 0);
  std::mt19937 random(segments.size());
  std::shuffle(local.begin(), local.end(), random);
  std::shuffle(remote.begin(), remote.end(), random);
  for (size_t i = 0; i < count; ++i) {
    segments.push_back({first.local + local[i] * stride, first.remote + remote[i] * stride, first.length});
  }
}

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline double cpu_seconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

inline double heap_bytes() {
  const struct mallinfo2 info = mallinfo2();
  return static_cast<double>(info.uordblks + info.hblkhd);
}

// The sum of the samples in a Prometheus family.
inline double metric(zcube_engine* engine, const std::string& family) {
  char* text = nullptr;
  check(zcube_metrics(engine, ZCUBE_METRICS_PROMETHEUS, &text));
  std::istringstream lines(text);
  zcube_metrics_free(text);
  double sum = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(family + "{")) sum += std::stod(line.substr(line.rfind(' ')));
  }
  return sum;
}

inline void raise_file_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace bench
