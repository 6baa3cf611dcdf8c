#include "topo/text/lists.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "options.hpp"
#include "quantities.hpp"
#include "topo/text/escape.hpp"

namespace zcube::command::topo {
namespace {

// "A", "A-B" or "A-B:C".
struct Span {
  std::string first;
  Flag second, third;
};

Span split_span(std::string item) {
  Span span;
  for (const auto& [mark, part] : {std::pair(':', &span.third), std::pair('-', &span.second)}) {
    const size_t at = item.find(mark, 1);
    if (at == std::string::npos) continue;
    *part = item.substr(at + 1);
    item.resize(at);
  }
  span.first = item;
  return span;
}

// "0-1,023" would be the NICs 0, 1 and 23. Numbers that are all padded with zeros are fine.
void refuse_thousands(const std::string& flag, std::string_view text) {
  constexpr const char* kDigits = "0123456789";
  for (size_t comma = text.find(",0", 1); comma != std::string_view::npos; comma = text.find(",0", comma + 1)) {
    const size_t start = text.find_last_not_of(kDigits, comma - 1) + 1;
    const size_t end = std::min(text.find_first_not_of(kDigits, comma + 1), text.size());
    if (end - comma == 4 && (comma - start == 1 || comma - start == 2)) {
      bad_usage(flag + ": " + cited(text.substr(start, end - start)) +
                " may be one number or two: leave out the comma or the zeros");
    }
  }
}

// Without the words that the command's own output puts before numbers.
std::vector<std::string> numbered_items(std::string_view text) {
  return split_list(
      absl::StrReplaceAll(absl::AsciiStrToLower(std::string(text)), {{"nic", ""}, {"switch", ""}, {" - ", "-"}}));
}

uint32_t item_number(const std::string& flag, const std::string& text, uint32_t least, uint32_t most) {
  return static_cast<uint32_t>(parse_count(flag, visible(text), least, most));
}

Failures::Port failed_port(const std::string& item, uint32_t nics) {
  if (item.size() < 2 || (item.back() != 'm' && item.back() != 's')) {
    bad_usage("--fail-port: " + cited(item) + " is not a NIC's index and then M or S, such as 7M");
  }
  const std::string index = item.substr(0, item.size() - (item[item.size() - 2] == ':' ? 2 : 1));
  return {item_number("--fail-port", index, 0, nics - 1), item.back() == 'm' ? kPortM : kPortS};
}

Failures::Cable failed_cable(const std::string& item, const Wiring& wiring) {
  const std::string flag = "--fail-link";
  const Span span = split_span(item);
  if (!span.second) bad_usage(flag + ": " + cited(item) + " is not two switches, such as 1-2");
  Failures::Cable cable{item_number(flag, span.first, 1, 2 * wiring.group()),
                        item_number(flag, *span.second, 1, 2 * wiring.group())};
  if (cable.odd % 2 == cable.even % 2) bad_usage(flag + ": " + cited(item) + " is not an odd switch and an even one");
  if (cable.odd % 2 == 0) std::swap(cable.odd, cable.even);
  if (span.third) cable.number = item_number(flag + "'s cable", *span.third, 1, wiring.parallel) - 1;
  return cable;
}

}  // namespace

std::vector<std::string> split_list(std::string_view text) {
  return absl::StrSplit(std::string(text), absl::ByAnyChar(",; \t\r\n"), absl::SkipEmpty());
}

NicSet parse_nic_set(const std::string& flag, std::string_view text, uint32_t nics) {
  refuse_thousands(flag, text);
  std::vector<bool> chosen(nics);
  for (const std::string& item : numbered_items(text)) {
    const Span span = split_span(item);
    if (span.third && !span.second) bad_usage(flag + ": " + cited(item) + " has a step but no range, as in 0-63:8");
    const uint32_t first = item_number(flag, span.first, 0, nics - 1);
    const uint32_t last = span.second ? item_number(flag, *span.second, first, nics - 1) : first;
    const uint32_t step = span.third ? item_number(flag + "'s step", *span.third, 1, nics) : 1;
    for (uint32_t nic = first; nic <= last; nic += step) chosen[nic] = true;
  }
  NicSet set;
  for (uint32_t nic = 0; nic < nics; ++nic) {
    if (chosen[nic]) set.push_back(nic);
  }
  if (set.empty()) bad_usage(flag + " names no NIC: write indexes and ranges, such as 0-63,128");
  return set;
}

Failures parse_failures(std::string_view ports, std::string_view links, std::string_view switches,
                        const Wiring& wiring) {
  Failures failures;
  for (const std::string& item : numbered_items(ports)) failures.ports.push_back(failed_port(item, wiring.shape.nics));
  for (const std::string& item : numbered_items(links)) failures.cables.push_back(failed_cable(item, wiring));
  for (const std::string& item : numbered_items(switches)) {
    failures.switches.push_back(item_number("--fail-switch", item, 1, 2 * wiring.group()));
  }
  return failures;
}

}  // namespace zcube::command::topo
