// Writes the calling thread's stack to the rank's `stacks` file, from a signal handler.
#pragma once

#include <csignal>
#include <cstdint>
#include <string_view>

namespace mpirr::journal::stacks {

// Call it once, before any handler can run. False if the path is too long.
bool prepare_capture(std::string_view rank_directory);

// `signal` is 0 if the supervisor asked, and `context` is the handler's third argument, or null outside one.
// Async-signal-safe. It changes neither errno nor the signal mask, and survives a corrupt stack.
void save_stack(int signal, const ucontext_t* context);

// What the library or the interpreter writes to standard error, as it may be why the rank ends. As safe as the next.
void save_words(std::string_view speaker, std::string_view text);

// A line about a signal from outside. Async-signal-safe, and leaves errno alone.
void save_signal_line(std::string_view word, int signal, uint64_t call);

}  // namespace mpirr::journal::stacks
