// A place in a program, as --json gives it.
#pragma once

#include "cli/json_output.h"
#include "symbols/source_lines.h"

namespace mpirr::cli {

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

inline Json location_json(const symbols::SourceLocation* location) {
  if (location == nullptr) return nullptr;
  return {{"file", text_or_null(location->file)},
          {"line", location->file.empty() ? Json() : Json(location->line)},
          {"function", text_or_null(location->function)},
          {"module", text_or_null(location->module)},
          {"address", location->address}};
}

}  // namespace mpirr::cli
