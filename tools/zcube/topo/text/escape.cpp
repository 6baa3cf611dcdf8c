#include "topo/text/escape.hpp"

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <bit>

namespace zcube::command::topo {
namespace {

bool is_harmless(char32_t c) {
  const auto within = [c](char32_t first, char32_t last) { return first <= c && c <= last; };
  return !(c < 0x20 || within(0x7f, 0xa0) || c == 0xad || c == 0x61c || within(0x2000, 0x200f) ||
           within(0x2028, 0x202f) || within(0x205f, 0x206f) || within(0xe0000, 0xe007f) || within(0xd800, 0xdfff) ||
           c == 0xfeff || within(0xfffe, 0xffff) || c > 0x10ffff);
}

// The length of the character that starts `text`, or 0 if it must be escaped.
size_t harmless_length(std::string_view text) {
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return is_harmless(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  return code >= kLeastOfLength[length] && is_harmless(code) ? length : 0;
}

}  // namespace

std::string visible(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = harmless_length(text);
    shown += length != 0 ? std::string(text.substr(0, length))
                         : absl::StrFormat("\\x%02x", static_cast<unsigned char>(text[0]));
    text.remove_prefix(length != 0 ? length : 1);
  }
  return shown;
}

std::string csv_cell(std::string_view text) {
  std::string cell;
  // A spreadsheet that splits at semicolons starts a cell after each, whatever the quotes.
  bool starts_cell = true;
  for (const char c : visible(text)) {
    if (starts_cell && std::string_view("=+-@").find(c) != std::string_view::npos) cell += '\'';
    cell += c;
    starts_cell = c == ';' || (starts_cell && (c == ' ' || c == '"'));
  }
  if (cell.find_first_of(",;\"") == std::string::npos) return cell;
  return '"' + absl::StrReplaceAll(cell, {{"\"", "\"\""}}) + '"';
}

std::string xml_text(std::string_view text) {
  return absl::StrReplaceAll(visible(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&apos;"}});
}

std::string cited(std::string_view text) {
  constexpr size_t kLongest = 80;
  return '"' + visible(text.substr(0, kLongest)) + (text.size() > kLongest ? "...\"" : "\"");
}

}  // namespace zcube::command::topo
