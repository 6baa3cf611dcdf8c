// Signals only ask the command to stop, so that it can still report.
#pragma once

#include "base/error.hpp"

namespace zcube::command {

// Catches the signals that would end the process, except those of a crash. An ignored one stays ignored, as nohup
// needs, unless it is SIGINT, SIGTERM, SIGQUIT or SIGPIPE.
void catch_stop_signals();

bool interrupted();
// ZCUBE_ERR_CANCELLED, with the first signal's name.
detail::Error interruption();
// Anything that may take long calls this now and then.
inline void throw_if_interrupted() {
  if (interrupted()) throw interruption();
}

}  // namespace zcube::command
