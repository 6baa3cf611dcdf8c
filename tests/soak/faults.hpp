#pragma once

#include "cluster.hpp"
#include "worker.hpp"

namespace zcube::soak {

// A seeded series of faults. The kinds are dealt like cards, so that a short run has them all.
class Faults {
 public:
  explicit Faults(uint64_t seed);

  // Breaks the network for a moment, mostly with a worker stopped or killed meanwhile, and repairs both.
  void strike(Cluster& cluster);
  bool dealt_every_kind() const;
  const std::map<std::string, int>& counts() const { return counts_; }

 private:
  struct Commands {
    std::string apply, repair;
  };

  std::string deal(std::vector<std::string>& left, const std::vector<std::string>& kinds);
  Commands network_fault(const std::string& kind);

  Dice dice_;
  std::vector<std::string> network_left_, process_left_;
  std::map<std::string, int> counts_;
};

}  // namespace zcube::soak
