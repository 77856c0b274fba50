// Keeps a rank of a rerun from running ahead of the peers that write its files. What it learns of files comes from the
// journal, so ranks that waited for each other through the file system no longer would.
//
// Whoever wrote a file may have been outside the job, so each wait has a limit.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace mpirr::journal {

enum class Patience : uint8_t {
  kBrief,  // For what only keeps writes in their order.
  kLong,   // For contents that there is no other way to get.
};

// Waits for a state of the file's double. False if it did not come. Callers of these two are outside the program.
bool await_peers(const std::string& path, Patience patience, const std::function<bool()>& has_come);
// For it to be there with that many bytes. A rebuilt program may write any number.
bool await_size(const std::string& path, uint64_t size, Patience patience);

// The program has been told whether a file is there. If that has changed since it last asked, this waits for the view
// to agree. They do nothing outside a rerun.
void follow_presence(int directory, const char* path, bool is_there);
// The same, before an opening that failed with `error`, or succeeded with 0.
void follow_opening(int directory, const char* path, int flags, int error);

}  // namespace mpirr::journal
