#include "rerun/course.h"

#include <algorithm>
#include <csignal>

#include "format/call_reader.h"

namespace mpirr::rerun {
namespace {

// Queries may follow it, such as MPI_Finalized and MPI_Wtime.
bool ends_with_finalize(const format::JournalReader& journal) {
  constexpr uint64_t kCallsLookedAt = 1000;
  const uint64_t last = journal.header().last_call;
  bool has_finalized = false;
  for (format::CallReader calls(journal, last - std::min(last, kCallsLookedAt)); const auto* call = calls.next();) {
    if (call->kind != format::CallKind::kLocal)
      has_finalized = call->finished && call->kind == format::CallKind::kFinalize;
  }
  return has_finalized;
}

bool is_own_signal(int signal) {
  return is_fault(signal) || signal == SIGABRT || signal == SIGSYS || signal == SIGTRAP;
}

}  // namespace

RecordedEnd::RecordedEnd(const recording::RecordedRank& rank, const format::JournalReader& journal)
    : is_own(rank.ended_itself() && (rank.ending().signal == 0 || is_own_signal(rank.ending().signal))),
      has_finalized(ends_with_finalize(journal)) {
  const format::JournalHeader& header = journal.header();
  const auto last_ns = static_cast<int64_t>(header.start_unix_ns + header.last_ns);
  time_ns = std::max(rank.end ? rank.end->time_ns : static_cast<int64_t>(header.sealed_unix_ns), last_ns);
  tail = std::chrono::nanoseconds(time_ns - last_ns);
  waiting_threads = std::ranges::count(journal.unfinished_calls(), false, &format::UnfinishedCall::is_brief);
  for (format::CallRecord& unfinished : format::read_unfinished_calls(journal)) {
    if (!call || unfinished.abort_code) call = std::move(unfinished);
  }
}

DueCall find_due_call(const format::JournalReader& journal, const RecordedEnd& end,
                      const journal::ReplayProgress& progress) {
  const auto is_open = [&](uint64_t number) { return std::ranges::count(progress.open_calls, number) > 0; };
  uint64_t from = progress.last_call;
  for (const uint64_t open : progress.open_calls) from = open != 0 ? std::min(from, open) : from;

  // Calls come in the order in which they returned. A loop of polls has one record, which spans its time.
  uint64_t since_ns = 0;
  const auto start_ns = static_cast<int64_t>(journal.header().start_unix_ns);
  std::optional<format::CallRecord> loop;
  for (format::CallReader calls(journal, from); const format::CallRecord* call = calls.next();) {
    if (call->number <= progress.last_call && !is_open(call->number)) {
      since_ns = call->folded ? call->start_ns : call->end_ns;
      loop = call->folded ? std::optional(*call) : std::nullopt;
      continue;
    }
    DueCall due{.call = *call, .is_open = is_open(call->number)};
    if (due.is_open) since_ns = call->start_ns;
    due.time_ns = call->finished ? start_ns + static_cast<int64_t>(call->end_ns) : end.time_ns;
    due.took = std::chrono::nanoseconds(std::max<int64_t>(due.time_ns - start_ns - static_cast<int64_t>(since_ns), 0));
    return due;
  }
  return {
      .call = progress.served_calls < journal.header().finished_calls ? loop : std::nullopt,
      .time_ns = end.time_ns,
      .took = std::chrono::nanoseconds(std::max<int64_t>(end.time_ns - start_ns - static_cast<int64_t>(since_ns), 0))};
}

int64_t recorded_time_of(const format::JournalReader& journal, uint64_t call) {
  uint64_t time_ns = journal.header().last_ns;
  for (format::CallReader calls(journal, call); const format::CallRecord* next = calls.next();) {
    if (next->number < call) continue;
    time_ns = next->start_ns;
    break;
  }
  return static_cast<int64_t>(journal.header().start_unix_ns + time_ns);
}

}  // namespace mpirr::rerun
