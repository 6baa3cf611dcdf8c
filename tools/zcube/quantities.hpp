// Counts, sizes, times and rates, as people write and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace zcube::command {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr uint64_t kGiB = 1024 * kMiB;

// 0 for an unknown unit, and 1 for none. K, M, G and T are powers of 1024, in any spelling but that of bits.
uint64_t unit_bytes(const std::string& text);

// These throw a usage error that names `flag`.
uint64_t parse_count(const std::string& flag, const std::string& text, uint64_t least, uint64_t most);
uint64_t parse_bytes(const std::string& flag, const std::string& text, uint64_t most);
Duration parse_seconds(const std::string& flag, const std::string& text);

inline double to_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }
double gbit_per_s(uint64_t bytes, Duration time);

std::string bytes_text(uint64_t bytes);
std::string rate_text(double gbit);
std::string time_text(Duration time);

}  // namespace zcube::command
