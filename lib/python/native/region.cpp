#include "region.hpp"

namespace zcube::python {

Region::Region(Engine& engine, uint64_t address, uint64_t length, uint32_t rights, nb::object owner)
    : Region(engine, std::make_shared<Registration>(address, length, rights, std::move(owner))) {}

Region::Region(Engine& engine, std::shared_ptr<Registration> registration)
    : engine_(engine), engine_object_(nb::find(engine)), registration_(std::move(registration)) {}

nb::list Region::all_of(Engine& engine) {
  // A copy, since making an object may run a finalizer that closes a region.
  const Registrations registrations = engine.registrations();
  nb::list regions;
  for (const auto& registration : registrations) {
    if (registration->opened) regions.append(Region(engine, registration));
  }
  return regions;
}

void Region::open() {
  const std::shared_ptr<zcube_engine> engine = engine_.share();
  Registration& self = *registration_;
  engine_.registrations().insert(registration_);
  check(without_gil([&] {
    return zcube_register(engine.get(), reinterpret_cast<void*>(self.address), self.length, self.rights, &self.handle);
  }));
  self.opened = true;
}

void Region::close() {
  Registration& self = *registration_;
  if (self.opened && engine_.is_open()) {
    const std::shared_ptr<zcube_engine> engine = engine_.share();
    const zcube_status status = without_gil([&] {
      const std::lock_guard lock(self.closing);
      const zcube_status outcome = self.handle == 0 ? ZCUBE_OK : zcube_deregister(engine.get(), self.handle);
      if (outcome == ZCUBE_OK) self.handle = 0;
      return outcome;
    });
    if (status == ZCUBE_ERR_CLOSED) {
      // Another thread is closing the engine, and the memory is quiet only when that has ended.
      engine_.close();
    } else {
      check(status);
    }
  }
  self.opened = false;
  engine_.registrations().erase(registration_);
  self.let_go();
}

}  // namespace zcube::python
