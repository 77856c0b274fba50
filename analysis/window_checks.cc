#include "analysis/window_checks.h"

#include <fmt/format.h>

#include "analysis/matching_checks.h"

namespace mpirr::analysis {
namespace {

constexpr int kLockOfAll = INT32_MIN;
constexpr int kStarted = INT32_MIN + 1;
constexpr int kPosted = INT32_MIN + 2;

}  // namespace

void WindowChecks::begin_rank(const RankJournal& journal, const format::CallReader& calls) {
  journal_ = &journal;
  calls_ = &calls;
  windows_.clear();
}

void WindowChecks::report(const CallPlace& place, std::string_view what) {
  findings_->error("epoch", place, 0, [&] { return fmt::format("{} {}.", findings_->describe_first(place), what); });
}

void WindowChecks::called(const format::CallRecord& call) {
  for (const format::Communicator& made : call.new_communicators) {
    if (made.kind != format::Communicator::Kind::kWindow) continue;
    windows_[made.id] = {call.thread};
    Memory& memory = memories_[{made.identity, made.rank}];
    memory.size = call.details.extent;
    memory.unit = call.details.displacement;
  }
  if (windows_.empty() || call.kind == format::CallKind::kLocal || call.failed_poll) return;
  if (call.function == "MPI_Finalize") {
    for (auto& [id, epochs] : windows_) close(epochs, call);
  }
  const auto window = windows_.find(call.communicator);
  const bool was_refused = call.finished && call.error != 0;
  if (window == windows_.end() || was_refused || (call.send && call.send->peer < 0)) return;
  Epochs& epochs = window->second;
  epochs.is_shared |= epochs.thread != call.thread;
  const CallPlace here{journal_->rank(), call.number, findings_->sites().add(*journal_, call.function, call.site)};
  if (call.function == "MPI_Win_free") {
    close(epochs, call);
    windows_.erase(window);
  } else if (call.kind == format::CallKind::kOneSided && call.send) {
    access(call, here, epochs);
  } else if (!epochs.is_shared) {
    synchronize(call, here, epochs);
  }
}

void WindowChecks::access(const format::CallRecord& call, const CallPlace& here, Epochs& epochs) {
  const int target = call.send->peer;
  if (!epochs.is_shared && !epochs.open.contains(target) && !epochs.open.contains(kLockOfAll) &&
      !epochs.open.contains(kStarted)) {
    epochs.has_fence ? void(epochs.unfenced = here)
                     : report(here, "is in no epoch: no fence, lock or start has opened one");
  }
  const format::CallDetails& details = call.details;
  if (details.extent == 0) return;
  check_types(*findings_, here, history_->types[writer_->type(details.sent_type)], here,
              history_->types[writer_->type(details.received_type)], call.send->bytes);
  Memory& memory = memories_[{calls_->communicator(call.communicator)->identity, target}];
  const Access made{here, details.displacement, details.extent};
  if (made.displacement >= memory.furthest.displacement) memory.furthest = made;
  if (made.extent > memory.longest.extent) memory.longest = made;
}

void WindowChecks::synchronize(const format::CallRecord& call, const CallPlace& here, Epochs& epochs) {
  const std::string_view name = call.function;
  const int key = call.send                                               ? call.send->peer
                  : name.ends_with("_all")                                ? kLockOfAll
                  : name == "MPI_Win_start" || name == "MPI_Win_complete" ? kStarted
                                                                          : kPosted;
  if (name == "MPI_Win_fence") {
    if (!epochs.open.empty()) report(here, "comes inside an epoch of another kind");
    epochs.has_fence = true;
    epochs.unfenced.reset();
  } else if (name.starts_with("MPI_Win_lock") || name == "MPI_Win_start" || name == "MPI_Win_post") {
    if (epochs.unfenced)
      report(*std::exchange(epochs.unfenced, {}), "is completed by no fence before an epoch of another kind");
    if (!epochs.open.emplace(key, here).second) report(here, "opens an epoch that is open already");
  } else if (name.starts_with("MPI_Win_unlock") || name == "MPI_Win_complete" || name == "MPI_Win_wait" ||
             name == "MPI_Win_test") {
    if (epochs.open.erase(key) == 0) report(here, "ends an epoch that is not open");
  } else if (name.starts_with("MPI_Win_flush") && epochs.open.empty()) {
    report(here, "is in no epoch of a lock");
  }
}

void WindowChecks::close(Epochs& epochs, const format::CallRecord& by) {
  if (epochs.is_shared) return;
  if (epochs.unfenced) report(*epochs.unfenced, fmt::format("is completed by no fence before {}", by.function));
  for (const auto& [key, place] : epochs.open)
    report(place, fmt::format("opens an epoch that is still open at {}", by.function));
  epochs = {};
}

void WindowChecks::check_bounds() {
  for (const auto& entry : memories_) {
    const Memory& memory = entry.second;
    for (const Access& access : {memory.furthest, memory.longest}) {
      const auto end = static_cast<int64_t>(access.displacement * memory.unit + access.extent);
      if (memory.unit == 0 || access.extent == 0 || static_cast<uint64_t>(end) <= memory.size) continue;
      findings_->error("outside-window", access.place, 0, [&] {
        return fmt::format("{} reaches to byte {} of the window of target {}, which has {}.",
                           findings_->describe_first(access.place), end, entry.first.second, memory.size);
      });
      break;
    }
  }
}

}  // namespace mpirr::analysis
