#include "doctor/quoting.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

namespace zcube::command::doctor {

std::string ascii_text(std::string_view text) {
  std::string shown;
  for (const unsigned char byte : text) {
    shown += absl::ascii_isprint(byte) ? std::string(1, static_cast<char>(byte)) : absl::StrFormat("\\x%02x", byte);
  }
  return shown;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-.:/").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  if (std::ranges::all_of(text, absl::ascii_isprint)) {
    return "'" + absl::StrReplaceAll(std::string(text), {{"'", "'\\''"}}) + "'";
  }
  // Octal, because shells differ on where a hexadecimal escape ends.
  std::string word = "$'";
  for (const char c : text) {
    word += is_plain(c) ? std::string(1, c) : absl::StrFormat("\\%03o", static_cast<unsigned char>(c));
  }
  return word + "'";
}

std::string ip_link_set(std::string_view netdev) { return "ip link set dev " + shell_word(netdev); }

}  // namespace zcube::command::doctor
