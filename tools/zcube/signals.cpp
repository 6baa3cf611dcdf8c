#include "signals.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "quantities.hpp"

namespace zcube::command {
namespace {

struct StopSignal {
  int number;
  const char* name;
  bool even_if_ignored = false;  // a script's background jobs start with the terminal's signals ignored
};

constexpr std::array<StopSignal, 14> kStopSignals = {{{SIGINT, "SIGINT", true},
                                                      {SIGTERM, "SIGTERM", true},
                                                      {SIGQUIT, "SIGQUIT", true},
                                                      {SIGPIPE, "SIGPIPE: its output is a pipe with no reader", true},
                                                      {SIGHUP, "SIGHUP"},
                                                      {SIGUSR1, "SIGUSR1"},
                                                      {SIGUSR2, "SIGUSR2"},
                                                      {SIGALRM, "SIGALRM"},
                                                      {SIGVTALRM, "SIGVTALRM"},
                                                      {SIGPROF, "SIGPROF"},
                                                      {SIGIO, "SIGIO"},
                                                      {SIGPWR, "SIGPWR"},
                                                      {SIGXCPU, "SIGXCPU: the limit on CPU time (ulimit -t)"},
                                                      {SIGXFSZ, "SIGXFSZ: the limit on a file's size (ulimit -f)"}}};

std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_signal_at{Clock::time_point::max()};

void on_signal(int number) {
  if (int none = 0; first_signal.compare_exchange_strong(none, number)) first_signal_at = Clock::now();
  // `timeout` sends its signal twice, so only a later one means that the user will not wait.
  const bool insists = Clock::now() - std::chrono::seconds(1) > first_signal_at.load();
  if (insists && (number == SIGINT || number == SIGTERM || number == SIGQUIT)) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

void catch_signal(int number, bool even_if_ignored) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  if (action.sa_handler != SIG_DFL && !even_if_ignored) return;
  action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

}  // namespace

void catch_stop_signals() {
  for (const StopSignal& signal : kStopSignals) catch_signal(signal.number, signal.even_if_ignored);
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) catch_signal(number, false);
}

bool interrupted() { return first_signal != 0; }

detail::Error interruption() {
  const int number = first_signal;
  const auto* known = std::ranges::find(kStopSignals, number, &StopSignal::number);
  return {ZCUBE_ERR_CANCELLED,
          "interrupted by " + (known != kStopSignals.end() ? known->name : "signal " + std::to_string(number))};
}

}  // namespace zcube::command
