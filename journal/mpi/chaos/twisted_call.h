// A recorded call under chaos (format/chaos.h). The library still does all the work, and each twist leaves it a course
// that it might have taken by itself. What the program then gets is recorded as ever.
//
// The state is not locked for any of this.
#pragma once

#include "journal/chaos/twists.h"
#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

using format::Twist;

// One call's turn at its site. A poll keeps the turn until it succeeds.
struct SiteTurn {
  [[nodiscard]] std::optional<Twist> draw(Twist::Kind kind) const { return chaos::orders->draw(kind, site, number); }

  format::TwistSite site;
  uint64_t number;
};

// `ask` makes the library's call as it is without chaos.
Word twist_call(Operation& op, Word (*ask)(Operation&));

// A barrier before a collective, if that is due. A rank whose journal has ended must still take part.
void meet_if_due(const Description& description, const Invocation& invocation);

}  // namespace mpirr::journal::mpi
