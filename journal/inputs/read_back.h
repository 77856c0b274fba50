// The reads that go through the journal. One without data keeps only a digest of what a rank reads from a file that is
// being written, such as its own scratch file, since a rerun writes that again.
//
// Neither function throws or changes errno.
#pragma once

#include <sys/types.h>

#include <optional>

#include "journal/core/input.h"

namespace mpirr::journal {

// `got` bytes have been read into `data`, or -1 with errno set. Returns `got`.
ssize_t record_read(const InputRequest& request, int descriptor, const void* data, ssize_t got);

// The answer has the bytes, whether the journal does or not. `offset` is -1 for the descriptor's position.
std::optional<InputAnswer> serve_read(InputRequest request, int descriptor, off_t offset);

}  // namespace mpirr::journal
