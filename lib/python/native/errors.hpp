// Statuses into Python exceptions.
#pragma once

#include <nanobind/nanobind.h>
#include <zcube/zcube.h>

namespace zcube::python {

namespace nb = nanobind;

// Call once, at import: an exiting interpreter cannot import the class any more, but still runs finalizers.
void find_error_class();

// The calling thread's last message from the library.
nb::str last_error();

[[noreturn]] void raise_error(zcube_status status, nb::handle message);

inline void check(zcube_status status) {
  if (status != ZCUBE_OK) raise_error(status, last_error());
}

}  // namespace zcube::python
