// Writes the calling thread's stack to the rank's `stacks` file, from a signal handler.
#pragma once

#include <csignal>
#include <string_view>

namespace mpirr::journal::stacks {

// Call it once, before any handler can run. False if the path is too long.
bool prepare_capture(std::string_view rank_directory);

// `signal` is 0 if the supervisor asked, and `context` is the handler's third argument, or null outside one.
// Async-signal-safe. It changes neither errno nor the signal mask, and survives a corrupt stack.
void save_stack(int signal, const ucontext_t* context);

}  // namespace mpirr::journal::stacks
