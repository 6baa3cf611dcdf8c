// A new peer's first write, by the target's own address, under each single fault.
#include "cases.hpp"
#include "setup.hpp"

namespace bench {
namespace {

std::vector<std::string> single_faults() {
  std::vector<std::string> faults;
  for (const int nic : {kNear, kFar}) {
    for (const char* rail : {" m", " s"}) {
      const std::string port = std::to_string(nic) + rail;
      faults.insert(faults.end(), {"port " + port + " down", "carrier " + port + " down", "drop " + port + " both"});
    }
  }
  const int switches = 2 * lab::this_lab().nics / lab::this_lab().per_switch;
  for (int one = 1; one <= switches; ++one) {
    faults.push_back("switch " + std::to_string(one) + " down");
    for (int other = one + 1; other <= switches; other += 2) {
      faults.push_back("link " + std::to_string(one) + ' ' + std::to_string(other) + " down");
    }
  }
  return faults;
}

// From zcube_connect to the write's end, or why it failed.
std::string time_first_write(const std::string& fault, bool before_opening, uint32_t timeout_ms) try {
  lab::labctl("reset");
  if (before_opening) lab::labctl(fault);
  lab::Node sender(kNear, kQuiet, kPage), target(kFar, kQuiet, kPage);
  if (!before_opening) lab::labctl(fault);
  const Clock::time_point start = Clock::now();
  const lab::Link link(sender, target, target.own_address());
  const zcube_status status = result_of(link.write(kPage, {.timeout_ms = timeout_ms})).status;
  if (status != ZCUBE_OK) return zcube_status_name(status);
  return std::to_string(std::chrono::ceil<lab::Duration>(Clock::now() - start).count()) + " ms";
} catch (const std::exception& error) {
  return error.what();
}

}  // namespace

void first_write(size_t timeout_ms) {
  constexpr const char* kRow = "  %-18s %-26s %s\n";
  std::printf(kRow, "fault", "after the engines opened", "before");
  for (const std::string& fault : single_faults()) {
    const std::string after = time_first_write(fault, false, timeout_ms);
    std::printf(kRow, fault.c_str(), after.c_str(), time_first_write(fault, true, timeout_ms).c_str());
  }
}

}  // namespace bench
