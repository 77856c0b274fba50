// Capturing a program's standard output without changing how the program buffers it.
#pragma once

#include "base/fd.h"

namespace mpirr {

// A pipe, or a pseudo-terminal that passes bytes unchanged and is as large as our own terminal. The program gets
// `write_end`.
Channel make_output_channel(bool terminal);

}  // namespace mpirr
