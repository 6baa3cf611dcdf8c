#include "quantities.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "options.hpp"

namespace zcube::command {

uint64_t unit_bytes(const std::string& text) {
  // "Mb" is the usual way to write megabits.
  if (text.ends_with('b') && absl::ascii_isupper(text[0])) return 0;
  std::string unit = absl::AsciiStrToLower(text);
  if (unit.ends_with("bytes")) unit.pop_back();
  if (unit.empty() || unit == "b" || unit == "byte") return 1;
  uint64_t bytes = 1;
  for (const std::string prefix : {"kilo", "mega", "giga", "tera"}) {
    bytes *= kKiB;
    const std::string letter = prefix.substr(0, 1);
    for (const char* rest : {"", "b", "ib", "i", "byte"}) {
      if (unit == letter + rest) return bytes;
    }
    if (unit == prefix + "byte" || unit == prefix.substr(0, 2) + "bibyte") return bytes;
  }
  return 0;
}

uint64_t parse_count(const std::string& flag, const std::string& text, uint64_t least, uint64_t most) {
  uint64_t count = 0;
  if (!absl::SimpleAtoi(text, &count) || count < least || count > most) {
    bad_usage(absl::StrFormat("%s: %s is not a whole number from %d to %d", flag, quote(text), least, most));
  }
  return count;
}

uint64_t parse_bytes(const std::string& flag, const std::string& text, uint64_t most) {
  const size_t unit_start = std::min(text.find_first_not_of("0123456789. "), text.size());
  const std::string number(absl::StripAsciiWhitespace(text.substr(0, unit_start)));
  const uint64_t each = unit_bytes(std::string(absl::StripAsciiWhitespace(text.substr(unit_start))));
  if (const size_t point = number.find('.');
      point != 0 && point <= 3 && number[0] != '0' && number.size() == point + 4) {
    bad_usage(flag + ": the dot in " + quote(text) +
              " may be a decimal point or mark the thousands: use a smaller unit");
  }
  double count = 0;
  const double bytes = absl::SimpleAtod(number, &count) ? count * static_cast<double>(each) : 0;
  if (bytes < 1 || bytes > static_cast<double>(most) || bytes != std::floor(bytes)) {
    bad_usage(absl::StrFormat("%s: %s is not a whole number of bytes from 1 to %s, such as 256, 72K or 4MiB", flag,
                              quote(text), bytes_text(most)));
  }
  return static_cast<uint64_t>(bytes);
}

Duration parse_seconds(const std::string& flag, const std::string& text) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) || std::isnan(seconds) || seconds < 0.01 || seconds > 1e6) {
    bad_usage(flag + ": " + quote(text) + " is not a number of seconds from 0.01 to 1000000");
  }
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

double gbit_per_s(uint64_t bytes, Duration time) {
  return time > Duration::zero() ? 8 * static_cast<double>(bytes) / static_cast<double>(time.count()) : 0;
}

std::string bytes_text(uint64_t bytes) {
  auto value = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (value < kKiB) return absl::StrFormat("%.4g %s", value, unit);
    value /= kKiB;
  }
  return absl::StrFormat("%.4g TiB", value);
}

std::string rate_text(double gbit) {
  return gbit >= 1 ? absl::StrFormat("%.2f Gbit/s", gbit) : absl::StrFormat("%.2f Mbit/s", gbit * 1e3);
}

std::string time_text(Duration time) {
  const double seconds = to_seconds(time);
  if (seconds >= 1) return absl::StrFormat("%.2f s", seconds);
  return seconds >= 1e-3 ? absl::StrFormat("%.2f ms", seconds * 1e3) : absl::StrFormat("%.1f us", seconds * 1e6);
}

}  // namespace zcube::command
