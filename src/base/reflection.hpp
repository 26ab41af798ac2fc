// Lets a conf list its fields, and an enum its names, once. The Python classes and the kernel
// cache's keys are both derived from those lists.
#pragma once

#include <string_view>
#include <tuple>

#define PYONEDNN_FIELDS(...)                            \
  auto fields() { return std::tie(__VA_ARGS__); }       \
  auto fields() const { return std::tie(__VA_ARGS__); } \
  static constexpr std::string_view field_names = #__VA_ARGS__

#define PYONEDNN_ENUM(Name, ...)                   \
  enum class Name : unsigned char { __VA_ARGS__ }; \
  constexpr std::string_view names_of(Name) { return #__VA_ARGS__; }

namespace pyonednn {

template <class T>
concept Record = requires(const T& record) { record.fields(); };

template <class T>
concept NamedEnum = requires(T value) { names_of(value); };

// The entry at `index` of a list such as "a, b, c"; empty past its end.
constexpr std::string_view name_at(std::string_view names, size_t index) {
  for (; index > 0; --index) {
    const size_t comma = names.find(',');
    if (comma == std::string_view::npos) return {};
    names.remove_prefix(comma + 1);
    while (names.starts_with(' ')) names.remove_prefix(1);
  }
  return names.substr(0, names.find(','));
}

}  // namespace pyonednn
