// The two ends of a journal's life, as others see them: whether the rank has begun it, and its seal.
#pragma once

#include <string>

namespace mpirr::format {

// False while there is no file, or the rank is still creating it.
bool journal_has_begun(const std::string& path);

// Trims the journal of a rank that has ended and stores its length and checksum, after which a cut or altered file
// is told from that of a killed rank. Takes constant time. Returns false if there is no journal at `path`, which
// means that no process initialised MPI. Throws mpirr::Error.
bool seal_journal(const std::string& path);

}  // namespace mpirr::format
