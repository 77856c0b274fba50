// The file system as a replayed program changes it: each file that it writes has a double below the scratch directory,
// and each that it removes a mark. All of that is on the disk, so the rank's children see it too.
// The ranks of a rerun share one view, and use it at the same time.
//
// Paths here are absolute and as the program knows them. Callers are outside the program. Functions that return an
// int do so as libc's do.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "journal/core/state.h"

namespace mpirr::journal {

inline bool in_scratch_view() { return runtime.replay != nullptr && current_thread.runs_program(); }

// Whether this thread runs the MPI library of a rerun, which has real peers to reach.
inline bool runs_live_library() { return reruns() && runtime.replay->rank_pid == 0 && !current_thread.runs_program(); }

// Whether a library's constructor is about to change a file in a replay. Its inputs are not the program's, since it may
// be the MPI library's, but the file must not be the user's.
bool changes_in_constructor(const char* path);

// Of a path that is relative to a directory's descriptor, or to AT_FDCWD. Works while recording too.
std::string absolute_path(int directory, std::string_view path);

// A program or library that the replay has itself written is in the view. Any other name is returned as it is.
std::string place_of_code(const char* name);

// Absolute, and as the program knows it.
std::string path_of_descriptor(int descriptor);

// What is the same in every run, or only means something in this one: /dev/null, standard output, the memory map.
bool is_live_path(std::string_view path);

namespace view {

// In a rerun, who shares a new double: all ranks, or those that were on the same host.
enum class Layer : uint8_t { kJob, kHost };

// The path of its double, whose directory this makes.
std::string place_of(const std::string& path, Layer layer = Layer::kJob);
// The same, but nothing is made, and there need be none.
std::string double_of(const std::string& path);
bool has_double(const std::string& path);
// The other way round. Any other path is returned as it is.
std::string program_path(const std::string& place);

// What to give the kernel to look at it: its double, the real file, or an empty path if it was removed.
std::string for_reading(const std::string& path);
// Its double, which starts as a copy of up to `size` bytes of the real file, if there is one.
std::string for_writing(const std::string& path, uint64_t size = UINT64_MAX);
// Its double, which then has the contents of `source`.
std::string replace(const std::string& path, const std::string& source);
// In a rerun: its double, unless a peer has made one, starts with `length` bytes, the first `copied` from `source`.
std::string seed(const std::string& path, Layer layer, const std::string& source, uint64_t copied, uint64_t length);
// In a rerun: a file that only this rank sees, with the contents of `source`, and at least `length` bytes.
std::string private_copy(const std::string& path, const std::string& source, uint64_t length = 0);

// Hides the real file. A double that it has, or gets, stays.
void mark_removed(const std::string& path);
int remove(const std::string& path);
int rename(const std::string& from, const std::string& to);
int make_directory(const std::string& path);

}  // namespace view
}  // namespace mpirr::journal
