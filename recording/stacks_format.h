// The file in which a rank's threads save their stacks, when one crashes or fails, or the supervisor asks.
//
// It is text, because a signal handler writes it. Each stack is appended by one write:
//
//   stack PROCESS THREAD SIGNAL UNIX_NS     SIGNAL is 0 if the supervisor asked, or kStackAtExit
//   frame ADDRESS BUILD_ID PATH             innermost first
//   end THREAD
//
// ADDRESS is hexadecimal: the link-time address of a byte of the interrupted or calling instruction. BUILD_ID and
// PATH are "-" where they are unknown.
#pragma once

#include <string_view>

namespace mpirr::recording {

// In a rank's directory.
inline constexpr std::string_view kStacksName = "stacks";

// In place of a signal: the thread has called exit with a status other than 0.
inline constexpr int kStackAtExit = 256;

inline constexpr std::string_view kStackBeginWord = "stack";
inline constexpr std::string_view kStackFrameWord = "frame";
inline constexpr std::string_view kStackEndWord = "end";
inline constexpr std::string_view kStackUnknownWord = "-";

}  // namespace mpirr::recording
