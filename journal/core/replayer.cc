#include "journal/core/replayer.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/fd.h"
#include "format/call_codec.h"
#include "format/layout.h"

namespace mpirr::journal {
namespace {

// False if the time ran out. It is counted in short steps, so that a stop in a debugger does not use it up.
template <typename Condition>
bool wait_until(uint64_t limit_ms, Condition condition) {
  using namespace std::chrono;
  for (nanoseconds left = milliseconds(limit_ms); !condition();) {
    if (left <= 0ns) return false;
    const auto before = steady_clock::now();
    std::this_thread::sleep_for(10ms);
    left -= std::min<nanoseconds>(steady_clock::now() - before, 500ms);
  }
  return true;
}

void linger(uint64_t limit_ms) {
  wait_until(limit_ms, [] { return false; });
}

ReplayProgress* map_progress(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  const ReplayProgress start;
  void* address = file && write(file.get(), &start, sizeof start) == sizeof start
                      ? mmap(nullptr, sizeof start, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                      : MAP_FAILED;
  if (address == MAP_FAILED) throw system_error("cannot create {}", path);
  return static_cast<ReplayProgress*>(address);
}

// A slower thread must not put an older count over the last one.
void publish_count(uint64_t& place, uint64_t count) {
  std::atomic_ref shared(place);
  for (uint64_t seen = shared.load(); seen < count && !shared.compare_exchange_weak(seen, count);) {
  }
}

// On a thread that takes none of the program's signals.
template <void (*kWatch)()>
void start_watching() {
  const auto run = [](void*) -> void* {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    kWatch();
    return nullptr;
  };
  pthread_t watcher{};
  if (pthread_create(&watcher, nullptr, run, nullptr) == 0) pthread_detach(watcher);
}

void await_end_of_tail() {
  const uint64_t limit_ms = runtime.replay->settings.tail_limit_ms;
  linger(limit_ms);
  stop_replay(StopReason::kTimeLimit, fmt::format("the rank was computing, and the replay has done so for {}.{} s",
                                                  limit_ms / 1000, limit_ms / 100 % 10));
}

void await_standstill() {
  const Replayer& replayer = *runtime.replayer;
  const uint64_t limit_ms = 2 * runtime.replay->settings.patience_ms;
  for (uint64_t left = UINT64_MAX; wait_until(limit_ms, [&] { return replayer.unserved_calls() != left; });) {
    left = replayer.unserved_calls();
  }
  stop_replay(StopReason::kDivergence,
              fmt::format("expected the rank to go on, found that it makes no call for {} s", limit_ms / 1000));
}

bool is_main_thread() { return current_thread.journal.ordinal() == 0; }

// Such calls never have data.
bool is_part_of_startup(const format::JournalRecord& record) {
  format::CallHead head;
  format::FieldDecoder fields(format::text_bytes(record.head));
  read_or_stop([&] { decode(fields, head); });
  return head.kind == format::CallKind::kLocal || head.kind == format::CallKind::kInit;
}

}  // namespace

Replayer::Replayer(const ReplayContext& context)
    : settings_(context.settings),
      journal_(settings_.rank_directory + '/' + std::string(format::kJournalName)),
      unfinished_(journal_.unfinished_calls()),
      progress_(map_progress(context.path(kProgressName))),
      may_add_calls_(!settings_.exact || std::ranges::count(journal_.notes(), kAddedCallsNote) > 0) {
  if (settings_.is_rerun()) plan_.emplace(settings_.plan);
  std::erase_if(unfinished_, [&](const auto& call) { return call.stamp.number > settings_.last_own_call; });
  for (format::StoredFile& file : journal_.stored_files()) files_[file.id] = std::move(file);
}

format::Bytes Replayer::payload(const format::JournalRecord& record) const {
  return read_or_stop([&] { return data_.read(record.payload); });
}

const format::StoredFile* Replayer::stored_file(uint64_t id) const {
  const auto found = files_.find(id);
  return found != files_.end() ? &found->second : nullptr;
}

const format::UnfinishedCall* Replayer::unfinished_call(uint32_t thread) const {
  const auto found = std::ranges::find(unfinished_, thread, &format::UnfinishedCall::thread);
  return found != unfinished_.end() ? &*found : nullptr;
}

uint64_t Replayer::unserved_calls() const {
  return journal_.header().finished_calls - std::min<uint64_t>(served_, journal_.header().finished_calls);
}

void Replayer::add_payload(ServedCall& served, const format::JournalRecord& record, const Place& place) const {
  const std::optional<Bytes> payload = read_or_stop([&] { return data_.read(record, served.copy); });
  if (!payload && !(settings_.startup && is_part_of_startup(record))) stop_without_data(place);
  served.payload = payload.value_or(Bytes());
}

// Other threads may have calls left that do have their data.
void Replayer::stop_without_data(const Place& place) const {
  constexpr uint64_t kStandstillMs = 1000;
  const uint64_t from = read_or_stop([&] { return journal_.dataless_from(); }).value_or(place.call);
  for (uint64_t seen = served_; has_threads() && seen + 1 < from; seen = served_) {
    if (!wait_until(kStandstillMs, [&] { return served_ != seen; })) break;
  }
  const std::string reason = journal_.dataless_reason();
  stop_replay(StopReason::kNoData,
              fmt::format("the journal has no data from call {} on{}{}", std::min(from, place.call),
                          reason.empty() ? "" : " because ", reason),
              place);
}

ServedCall Replayer::serve(const Place& place, const format::JournalRecord& record) {
  const uint64_t number = place.call;
  ServedCall served{.head = format::text_bytes(record.head), .record = record.offset};
  if (!plan_ || journal_.header().version == 1) add_payload(served, record, place);
  if (plan_) {
    served.steers = format::steers_of(plan_->bytes(), served.record);
    note_open_call(number);
  } else if (count_served(number)) {
    limit_tail();
  }
  return served;
}

ServedCall Replayer::serve_unfinished(uint64_t number, std::string_view head) {
  const uint64_t record = format::unfinished_record(current_thread.journal.ordinal());
  if (!plan_) return {.head = format::text_bytes(head), .finished = false};
  note_open_call(number);
  enter_last_call();
  return {format::text_bytes(head), {}, false, record, format::steers_of(plan_->bytes(), record)};
}

std::chrono::milliseconds Replayer::patience_until(uint64_t recorded_ns) const {
  constexpr std::chrono::seconds kLeast(2);
  const auto whole_ns = static_cast<double>(std::max(journal_.header().last_ns, recorded_ns + 1));
  const auto left_ns = static_cast<double>(recorded_ns - std::min(recorded_ns, reached_ns_.load()));
  const auto whole_ms = static_cast<double>(settings_.patience_ms);
  return kLeast + std::chrono::milliseconds(static_cast<int64_t>(left_ns / whole_ns * whole_ms));
}

bool Replayer::count_served(uint64_t number) {
  const uint64_t served = ++served_;
  std::atomic_ref(progress_->last_call).store(number, std::memory_order_relaxed);
  publish_count(progress_->served_calls, served);
  return served == journal_.header().finished_calls;
}

uint64_t Replayer::count_difference() {
  const uint64_t count = ++differences_;
  publish_count(progress_->differences, count);
  return count;
}

// A rank that was killed while it computed would compute on for ever.
void Replayer::limit_tail() const {
  if (settings_.death != Death::kKill || !unfinished_.empty() || journal_.incomplete()) return;
  start_watching<await_end_of_tail>();
}

// Under a debugger or a tool, any time may be right.
void Replayer::limit_time_between_calls() {
  if (settings_.supervised && settings_.exact && !limits_time_.exchange(true)) start_watching<await_standstill>();
}

void Replayer::stop_if_incomplete(const Place& place) const {
  const auto incomplete = journal_.incomplete();
  if (!incomplete) return;
  await_other_threads(place);
  stop_replay(
      StopReason::kIncomplete,
      fmt::format("the journal is incomplete from call {} on because {}", incomplete->from_call, incomplete->reason),
      place);
}

void Replayer::await_other_threads(const Place& place) const {
  while (const uint64_t left = unserved_calls()) {
    if (has_threads() && wait_until(settings_.patience_ms, [&] { return unserved_calls() != left; })) continue;
    // Those that a callback made, in a call which never returned, are not replayed.
    if (!has_threads()) return;
    stop_replay(StopReason::kDivergence, fmt::format("expected {} more calls from other threads, found none", left),
                place);
  }
}

void Replayer::end_in_call(const Place& place) {
  stop_if_incomplete(place);
  if (plan_) park(StopReason::kEndedInCall, "the call returned, which it never did when recorded", place);
  ++threads_in_last_call_;
  await_other_threads(place);
  wait_until(settings_.tail_limit_ms, [&] { return threads_in_last_call_ >= unfinished_.size(); });
  // Another thread may yet end the process by itself, as it did when recorded.
  const bool others_may_end = settings_.death == Death::kFault ? has_threads() : !is_main_thread();
  if (settings_.death != Death::kKill && others_may_end) linger(settings_.tail_limit_ms);
  stop_replay(StopReason::kEndedInCall, "the rank never returned from this call", place);
}

void Replayer::end_before_call(const Place& place) {
  stop_if_incomplete(place);
  constexpr std::string_view kText = "the rank did not live to finish this call";
  const bool others_may_end = has_threads() && (settings_.death == Death::kFault || !is_main_thread());
  if (plan_ && (settings_.death == Death::kKill || others_may_end)) park(StopReason::kEndOfJournal, kText, place);
  if (settings_.death == Death::kKill) {
    await_other_threads(place);
    stop_replay(StopReason::kEndOfJournal, kText, place);
  }
  if (others_may_end) linger(settings_.patience_ms);
  stop_replay(StopReason::kDivergence, fmt::format("expected no more MPI calls, found {}", place.function), place);
}

// Only the main thread is held to its clock readings: helper threads make them as often as they happen to wake.
void Replayer::end_before_input(bool is_needed) {
  if ((!is_needed && !is_main_thread()) || unfinished_call(current_thread.journal.ordinal()) != nullptr) return;
  if (is_main_thread() || settings_.exact) stop_if_incomplete({});
  if (settings_.death == Death::kKill && settings_.exact) {
    constexpr std::string_view kText = "the rank did not live to take its next input";
    if (plan_ && (is_needed || unserved_calls() == 0)) park(StopReason::kEndOfJournal, kText, {});
    if (is_needed) await_other_threads({});
    if (unserved_calls() == 0) stop_replay(StopReason::kEndOfJournal, kText);
  }
}

}  // namespace mpirr::journal
