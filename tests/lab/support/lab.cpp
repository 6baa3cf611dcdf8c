#include "lab.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

namespace zcube::lab {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw std::runtime_error("this program runs only inside tools/lab or tools/netlab");
  return value;
}

}  // namespace

const Lab& this_lab() {
  static const char* const wire = std::getenv("ZCUBE_TEST_WIRE");
  static const Lab lab{.verbs = variable("ZCUBE_LAB") == "verbs",
                       .dpdk = wire != nullptr && std::string_view(wire) == "dpdk",
                       .ipv6 = variable("ZCUBE_LAB_IPV6") == "1",
                       .nics = std::stoi(variable("ZCUBE_LAB_NICS")),
                       .per_switch = std::stoi(variable("ZCUBE_LAB_PER_SWITCH"))};
  return lab;
}

std::string labctl(const std::string& words) {
  std::vector<std::string> arguments{"labctl"};
  std::istringstream stream(words);
  for (std::string word; stream >> word;) arguments.push_back(word);
  Process process(std::move(arguments));
  std::string output;
  while (const auto line = process.read_line()) output += *line + '\n';
  if (!process.wait()) throw std::runtime_error("labctl " + words + " failed");
  return output;
}

void shape(int nic, const std::string& rails, int mbit) {
  labctl("shape " + std::to_string(nic) + ' ' + rails + ' ' + std::to_string(mbit) + "mbit");
}

std::string port_address(int nic, char rail, int ip_version) {
  std::string address = labctl("address " + std::to_string(nic) + ' ' + rail + ' ' + std::to_string(ip_version));
  address.pop_back();
  return address;
}

Traffic Traffic::now() {
  Traffic traffic;
  std::istringstream table(labctl("counters"));
  int near = 0;
  std::string interface;
  for (uint64_t received = 0, sent = 0; table >> near >> interface >> received >> sent;) {
    if (!interface.starts_with("to")) {
      traffic.from_hosts += received;
      continue;
    }
    traffic.from_switches += received;
    if (near % 2 == 1) traffic.cables[std::to_string(near) + '-' + interface.substr(2)] = received + sent;
  }
  return traffic;
}

Traffic Traffic::since(const Traffic& earlier) const {
  Traffic change{from_hosts - earlier.from_hosts, from_switches - earlier.from_switches, cables};
  for (auto& [name, bytes] : change.cables) bytes -= earlier.cables.at(name);
  return change;
}

bool eventually(const std::function<bool()>& condition, Duration limit) {
  const auto deadline = Clock::now() + limit;
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(Duration(20));
  }
  return true;
}

Process::Process(std::vector<std::string> arguments) {
  std::vector<char*> argv(arguments.size() + 1, nullptr);
  std::ranges::transform(arguments, argv.begin(), [](std::string& argument) { return argument.data(); });
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe2");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  const int error = posix_spawnp(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  output_ = ends[0];
  if (error != 0) {
    close(output_);
    throw std::system_error(error, std::generic_category(), "cannot run " + arguments[0]);
  }
}

Process::~Process() {
  signal(SIGKILL);
  wait();
  close(output_);
}

std::optional<std::string> Process::read_line(Duration limit) {
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    pollfd readable{.fd = output_, .events = POLLIN, .revents = 0};
    const int ready = poll(&readable, 1, static_cast<int>(limit.count()));
    if (ready < 0 && errno == EINTR) continue;
    char buffer[4096];
    const ssize_t count = ready > 0 ? read(output_, buffer, sizeof buffer) : 0;
    if (count <= 0) return std::nullopt;
    unread_.append(buffer, count);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

void Process::signal(int number) const {
  if (pid_ > 0) kill(pid_, number);
}

bool Process::running() const {
  siginfo_t info{};
  return pid_ > 0 && waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}

bool Process::wait() {
  if (pid_ <= 0) return false;
  int status = -1;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return status == 0;
}

}  // namespace zcube::lab
