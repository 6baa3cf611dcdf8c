#include "topo/text/numbers.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "options.hpp"
#include "quantities.hpp"
#include "topo/text/escape.hpp"

namespace zcube::command::topo {
namespace {

// Empty unless `mark` stands between all thousands, and nowhere else.
std::optional<std::string> ungrouped(std::string_view digits, char mark) {
  if (digits.size() % 4 == 0 || digits.starts_with('0')) return std::nullopt;
  std::string plain;
  for (size_t at = 0; at < digits.size(); ++at) {
    const bool between = (digits.size() - at) % 4 == 0;
    if (between ? digits[at] != mark : !absl::ascii_isdigit(digits[at])) return std::nullopt;
    if (!between) plain += digits[at];
  }
  return plain;
}

std::optional<double> read_with(std::string_view text, char point) {
  const size_t end = std::min(text.find_first_of(std::string{point, 'e', 'E'}), text.size());
  std::string whole(text.substr(0, end)), rest(text.substr(end));
  if (const size_t mark = whole.find_first_of(",. '_"); mark != std::string::npos) {
    const std::optional<std::string> plain = ungrouped(whole, whole[mark]);
    if (!plain || rest.find_first_of("eE") != std::string::npos) return std::nullopt;
    whole = *plain;
  }
  if (rest.starts_with(point)) rest[0] = '.';
  double value = 0;
  if (!absl::SimpleAtod(whole + rest, &value) || !std::isfinite(value)) return std::nullopt;
  return value;
}

// Tries a decimal point and a decimal comma. Only one of them can make sense of most numbers.
std::optional<double> read_number(const std::string& what, std::string_view text, bool whole) {
  // A spreadsheet's sign for a number kept as text.
  if (text.starts_with('\'')) text.remove_prefix(1);
  if (text.find_first_of("xX") != std::string_view::npos) return std::nullopt;
  std::optional<double> found;
  for (const char point : {'.', ','}) {
    const std::optional<double> value = read_with(text, point);
    if (!value || (whole && *value != std::floor(*value))) continue;
    if (found && *found != *value) {
      bad_usage(absl::StrCat(what, ": ", cited(text), " may mean ", *found, " or ", *value,
                             ": write it with no mark between thousands, and not with three decimals"));
    }
    found = value;
  }
  return found;
}

}  // namespace

uint32_t whole_cell(const std::string& what, std::string_view text, uint32_t least, uint32_t most) {
  const std::optional<double> value = read_number(what, text, true);
  if (!value || *value < least || *value > most) {
    bad_usage(absl::StrCat(what, ": ", cited(text), " is not a whole number from ", least, " to ", most));
  }
  return static_cast<uint32_t>(*value);
}

uint32_t nic_cell(const std::string& what, std::string_view text, uint32_t nics) {
  std::string number(text);
  if (absl::StartsWithIgnoreCase(number, "nic")) number.erase(0, 3);
  absl::StripAsciiWhitespace(&number);
  return whole_cell(what, number, 0, nics - 1);
}

uint64_t bytes_cell(const std::string& what, std::string_view text, const std::string& unit) {
  const size_t digits = text.find_last_of("0123456789") + 1;
  const std::string own(absl::StripAsciiWhitespace(std::string(text.substr(digits))));
  const std::string& named = own.empty() ? unit : own;
  const uint64_t each = unit_bytes(named);
  if (each == 0 && digits != 0 && !text.starts_with('#')) {
    bad_usage(
        absl::StrCat(what, ": ", cited(named), " is not a known unit: write B, KB, MB, GB or TB, or KiB and so on"));
  }
  const double bytes =
      std::round(read_number(what, text.substr(0, digits), each == 1).value_or(0) * static_cast<double>(each));
  if (bytes < 1 || bytes > static_cast<double>(kLargestTransfer)) {
    bad_usage(absl::StrCat(what, ": ", cited(text), " is not a size from 1 byte to 1 TiB, such as 4096 or 549M"));
  }
  return static_cast<uint64_t>(bytes);
}

}  // namespace zcube::command::topo
