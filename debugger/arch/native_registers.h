// A traced thread's registers, in the layout that gdb assumes for x86-64 Linux: general, x87, SSE, and Linux's own.
#pragma once

#include <sys/types.h>

#include <optional>

#include "debugger/arch/registers.h"

namespace mpirr::debugger {

// Empty if there is no such thread.
std::string read_registers(pid_t thread);
bool write_registers(pid_t thread, std::string_view bytes);

// `pieces` come from hardware_pieces().
bool set_debug_registers(pid_t thread, const std::vector<Watch>& pieces);
// The address of a piece that has fired since the last time, if any.
std::optional<Address> take_fired_watch(pid_t thread, const std::vector<Watch>& pieces);

}  // namespace mpirr::debugger
