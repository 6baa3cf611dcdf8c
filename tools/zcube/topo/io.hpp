// The files and streams of `zcube topo`.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "topo/flags.hpp"
#include "topo/text/table.hpp"

namespace zcube::command::topo {

using Json = nlohmann::ordered_json;

// "-" is standard input. Throws a usage error, also past kLargestTable.
std::string read_input(const std::string& path);

std::string json_text(const Json& value);
void print_document(const Json& document);
// Starts a report with the fields that all of them have.
Json shape_json(uint32_t nics, uint32_t nics_per_switch);
// To --output, or else to standard output, which with --json means into `report` as `field`. A `summary`
// is printed for a file.
void deliver(const Flags& flags, const std::string& content, const char* field, Json report,
             const std::string& summary = {});

void warn_of_unread(const std::string& path, const Unread& unread);

}  // namespace zcube::command::topo
