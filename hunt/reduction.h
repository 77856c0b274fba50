// Cuts a failing script down to the twists that the failure needs, by delta debugging.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "format/chaos.h"

namespace mpirr::hunt {

// Runs a script. If that fails as wanted, returns those of its twists that were made.
using Retrial = std::function<std::optional<std::vector<format::Twist>>(const std::vector<format::Twist>&)>;

// `script` has failed. No single twist of the result could be left out in two tries, unless `may_go_on` ended it
// sooner.
std::vector<format::Twist> reduce(std::vector<format::Twist> script, const Retrial& retry,
                                  const std::function<bool()>& may_go_on);

}  // namespace mpirr::hunt
