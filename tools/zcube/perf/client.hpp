// The active end of a perf run.
#pragma once

#include <string>

#include "perf/endpoint.hpp"
#include "perf/meter.hpp"
#include "perf/report.hpp"

namespace zcube::command {

// Throws if the run cannot start. What goes wrong later is the report's outcome.
PerfReport measure(Engine& engine, const std::string& address, const Job& job, const Ticker& ticker);

}  // namespace zcube::command
