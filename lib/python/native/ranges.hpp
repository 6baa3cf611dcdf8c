// Mooncake's view of registered memory: ranges that never overlap, each named by its first address. A batch is one
// stretch without the GIL, so no signal handler or finalizer runs while the table and the library disagree.
#pragma once

#include <map>
#include <vector>

#include "engine.hpp"

namespace zcube::python {

class Ranges {
 public:
  // Beside the library's statuses, which are below 0.
  static constexpr int kOverlap = 1;
  static constexpr int kUnknown = 2;

  explicit Ranges(Engine& engine) : engine_(engine), engine_object_(nb::find(engine)) {}

  // Both return the failures, as (status, message). `add` registers all or none, and none if a signal handler raises.
  nb::list add(nb::handle addresses, nb::handle lengths);
  nb::list remove(nb::handle addresses);

 private:
  struct Range {
    uint64_t length;
    zcube_region handle = 0;
  };
  struct Failure {
    int status;
    std::string message;
  };
  using Failures = std::vector<Failure>;

  template <class Change>
  void locked(const Change& change);
  static nb::list to_rows(const Failures& failures);

  // These need `mutex_`.
  std::optional<Failure> add_one(zcube_engine* engine, uint64_t address, uint64_t length);
  int remove_one(zcube_engine* engine, uint64_t address) noexcept;

  Engine& engine_;
  nb::object engine_object_;  // keeps `engine_` alive
  std::mutex mutex_;          // never held with the GIL
  std::map<uint64_t, Range> ranges_;
};

}  // namespace zcube::python
