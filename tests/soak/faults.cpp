#include "faults.hpp"

#include <csignal>
#include <thread>

namespace zcube::soak {
namespace {

const std::vector<std::string> kNetworkKinds{"port", "carrier", "switch", "link", "drop", "blackout", "delay"};
const std::vector<std::string> kProcessKinds{"stop sender", "stop target", "kill sender", "kill target",
                                             "network only"};

// Slow enough that a fault finds data under way. The guest is that slow by itself.
constexpr const char* kUsualRate = "50mbit";

}  // namespace

Faults::Faults(uint64_t seed) : dice_(seed) {
  if (!lab::this_lab().verbs) lab::labctl(std::string("shape 0,1,2,3 m,s ") + kUsualRate);
}

std::string Faults::deal(std::vector<std::string>& left, const std::vector<std::string>& kinds) {
  if (left.empty()) left = kinds;
  std::swap(left[dice_.between(0, static_cast<int>(left.size()) - 1)], left.back());
  std::string kind = std::move(left.back());
  left.pop_back();
  ++counts_[kind];
  return kind;
}

bool Faults::dealt_every_kind() const { return counts_.size() == kNetworkKinds.size() + kProcessKinds.size(); }

Faults::Commands Faults::network_fault(const std::string& kind) {
  const auto on = [](const std::string& subject, const char* broken, const char* healthy) {
    return Commands{subject + ' ' + broken, subject + ' ' + healthy};
  };
  const lab::Lab& lab = lab::this_lab();
  const std::string nic = std::to_string(dice_.between(0, kNicOf.back())), port = nic + (dice_.one_in(2) ? " m" : " s");
  const int groups = lab.nics / lab.per_switch;
  const std::string odd = std::to_string(2 * dice_.between(1, groups) - 1);
  const std::string even = std::to_string(2 * dice_.between(1, groups));
  if (kind == "switch") return on("switch " + (dice_.one_in(2) ? odd : even), "down", "up");
  if (kind == "link") return on("link " + odd + ' ' + even, "down", "up");
  if (kind == "drop") return on("drop " + port, std::array{"in", "out", "both"}[dice_.between(0, 2)], "off");
  if (kind == "blackout") return on("drop " + nic + " m,s", "both", "off");
  // Only the guest is sure to have netem. A trickle holds packets back too: they wait in the shaper's queue.
  if (kind == "delay") return lab.verbs ? on("hold " + port, "700", "off") : on("shape " + port, "100kbit", kUsualRate);
  return on(kind + ' ' + port, "down", "up");
}

void Faults::strike(Cluster& cluster) {
  const Commands network = network_fault(deal(network_left_, kNetworkKinds));
  const std::string kind = deal(process_left_, kProcessKinds);
  const int worker = kind.ends_with("sender") ? dice_.between(0, kSenders - 1) : dice_.between(kSenders, kWorkers - 1);
  const bool stop = kind.starts_with("stop"), kill = kind.starts_with("kill");
  const auto pause = [&](int least, int most) { std::this_thread::sleep_for(dice_.milliseconds(least, most)); };

  pause(200, 600);
  lab::labctl(network.apply);
  pause(0, 300);
  if (stop) cluster.signal(worker, SIGSTOP);
  if (kill) cluster.kill(worker);
  pause(200, 800);
  lab::labctl(network.repair);
  if (stop) cluster.signal(worker, SIGCONT);
  if (kill) cluster.start(worker);
}

}  // namespace zcube::soak
