// The byte encoding of everything that peers exchange: little-endian integers, and a 32-bit count before each string
// and vector. A struct lists its members in `fields`, which serves both directions.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace zcube::detail {

static_assert(std::endian::native == std::endian::little);

class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  template <class... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      out_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      T::fields(value, *this);
    }
  }
  void put(std::string_view text) {
    put(static_cast<uint32_t>(text.size()));
    out_.append(text);
  }
  void put(const std::string& text) { put(std::string_view(text)); }
  template <class T, size_t N>
  void put(const std::array<T, N>& items) {
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class... Kinds>
  void put(const std::variant<Kinds...>& value) {
    put(static_cast<uint8_t>(value.index()));
    std::visit([this](const auto& chosen) { this->put(chosen); }, value);
  }

  std::string& out_;
};

// Safe on any bytes. A decoded string_view points into the input.
class Decoder {
 public:
  explicit Decoder(std::string_view in) : in_(in) {}

  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  bool ok() const { return ok_; }
  bool at_end() const { return in_.empty(); }

 private:
  std::string_view take(size_t size) {
    ok_ = ok_ && size <= in_.size();
    if (!ok_) return {};
    const std::string_view taken = in_.substr(0, size);
    in_.remove_prefix(size);
    return taken;
  }
  template <class T>
  T read() {
    T value{};
    const std::string_view bytes = take(sizeof value);
    if (ok_) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }
  template <class T>
  void get(T& value) {
    if constexpr (std::is_integral_v<T>) {
      value = read<T>();
    } else {
      T::fields(value, *this);
    }
  }
  void get(bool& value) { value = read<uint8_t>() != 0; }
  void get(std::string_view& text) { text = take(read<uint32_t>()); }
  void get(std::string& text) { text = take(read<uint32_t>()); }
  template <class T, size_t N>
  void get(std::array<T, N>& items) {
    for (T& item : items) get(item);
  }
  template <class T>
  void get(std::vector<T>& items) {
    for (auto count = read<uint32_t>(); ok_ && count > 0; --count) get(items.emplace_back());
  }
  template <class... Kinds>
  void get(std::variant<Kinds...>& value) {
    const auto wanted = read<uint8_t>();
    ok_ = ok_ && wanted < sizeof...(Kinds);
    size_t index = 0;
    ((index++ == wanted ? get(value.template emplace<Kinds>()) : void()), ...);
  }

  std::string_view in_;
  bool ok_ = true;
};

template <class T>
std::string encode(const T& value) {
  std::string bytes;
  Encoder encoder(bytes);
  encoder(value);
  return bytes;
}

template <class T>
std::optional<T> decode(std::string_view bytes) {
  std::optional<T> value(std::in_place);
  Decoder decoder(bytes);
  decoder(*value);
  if (!decoder.ok() || !decoder.at_end()) value.reset();
  return value;
}

// For a header, or a value that is padded.
template <class T>
std::optional<T> decode_prefix(std::string_view bytes) {
  std::optional<T> value(std::in_place);
  Decoder decoder(bytes);
  decoder(*value);
  if (!decoder.ok()) value.reset();
  return value;
}

}  // namespace zcube::detail
