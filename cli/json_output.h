// What --json prints.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace mpirr::cli {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, as paths and arguments may hold, become U+FFFD.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline void print_json(const Json& json) { fmt::print("{}\n", json_text(json, 2)); }

}  // namespace mpirr::cli
