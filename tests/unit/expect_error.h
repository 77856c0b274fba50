// Asserting on the text of an Error, which is what the user reads.
#pragma once

#include <gmock/gmock.h>

#include "base/error.h"

namespace mpirr {

inline auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

}  // namespace mpirr
