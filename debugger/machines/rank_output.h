// The standard streams of a machine's processes. They pass through mpirr, so that running a stretch again is silent.
#pragma once

#include <array>

#include "base/process.h"
#include "debugger/machines/machine.h"

namespace mpirr::debugger {

class RankOutput {
 public:
  RankOutput(Console& console, bool terminal);

  // Gives a process these streams, no input, and none of the signals that the terminal or mpirr's own mask holds.
  void attach(Launch& launch) const;

  // Hands output to the console until `fd` is readable, which it returns, or a few milliseconds have passed.
  bool wait(int fd);
  void drain();

  // The end of standard error, for when a machine fails.
  const std::string& recent_errors() const { return recent_errors_; }

 private:
  bool forward(size_t index);

  Console& console_;
  Fd no_input_;
  std::array<Channel, 2> channels_;
  std::string recent_errors_;
};

}  // namespace mpirr::debugger
