#include "topo/text/header.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <set>

#include "topo/text/lines.hpp"

namespace zcube::command::topo {
namespace {

constexpr size_t kMostLinesAboveHeader = 100;
constexpr size_t kLongestHeader = 64 << 10;

size_t known_columns(const TableHeader& header) {
  return header.columns.size() - std::ranges::count(header.columns, kUnknownColumn);
}

// Blanks also part "size (MiB)", and a comment's # from its text.
void rejoin_words(std::vector<std::string>& words) {
  std::vector<std::string> cells;
  for (std::string& word : words) {
    if (!cells.empty() && (word.starts_with('(') || word.starts_with('[') || cells.back() == "#")) {
      cells.back() += ' ' + word;
    } else {
      cells.push_back(std::move(word));
    }
  }
  words = std::move(cells);
}

std::vector<size_t> columns_of(const std::vector<std::string>& cells, const TableFormat& format) {
  std::vector<Meaning> meanings;
  std::vector<size_t> best(format.columns, SIZE_MAX), columns;
  for (const std::string& cell : cells) {
    const Meaning& meaning = meanings.emplace_back(format.meaning(cell));
    if (meaning.column != kUnknownColumn) best[meaning.column] = std::min(best[meaning.column], meaning.rank);
  }
  columns.reserve(meanings.size());
  for (const auto& [column, rank] : meanings) {
    columns.push_back(column != kUnknownColumn && rank == best[column] ? column : kUnknownColumn);
  }
  return columns;
}

// A title such as "Flows from A to B" has the right words too. What kubectl and sinfo print is in capitals.
bool words_are_header(std::string_view text, const TableHeader& header) {
  std::set<size_t> distinct(header.columns.begin(), header.columns.end());
  const bool all_known = distinct.erase(kUnknownColumn) == 0;
  if (all_known && !is_comment(text)) return true;
  if (distinct.size() != known_columns(header)) return false;
  if (all_known) return true;
  const bool capitals = std::ranges::none_of(first_line(text), absl::ascii_islower);
  if (!capitals && (distinct.size() < 2 || header.columns[0] == kUnknownColumn)) return false;
  do {
    drop_line(text);
  } while (!text.empty() && (is_filler(text) || is_comment(text)));
  return take_record(text, ' ').cells.size() >= header.cells.size();
}

std::optional<TableHeader> with_best_separator(std::string_view text, const TableFormat& format) {
  std::optional<TableHeader> best;
  for (const char separator : kSeparators) {
    std::optional<TableHeader> header = as_header(text, separator, format);
    if (header && (!best || known_columns(*header) > known_columns(*best))) best = std::move(header);
  }
  return best;
}

TableHeader assume_header(std::string_view text, const TableFormat& format) {
  while (!text.empty() && (is_filler(text) || is_comment(text))) drop_line(text);
  const std::string_view line = first_line(text).substr(0, first_line(text).find(" # "));
  // A comma comes late, as the others leave it free for use in numbers.
  const std::string_view order = ";\t|, ";
  const auto found = std::ranges::find_if(order, [&](char c) { return line.find(c) != std::string_view::npos; });
  TableHeader header{.separator = found == order.end() ? ',' : *found};
  for (size_t column = 0; column < format.unnamed_columns; ++column) header.columns.push_back(column);
  return header;
}

// Only a header of one column can be a title, and then a subtitle may follow.
bool ends_search(std::string_view text, const TableHeader& best, const TableFormat& format) {
  return known_columns(best) > 1 || looks_like_row(text, best, format) ||
         (absl::ascii_islower(text[0]) && first_line(text).find_first_of(kSeparators) == std::string_view::npos);
}

}  // namespace

std::string bare_name(std::string cell) {
  std::erase_if(cell, [](char c) { return !absl::ascii_isalnum(c); });
  return absl::AsciiStrToLower(cell);
}

std::optional<TableHeader> as_header(std::string_view text, char separator, const TableFormat& format) {
  text = text.substr(0, kLongestHeader);
  std::string_view rest = text;
  Record record = take_record(rest, separator);
  if (separator == ' ') rejoin_words(record.cells);
  TableHeader header{.separator = separator, .cells = std::move(record.cells)};
  header.width = separator == ' ' ? header.cells.size() : record.width;
  header.columns = columns_of(header.cells, format);
  const auto has = [&](size_t column) { return std::ranges::count(header.columns, column) != 0; };
  if (std::ranges::none_of(format.enough, [&](auto& set) { return std::ranges::all_of(set, has); }) ||
      (separator == ' ' && !words_are_header(text, header))) {
    return std::nullopt;
  }
  return header;
}

// The line before the data that names the most columns, since a title can be one of the names. A comment counts only if
// no other line does.
TableHeader find_header(std::string_view whole, const TableFormat& format) {
  std::optional<TableHeader> best;
  bool best_is_comment = false, only_comments = true;
  std::string_view text = whole;
  for (size_t line = 1; line <= kMostLinesAboveHeader + 1 && !text.empty(); ++line, drop_line(text)) {
    if (is_filler(text)) continue;
    // A cell of only # heads a column of row numbers.
    const bool comment = is_comment(text) && text.find_first_of(",;\t|") != 1;
    only_comments = only_comments && comment;
    if (comment && !only_comments) continue;
    std::optional<TableHeader> header = with_best_separator(text, format);
    if (header &&
        (!best || known_columns(*header) > known_columns(*best) ||
         (best_is_comment && !comment && (known_columns(*best) == 1 || !looks_like_row(text, *best, format))))) {
      best = std::move(header);
      best->line = line;
      best->above = whole.substr(0, whole.size() - text.size());
      best_is_comment = comment;
    } else if (best && !comment &&
               (best_is_comment ? looks_like_row(text, *best, format) : ends_search(text, *best, format))) {
      break;
    }
  }
  if (best) return *best;
  TableHeader header = assume_header(whole, format);
  for (text = whole; !text.empty() && (is_filler(text) || is_comment(text));) drop_line(text);
  header.above = whole.substr(0, whole.size() - text.size());
  return header;
}

}  // namespace zcube::command::topo
