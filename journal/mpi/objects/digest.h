// The digest of the data that a call sends, by which a replay knows that the rank has computed the same.
#pragma once

#include <optional>
#include <span>

#include "journal/mpi/objects/regions.h"

namespace mpirr::journal::mpi {

// Leaves out padding. Null if the memory cannot be read, or if the digest would take much memory to work out.
// On the way it can add the format::NonFinite bits of data that is all floats or all doubles.
std::optional<uint64_t> digest_of(std::span<const Region> regions, uint64_t* non_finite = nullptr);

// Whether any holds a long double, six of whose sixteen bytes are whatever the memory held before.
bool has_padding(std::span<const Region> regions);

}  // namespace mpirr::journal::mpi
