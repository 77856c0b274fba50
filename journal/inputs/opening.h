// Opening a file: what the journal keeps of it, and what a replay opens in its place.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "journal/core/input.h"
#include "journal/inputs/descriptors.h"

namespace mpirr::journal {

// A path as the journal has it: without the number of a descriptor or thread, or an address, which a replay does not
// share.
std::string_view path_as_subject(std::string_view path);

// One call of open() or its kin by the program:
//
//   Opening opening(directory, path, flags);
//   if (opening.fails()) return -1;
//   return opening.finish(openat(directory, opening.path(), opening.flags(), mode));
class Opening {
 public:
  Opening(int directory, const char* path, int flags);

  // Whether the replay fails it, as the recording did. errno is then set.
  [[nodiscard]] bool fails() const { return fails_; }
  [[nodiscard]] const char* path() const { return stand_in_ ? stand_in_->c_str() : path_; }
  [[nodiscard]] int flags() const { return flags_; }
  // Takes the new descriptor, or -1 with errno set, and returns it.
  int finish(int descriptor);

 private:
  [[nodiscard]] InputRequest request() const;

  int directory_;
  const char* path_;
  int flags_;
  int asked_flags_;
  Mode mode_;
  std::optional<std::string> stand_in_;
  bool fails_ = false;
  bool served_ = false;
  Reads reads_ = Reads::kLive;
};

// A mapping sees a file whole, so one that is being written is stored again when it is mapped. In a replay, returns
// the descriptor to map instead, if there is one.
Fd stand_in_for_mapping(int descriptor);

[[noreturn]] void stop_at_changed_file(const std::string& path);

}  // namespace mpirr::journal
