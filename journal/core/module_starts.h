#pragma once

namespace mpirr::journal {

// Deals with the modules that have been loaded since the last time. It is called before each one's constructors.
void meet_new_modules();

// In a replay, once the journal is open: whether the program's modules lie where they did.
void check_module_addresses();

}  // namespace mpirr::journal
