// A breakpoint's condition, which gdb compiles to its agent bytecode so that a false one costs no trip to gdb.
#pragma once

#include "debugger/machines/machine.h"

namespace mpirr::debugger {

// Also true if it cannot be evaluated, since gdb then does so itself.
bool may_hold(std::string_view bytecode, const Registers& registers, Machine& machine);

}  // namespace mpirr::debugger
