// What every C function does at the edge: checks on pointers and sized structs, and exceptions into statuses.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace zcube::detail {

class Engine;

// Stores the thread's message and returns `status`.
zcube_status fail(zcube_status status, std::string_view message) noexcept;
zcube_status fail_with_current_exception() noexcept;

template <class Body>
zcube_status guarded(const Body& body) noexcept {
  prepare_to_throw();
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return ZCUBE_OK;
    } else {
      return body();
    }
  } catch (...) {
    return fail_with_current_exception();
  }
}

[[noreturn]] void reject(const std::string& message);

template <class T>
T& need(T* pointer, const char* name) {
  if (pointer == nullptr) reject(std::string("`") + name + "` is a null pointer");
  return *pointer;
}

// An array may be null only if it is empty.
inline void need_array(const void* pointer, size_t count, const char* name) {
  if (count != 0) need(static_cast<const char*>(pointer), name);
}

Engine& engine_of(zcube_engine* engine);

// Each struct's size in the release that brought it. Callers built then still pass that.
constexpr size_t first_size(const zcube_path&) { return 168; }
constexpr size_t first_size(const zcube_pages&) { return 48; }
constexpr size_t first_size(const zcube_blocks&) { return 104; }
constexpr size_t first_size(const zcube_request_options&) { return 24; }
constexpr size_t first_size(const zcube_options&) { return 48; }
constexpr size_t first_size(const zcube_result&) { return 40; }
constexpr size_t first_size(const zcube_event&) { return 80; }
constexpr size_t first_size(const zcube_counters&) { return 184; }

template <class T>
size_t checked_size(const T* sized, const char* name) {
  constexpr size_t kImplausible = 4096;
  size_t size = 0;
  std::memcpy(&size, &need(reinterpret_cast<const char*>(sized), name), sizeof size);
  if (size < first_size(T{}) || size > kImplausible) {
    reject(std::string("set `") + name + "->struct_size` to the struct's sizeof; it is " + std::to_string(size));
  }
  return size;
}

// Fields that an older caller lacks are zero. A newer caller may ask for nothing that this version does not know.
template <class T>
T read_sized(const T* sized, const char* name) {
  const size_t size = checked_size(sized, name), known = std::min(size, sizeof(T));
  const auto* bytes = reinterpret_cast<const char*>(sized);
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    reject(std::string("`") + name + "` has a struct_size and fields from a newer libzcube than " + zcube_version());
  }
  T value{};
  std::memcpy(&value, bytes, known);
  return value;
}

// Writes `size` bytes and no more. Fields that this version does not know become zero.
template <class T>
void write_sized(void* out, size_t size, T value) {
  value.struct_size = size;
  std::memset(out, 0, size);
  std::memcpy(out, &value, std::min(size, sizeof value));
}

}  // namespace zcube::detail
