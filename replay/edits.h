// The sources that a Python rank ran, and what has been made of them since.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "recording/recording.h"
#include "replay/request.h"

namespace mpirr::replay {

// By the path that the rank knows: the file whose text it gets in place of the recorded one.
using Edits = std::map<fs::path, fs::path>;

// What `--exe FILE` stands for: the script that FILE is or is a copy of, and every module that has changed. Empty if
// FILE is a program. If it `speaks`, it says which modules those are.
Edits plan_edits(const recording::RecordedRank& rank, const fs::path& file, bool speaks);

// Whether one of them may stop at pdb's prompt.
bool calls_debugger(const Edits& edits);

// The rank's script, or else its executable. Empty without a journal.
fs::path program_of(const recording::RecordedRank& rank);

// A line for the user if this replay leaves out an edit, which shows how `subcommand` would run it. Else empty.
std::string describe_ignored_edits(const recording::Recording& recording, const recording::RecordedRank& rank,
                                   const ReplayRequest& request, std::string_view subcommand);

// The same for another kind of run, which `command` starts.
std::string describe_ignored_edits(const recording::RecordedRank& rank, const ReplayRequest& request,
                                   std::string_view kind_of_run, std::string_view command);

}  // namespace mpirr::replay
