#include "topo/text/host_names.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/ip_address.hpp"
#include "topo/text/escape.hpp"

namespace zcube::command::topo {
namespace {

const char* fault_of_name(const std::string& name) {
  constexpr size_t kLongest = 253, kLongestPart = 63;
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; };
  if (!std::ranges::all_of(name, absl::ascii_isascii)) {
    return "it is not ASCII, so retype it: a dash, a blank or a letter may only look right";
  }
  if (name.find('[') < name.find(']') && name.find(']') != std::string::npos)
    return "list the hosts one by one, as `scontrol show hostnames` does";
  if (detail::IpAddress::parse(name)) return "it is an IP address, so give the name, or the addresses of both ports";
  if (!std::ranges::all_of(name, allowed)) return "use letters, digits, dots, hyphens and underscores";
  if (name.size() > kLongest) return "it has more than 253 characters";
  for (const absl::string_view part : absl::StrSplit(name, '.')) {
    if (part.empty()) return "a dot goes only between two parts";
    if (part.front() == '-' || part.back() == '-') return "no part starts or ends with a hyphen";
    if (part.size() > kLongestPart) return "a part has more than 63 characters";
  }
  return nullptr;
}

// Such as "gpu-a", where a letter does for a number.
bool is_lettered(std::string_view name) {
  name = name.substr(0, name.find('.'));
  return name.size() > 2 && name.find_last_of("-_") == name.size() - 2 && absl::ascii_isalpha(name.back());
}

// What the hosts of one series have in common.
std::string series_of(std::string_view name) {
  std::string letters(name.substr(0, name.find('.')));
  if (is_lettered(name)) letters.pop_back();
  std::erase_if(letters, [](char c) { return !absl::ascii_isalpha(c); });
  return absl::AsciiStrToLower(letters);
}

bool has_no_digit(std::string_view name) { return std::ranges::none_of(name, absl::ascii_isdigit); }

bool is_plain_word(std::string_view name) { return has_no_digit(name) && name.find('.') == std::string_view::npos; }

bool is_number_or_date(std::string_view name) { return std::ranges::none_of(name, absl::ascii_isalpha); }

}  // namespace

std::string host_name_problem(std::string_view name) {
  const char* fault = fault_of_name(std::string(name));
  return fault == nullptr ? "" : cited(name) + " is not a host name: " + fault;
}

bool names_a_group(std::string_view name) {
  constexpr std::array kGroups = {"rack", "row", "pod", "zone", "group", "cluster", "page", "sheet", "table"};
  const std::string letters = series_of(name);
  return std::ranges::count(kGroups, letters) != 0 ||
         std::ranges::any_of(std::array{"hosts", "nodes", "servers", "inventory"},
                             [&](const char* word) { return letters.find(word) != std::string::npos; });
}

const ListedName* odd_name_out(const std::vector<ListedName>& names) {
  std::set<std::string> distinct;
  for (const ListedName& name : names) distinct.insert(name.text);
  const auto has_capital = [](std::string_view name) { return std::ranges::any_of(name, absl::ascii_isupper); };
  // Headings and footers can outnumber the hosts of a short list.
  const auto is_rare = [&](const auto& trait) {
    return 3 * std::ranges::count_if(distinct, trait) <= 2 * std::ssize(distinct);
  };
  std::vector<bool (*)(std::string_view)> strange;
  for (const auto trait : {has_no_digit, is_plain_word, is_number_or_date, names_a_group}) {
    if (is_rare(trait)) strange.push_back(trait);
  }
  const bool rare_capitals = is_rare(has_capital);
  std::map<std::string, size_t> series;
  std::set<std::string> numbered;
  for (const std::string& name : distinct) {
    ++series[series_of(name)];
    if (!has_no_digit(name)) numbered.insert(series_of(name));
  }
  const auto is_single = [&](const ListedName& name) { return series[series_of(name.text)] == 1; };
  const size_t single_ends =
      names.size() < 3 ? 0 : (is_single(names.front()) ? 1 : 0) + (is_single(names.back()) ? 1 : 0);
  const bool one_series_between = series.size() == single_ends + 1 && distinct.size() >= single_ends + 2;
  for (const ListedName& name : names) {
    if (!name.alone) continue;
    const bool in_numbered_series = is_lettered(name.text) && numbered.contains(series_of(name.text));
    if (in_numbered_series && !names_a_group(name.text)) continue;
    if (std::ranges::any_of(strange, [&](auto trait) { return trait(name.text); })) return &name;
    if (is_single(name) && (one_series_between || (rare_capitals && has_capital(name.text) && name.text.size() > 1))) {
      return &name;
    }
  }
  return nullptr;
}

}  // namespace zcube::command::topo
