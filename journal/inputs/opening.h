// Opening a file: what the journal keeps of it, and what a replay opens in its place.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace mpirr::journal {

// A path as the journal has it: without the number of a descriptor or thread, or an address, which a replay does not
// share.
std::string_view path_as_subject(std::string_view path);

// One call of open() or its kin by the program. `open` gets the path and the flags to give the kernel, and returns
// as open() does. So that nothing is allocated, it captures two words at most, or is a std::ref.
int take_open(int directory, const char* path, int flags, const std::function<int(const char*, int)>& open);

// A mapping sees a file whole, so one that is being written is stored again when it is mapped. In a replay, returns
// the descriptor to map instead, if there is one.
Fd stand_in_for_mapping(int descriptor);

}  // namespace mpirr::journal
