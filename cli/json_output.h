// What --json prints.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "symbols/source_lines.h"

namespace mpirr::cli {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, as paths and arguments may hold, become U+FFFD.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline void print_json(const Json& json) { fmt::print("{}\n", json_text(json, 2)); }

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

inline Json location_json(const symbols::SourceLocation* location) {
  if (location == nullptr) return nullptr;
  return {{"file", text_or_null(location->file)},
          {"line", location->file.empty() ? Json() : Json(location->line)},
          {"function", text_or_null(location->function)},
          {"module", text_or_null(location->module)},
          {"address", location->address}};
}

inline Json callers_json(const symbols::SourceLocation* location) {
  Json callers = Json::array();
  while (location != nullptr && (location = location->caller) != nullptr) callers.push_back(location_json(location));
  return callers;
}

}  // namespace mpirr::cli
