#include "topo/io.hpp"

#include <absl/strings/str_format.h>

#include "topo/files.hpp"
#include "topo/outputs.hpp"
#include "topo/text/escape.hpp"

namespace zcube::command::topo {

std::string read_input(const std::string& path) {
  const OpenFile opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"));
  FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) bad_usage(file_failure("read", path));
  std::string bytes;
  char block[64 << 10];
  while (const size_t count = std::fread(block, 1, sizeof block, file)) {
    bytes.append(block, count);
    if (bytes.size() > kLargestTable) {
      bad_usage(absl::StrFormat("\"%s\" is larger than the limit of %d MiB", visible(path), kLargestTable >> 20));
    }
  }
  if (std::ferror(file) != 0) bad_usage(file_failure("read", path));
  return bytes;
}

// In ASCII, so that no control character reaches a terminal.
std::string json_text(const Json& value) { return value.dump(-1, ' ', true, Json::error_handler_t::replace); }

void print_document(const Json& document) { std::puts(json_text(document).c_str()); }

Json shape_json(uint32_t nics, uint32_t nics_per_switch) {
  return {{"nics", nics}, {"nics_per_switch", nics_per_switch}};
}

void deliver(const Flags& flags, const std::string& content, const char* field, Json report,
             const std::string& summary) {
  const std::string path = flags.output.value_or("-");
  std::vector<Output> outputs;
  if (flags.output || !flags.json) outputs.push_back({path, [&](FILE* file) { std::fputs(content.c_str(), file); }});
  write_outputs(outputs, [&] {
    if (flags.json) {
      report[flags.output ? "output" : field] = flags.output.value_or(content);
      print_document(report);
    } else if (!summary.empty() && !is_standard_output(path)) {
      absl::PrintF("%s: %s\n", visible(path), summary);
    }
  });
}

void warn_of_unread(const std::string& path, const Unread& unread) {
  for (const std::string& row : unread.skipped_rows) absl::FPrintF(stderr, "zcube: %s is skipped\n", row);
  for (const std::string& column : unread.ignored_columns) {
    absl::FPrintF(stderr, "zcube: %s: ignoring the column %s\n", visible(path), cited(column));
  }
}

}  // namespace zcube::command::topo
