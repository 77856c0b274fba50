// The cycle counter as an input. These do what the instructions do, and change no other register and no flag.
// A stub calls them from below the red zone, with the address after its site in rax, for backtraces.
#pragma once

extern "C" [[gnu::visibility("hidden")]] void mpirr_rdtsc();
extern "C" [[gnu::visibility("hidden")]] void mpirr_rdtscp();

namespace mpirr::journal::cycles {

// Whether this processor has the means.
bool can_keep_registers();

// Libraries' constructors run before ours. Their readings become the journal's first inputs, as soon as there is one.
void journal_early_readings();

}  // namespace mpirr::journal::cycles
