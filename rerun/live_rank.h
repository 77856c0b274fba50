// One rank of a rerun, prepared like a replay and started like a recording.
#pragma once

#include <csignal>
#include <optional>

#include "launcher/plan.h"
#include "replay/calls_replay.h"
#include "rerun/course.h"
#include "rerun/planner.h"
#include "rerun/request.h"

namespace mpirr::rerun {

// What a keeper knows of the job that it is in.
struct Setting {
  RerunRequest request;
  launcher::Placement placement;
  Environment environment;
  bool has_pmi = false;
  fs::path job_scratch;
};

struct LiveRank {
  // Reads the whole journal, and refuses what cannot be rerun. It leaves nothing behind.
  LiveRank(const Setting& job, const recording::Recording& recording);
  LiveRank(const LiveRank&) = delete;
  LiveRank& operator=(const LiveRank&) = delete;

  // Once all ranks are ready: makes its place in the new recording, and completes the plan.
  void commit(const sigset_t& signal_mask);

  const Setting& setting;
  recording::RecordedRank recorded;
  bool is_wrapped;  // By the tool of --under.
  launcher::Plan plan;
  replay::CallsReplay replay;
  Habits habits;
  RecordedEnd end;
};

}  // namespace mpirr::rerun
