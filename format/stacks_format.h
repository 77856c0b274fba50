// The file in which a rank's threads save their stacks, when one crashes or fails, or the supervisor asks.
//
// It is text, because a signal handler writes it. Each stack is appended by one write:
//
//   stack PROCESS THREAD SIGNAL UNIX_NS     SIGNAL is 0 if the supervisor asked, or kStackAtExit
//   frame ADDRESS BUILD_ID PATH             innermost first
//   script LINE FUNCTION FILE               Python's frames, which stand for all from the last of the above on
//   mutex THREAD                            it waits for a mutex that this thread holds
//   end THREAD
//
// ADDRESS is hexadecimal: the link-time address of a byte of the interrupted or calling instruction. BUILD_ID and
// PATH are "-" where they are unknown. Between stacks, these tell of the first time that a signal came from a timer or
// another process, for a handler or as a crash. CALL is the last MPI call that had begun.
//
//   signal PROCESS SIGNAL CALL
//   return PROCESS SIGNAL CALL              its handler has returned
//
// And these have a line, or part of one, that was written to standard error. A null byte stands for a newline.
//
//   library PROCESS UNIX_NS TEXT            by the MPI library, inside a call
//   python PROCESS UNIX_NS TEXT             by the interpreter itself
#pragma once

#include <string_view>

namespace mpirr::format {

// In a rank's directory.
inline constexpr std::string_view kStacksName = "stacks";

inline constexpr size_t kMostSavedFrames = 128;

// In place of a signal: the thread has called exit with a status other than 0.
inline constexpr int kStackAtExit = 256;

inline constexpr std::string_view kStackBeginWord = "stack";
inline constexpr std::string_view kStackFrameWord = "frame";
inline constexpr std::string_view kStackScriptWord = "script";
inline constexpr std::string_view kStackMutexWord = "mutex";
inline constexpr std::string_view kLibraryWordsWord = "library";
inline constexpr std::string_view kPythonWordsWord = "python";
inline constexpr std::string_view kStackEndWord = "end";
inline constexpr std::string_view kSignalArrivalWord = "signal";
inline constexpr std::string_view kSignalReturnWord = "return";
inline constexpr std::string_view kStackUnknownWord = "-";

}  // namespace mpirr::format
