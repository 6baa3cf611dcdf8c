// Keeps an object that ignores buffer exports from moving its memory. Native, so that neither another thread nor a
// signal handler can come between counting the holders and changing the object.
#pragma once

#include <map>

#include "errors.hpp"

namespace zcube::python {

class Freeze {
 public:
  // Clears the byte at `flag`, by which `owner` knows that it may reallocate, and shadows its `methods`. The last
  // Freeze of an owner undoes both.
  Freeze(nb::object owner, uint64_t flag, nb::dict methods)
      : owner_(std::move(owner)), flag_(reinterpret_cast<unsigned char*>(flag)), methods_(std::move(methods)) {
    ++frozen().try_emplace(flag_, State{.original = *flag_}).first->second.holders;
    *flag_ = 0;
    try {
      for (const auto& [name, method] : methods_) nb::setattr(owner_, name, method);
    } catch (...) {
      release();
      throw;
    }
  }
  Freeze(const Freeze&) = delete;
  Freeze& operator=(const Freeze&) = delete;
  ~Freeze() { release(); }

 private:
  struct State {
    unsigned char original;
    size_t holders = 0;
  };

  // Guarded by the GIL.
  static std::map<unsigned char*, State>& frozen() {
    static std::map<unsigned char*, State> states;
    return states;
  }

  void release() noexcept {
    const auto state = frozen().find(flag_);
    if (--state->second.holders != 0) return;
    *flag_ = state->second.original;
    frozen().erase(state);
    const nb::error_scope pending;
    for (const auto& [name, method] : methods_) {
      if (PyObject_SetAttr(owner_.ptr(), name.ptr(), nullptr) != 0) PyErr_Clear();
    }
  }

  nb::object owner_;
  unsigned char* flag_;
  nb::dict methods_;
};

}  // namespace zcube::python
