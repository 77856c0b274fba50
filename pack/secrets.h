// Telling the environment variables that may be credentials. It is a guess, which docs/sharing.md spells out.
#pragma once

#include <string_view>

namespace mpirr::pack {

// `entry` is "NAME=value".
bool looks_secret(std::string_view entry);

}  // namespace mpirr::pack
