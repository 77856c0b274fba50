// The environment that a replayed rank is started with. The loader, tools and the MPI library's start-up see it; the
// program sees the recorded one.
#pragma once

#include "base/environment.h"
#include "format/journal_contents.h"

namespace mpirr::replay {

// The recorded environment, less what belonged to the recording.
Environment replay_environment(const format::ProcessImage& process);

// Whether "NAME=value" is a launcher's, or chooses a transport.
bool belongs_to_job(std::string_view entry);
// Whether it says where an MPI library's parts are.
bool locates_mpi(std::string_view entry);

// Makes any MPI library start as a job of one rank, on no network.
void make_singleton(Environment& environment);

// Takes from our own environment what tools and sanitizers read.
void add_tool_settings(Environment& environment);

}  // namespace mpirr::replay
