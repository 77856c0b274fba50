#include "analysis/survey.h"

#include <algorithm>
#include <functional>

#include "analysis/gaps.h"
#include "analysis/rank_journal.h"
#include "analysis/thread_activity.h"
#include "base/error.h"
#include "base/text.h"
#include "format/journal_limits.h"
#include "format/stacks_format.h"
#include "recording/transcript.h"

namespace mpirr::analysis {

using format::CallKind;
using format::CallRecord;

namespace {

// A rank is long silent after this time, or after a quarter of a shorter run.
constexpr uint64_t kLongSilenceNs = 1'000'000'000;

class JournalSurveyor {
 public:
  JournalSurveyor(JobSurvey& job, RankSurvey& rank, RankJournal& journal, std::vector<CallListener*> listeners)
      : job_(&job), rank_(&rank), journal_(&journal), listeners_(std::move(listeners)) {}

  void run() {
    rank_->start_unix_ns = unix_ns(0);
    tell(&CallListener::begin_rank, *journal_, operations_.calls());
    while (const CallRecord* call = operations_.next()) {
      tell(&CallListener::called, *call);
      note(*call);
    }
    for (CallListener* listener : listeners_) listener->end_rank();
    job_->collectives.add_counts(rank_->rank(), operations_.collectives_begun());
    note_last_call();
    note_waits();
    for (const Operation& receive : operations_.open_receives()) rank_->open_receives.push_back(keep(receive));
    note_gap();
    merge_channels();
  }

 private:
  struct LastCall {
    std::string_view function;
    format::CallStamp stamp;
  };
  struct Traffic {
    int64_t surplus = 0;
    uint64_t sends = 0;
    LastCall last_send;
    uint64_t last_bytes = 0;
  };

  template <typename Method, typename... Arguments>
  void tell(Method method, const Arguments&... arguments) {
    if (operations_.calls().is_past_gap()) return;
    for (CallListener* listener : listeners_) (listener->*method)(arguments...);
  }

  void begun(Operation& operation, const CallRecord& by) {
    tell(&CallListener::begun, operation, by);
    if (operation.kind == Operation::Kind::kCollective) job_->collectives.add(operation, by);
    if (operation.kind != Operation::Kind::kSend) return;
    const auto count = static_cast<int64_t>(operation.count);
    if (by.is_summary && operation.tag == format::kAnyTag) {
      return add_untagged(operation.channel(rank_->rank()), count, by.other_arguments);
    }
    Traffic& traffic = traffic_[operation.channel(rank_->rank())];
    operation.position = traffic.sends;
    traffic = {traffic.surplus + count, traffic.sends + count, {operation.function, operation.begun}, operation.bytes};
  }

  void finished(const Operation& operation, const CallRecord& by, const format::Completion& completion) {
    tell(&CallListener::finished, operation, by, completion);
    const auto count = static_cast<int64_t>(operation.count);
    if (operation.kind == Operation::Kind::kSend && completion.cancelled) {
      traffic_[operation.channel(rank_->rank())].surplus -= count;
    } else if (operation.kind == Operation::Kind::kReceive && completion.matched && !completion.cancelled) {
      const MessageChannel channel = operation.channel(rank_->rank(), *completion.matched);
      if (by.is_summary && channel.tag == format::kAnyTag) return add_untagged(channel, -count, -by.other_arguments);
      traffic_[channel].surplus -= count;
    }
  }

  void add_untagged(const MessageChannel& channel, int64_t count, uint32_t tag_digests) {
    UntaggedBalance& balance = job_->untagged[channel];
    balance = {balance.surplus + count, balance.tag_digests + tag_digests};
  }

  void note(const CallRecord& call) {
    // What a thread polled with before the gap may be long over.
    if (call.is_summary && !std::exchange(has_met_summary_, true)) {
      for (auto& [thread, activity] : threads_) activity = {};
    }
    if (call.is_summary && call.folded) return;
    threads_[call.thread].add(call);
    for (const format::Communicator& made : call.new_communicators) {
      note_origin(made, call);
      if (gap_ && gap_->forgets_communicators) contexts_.insert(made.identity);
    }
    // In MPICH 5.0, MPI_Abort returns, and the rank goes on until it is killed.
    if (call.abort_code && !rank_->abort)
      rank_->abort = {place(call.function, call), *call.abort_code, unix_ns(call.start_ns)};
    if (call.kind == CallKind::kCancel) cancelled_ = call.requests;
    rank_->has_unseen_cancel |=
        call.kind == CallKind::kRequestFree && call.requests == cancelled_ && !cancelled_.empty();
    // Another session may follow MPI_Session_finalize.
    if (call.kind == CallKind::kFinalize && call.function == "MPI_Finalize") rank_->finalizes = true;
    if (!call.finished || call.kind == CallKind::kLocal || call.failed_poll) return;
    last_ = {call.function, call};
    rank_->last_call_failed = call.error != 0;
    if (call.error != 0) rank_->last_error = name_error(*journal_, call.error);
  }

  void note_origin(const format::Communicator& made, const CallRecord& call) {
    auto origin = job_->origins.find(made.identity);
    if (origin == job_->origins.end()) {
      const auto* location = made.id == format::kWorld ? nullptr : &journal_->locate(call.site);
      origin = job_->origins
                   .emplace(made.identity, JobSurvey::Origin{made.kind, location, "#",
                                                             RankSet({&made.local, &made.remote}, job_->size)})
                   .first;
    }
    if (origin->second.label.starts_with('#')) origin->second.label = journal_->label(made);
  }

  void note_last_call() {
    if (last_.stamp.number != 0) {
      rank_->last_call = place(last_.function, last_.stamp);
      rank_->last_call_unix_ns = unix_ns(last_.stamp.start_ns);
    }
    if (const std::optional<uint64_t> end_ns = journal_->end_ns()) {
      rank_->is_long_silent = *end_ns >= last_.stamp.end_ns + std::min(kLongSilenceNs, *end_ns / 4);
    }
  }

  void note_waits() {
    const std::optional<uint64_t> end_ns = journal_->end_ns();
    rank_->all_threads_wait = !threads_.empty();
    for (const auto& [thread, activity] : threads_) {
      const std::vector<CallRecord> calls = activity.waiting_calls(end_ns);
      if (const std::optional<CallRecord>& brief = activity.brief_call()) {
        rank_->brief_calls.push_back({place(brief->function, *brief), brief->kind, false, brief->error != 0});
      }
      if (calls.empty() && activity.communicates()) rank_->all_threads_wait = false;
      for (const CallRecord& call : calls) rank_->waits.push_back(keep_wait(call, end_ns));
      for (const CallRecord& call : activity.polls_before_abort())
        rank_->waits_before_abort.push_back(keep_wait(call, end_ns));
    }
    if (rank_->waits.empty()) rank_->all_threads_wait = false;
  }

  Wait keep_wait(const CallRecord& call, std::optional<uint64_t> end_ns) {
    Wait wait{.call = place(call.function, call),
              .kind = call.kind,
              .is_polling = call.failed_poll,
              .has_failed = call.error != 0,
              .duration = std::chrono::nanoseconds(end_ns ? *end_ns - std::min(*end_ns, call.start_ns) : INT64_MAX)};
    for (const Operation& operation : operations_.awaited_by(call)) wait.operations.push_back(keep(operation));
    if (wait.has_failed) rank_->error = name_error(*journal_, call.error);
    return wait;
  }

  void note_gap() {
    if (gap_ && gap_->forgets_communicators) rank_->counted_contexts = std::move(contexts_);
    if (gap_ && gap_->lacks_counts) rank_->counted_contexts.emplace();
    if (!gap_ || gap_->missing == 0) return;
    job_->full_journals[printable(journal_->reader().incomplete()->reason)].push_back(rank_->rank());
  }

  // Each channel has one sender and one receiver, so one that balances is never heard of again.
  void merge_channels() {
    for (const auto& [channel, traffic] : traffic_) {
      const auto entry = job_->channels.try_emplace(channel).first;
      ChannelBalance& balance = entry->second;
      balance.surplus += traffic.surplus;
      if (balance.surplus == 0) {
        job_->channels.erase(entry);
      } else if (traffic.sends > 0) {
        balance.last_send = place(traffic.last_send.function, traffic.last_send.stamp);
        balance.last_bytes = traffic.last_bytes;
      }
    }
  }

  OpenOperation keep(const Operation& operation) {
    OpenOperation kept{operation, place(operation.function, operation.begun)};
    kept.function = kept.call.function;
    if (const format::Communicator* communicator = operation.communicator) {
      const std::pair key(communicator->identity, communicator->local.world_rank(0));
      kept.communicator = &job_->communicators.try_emplace(key, *communicator).first->second;
    }
    if (operation.kind == Operation::Kind::kSend) {
      kept.later_sends = traffic_[operation.channel(rank_->rank())].sends - operation.position - 1;
    }
    return kept;
  }

  PlacedCall place(std::string_view function, const format::CallStamp& stamp) {
    return {*job_->function_names.emplace(function).first, stamp.number, &journal_->locate(stamp.site)};
  }

  [[nodiscard]] int64_t unix_ns(uint64_t ns) const {
    return static_cast<int64_t>(journal_->reader().header().start_unix_ns + ns);
  }

  JobSurvey* job_;
  RankSurvey* rank_;
  RankJournal* journal_;
  std::vector<CallListener*> listeners_;
  OperationReader operations_{journal_->reader(), std::bind_front(&JournalSurveyor::begun, this),
                              std::bind_front(&JournalSurveyor::finished, this), format::Extent::kWithSummary};
  const std::optional<format::LastCalls>& gap_ = operations_.calls().last_calls();
  bool has_met_summary_ = false;
  std::set<uint64_t> contexts_;
  std::map<uint32_t, ThreadActivity> threads_;
  std::map<MessageChannel, Traffic> traffic_;
  LastCall last_;
  std::vector<format::RequestId> cancelled_;
};

// Returns the process that wrote the journal, or 0.
int survey_journal(JobSurvey& job, RankSurvey& rank, symbols::SourceResolver& resolver,
                   const std::vector<CallListener*>& listeners) {
  if (!rank.recorded.journal_path()) return 0;
  rank.journal = RankSurvey::Journal::kPartial;
  RankJournal journal(rank.recorded, resolver);
  job.has_unshared_window |= format::has_unshared_window(journal.reader());
  if (const auto incomplete = journal.reader().incomplete();
      incomplete && !format::has_tail(journal.reader().header())) {
    job.gaps["the journal is incomplete because " + printable(incomplete->reason)].push_back(rank.rank());
  } else {
    JournalSurveyor(job, rank, journal, listeners).run();
    rank.journal = RankSurvey::Journal::kWhole;
    if (rank.error.empty()) rank.error = name_fatal_error(rank.recorded, journal);
  }
  for (std::string& problem : journal.source_problems()) job.source_problems.insert(std::move(problem));
  const std::optional<format::ProcessImage> process = journal.reader().process();
  return process ? static_cast<int>(process->pid) : 0;
}

void survey_transcript(JobSurvey& job, RankSurvey& rank) {
  const auto is_barrier = [](const recording::TranscriptEntry& entry) {
    const std::string_view text = entry.text();
    return entry.is_request() && (text.starts_with("cmd=barrier_in") || text.starts_with("cmd=kvs-fence;"));
  };
  const recording::Transcript transcript = recording::read_transcript(rank.recorded);
  rank.pmi_barriers = static_cast<int>(std::ranges::count_if(transcript, is_barrier));
  const recording::TranscriptEntry* request = recording::unanswered_request(transcript);
  rank.waits_at_pmi_barrier = request != nullptr && is_barrier(*request);
  if (rank.journal == RankSurvey::Journal::kAbsent && rank.pmi_barriers > (rank.waits_at_pmi_barrier ? 1 : 0)) {
    rank.journal = RankSurvey::Journal::kPartial;
    rank.waits_at_pmi_barrier = false;
    job.gaps["MPI was started without a journal, as when it is linked in statically or runs in a container"].push_back(
        rank.rank());
  }
}

// MPICH 4.2.1 runs on once it has asked the launcher to abort for an MPI error, and crashes unless it is killed first.
bool follows_fatal_error(const ThreadStack& crash, const recording::RecordedRank& rank) {
  if (!rank.end || !rank.end->abort_code || crash.frames.empty() || !crash.frames.front().in_runtime) return false;
  return std::ranges::any_of(recording::read_transcript(rank), [](const recording::TranscriptEntry& entry) {
    return entry.is_request() && contains(entry.text(), "message=Fatal error in");
  });
}

void survey_stacks(JobSurvey& job, RankSurvey& rank, int process, symbols::SourceResolver& resolver) {
  if (!fs::exists(rank.recorded.checked_file(format::kStacksName))) return;
  rank.library_words = last_words_of_library(rank.recorded, rank.last_call_unix_ns);
  rank.exception = find_uncaught_exception(rank.recorded, resolver);
  std::vector<recording::SavedStack> stacks = recording::read_stacks(rank.recorded);
  // Without a journal to name the rank, take the youngest process: wrappers come before what they run.
  if (process == 0 && !stacks.empty()) process = std::ranges::max(stacks, {}, &recording::SavedStack::process).process;
  std::erase_if(stacks, [&](const recording::SavedStack& stack) { return stack.process != process; });

  const auto summarise = [&](const recording::SavedStack& stack) {
    return summarise_stack(stack, rank.recorded, resolver, job.source_problems);
  };
  if (const std::optional<recording::SavedStack> crash = recording::last_crash(stacks)) rank.crash = summarise(*crash);
  if (rank.crash && follows_fatal_error(*rank.crash, rank.recorded)) rank.crash.reset();
  std::ranges::sort(stacks, {},
                    [](const auto& stack) { return std::pair(stack.thread != stack.process, stack.thread); });
  for (const recording::SavedStack& stack : stacks) {
    if (stack.signal == format::kStackAtExit) rank.exit = summarise(stack);
    if (stack.signal == 0) rank.threads.push_back(summarise(stack));
  }
}

}  // namespace

std::string PlacedCall::describe() const { return fmt::format("{} at {}", function, location->describe()); }

JobSurvey::JobSurvey(const recording::Recording& recording, symbols::SourceResolver& resolver,
                     const std::vector<CallListener*>& listeners)
    : size(recording.job().size) {
  ranks.reserve(recording.ranks().size());
  for (const int number : recording.ranks()) {
    const auto attempt = [&](const auto& step) {
      try {
        step();
        return true;
      } catch (const Error& error) {
        gaps[error.what()].push_back(number);
        if (damage.empty()) damage = error.what();
        return false;
      }
    };
    if (!attempt([&] { ranks.push_back({recording.rank(number)}); })) continue;
    RankSurvey& rank = ranks.back();
    int process = 0;
    attempt([&] { process = survey_journal(*this, rank, resolver, listeners); });
    if (!rank.last_call) attempt([&] { survey_transcript(*this, rank); });
    attempt([&] { survey_stacks(*this, rank, process, resolver); });
  }
  settle_counts(*this);
}

const RankSurvey* JobSurvey::find(int rank) const {
  const auto found = std::ranges::lower_bound(ranks, rank, {}, &RankSurvey::rank);
  return found != ranks.end() && found->rank() == rank ? &*found : nullptr;
}

bool JobSurvey::knows(int rank) const {
  const RankSurvey* found = find(rank);
  return found != nullptr && found->journal != RankSurvey::Journal::kPartial;
}

std::string JobSurvey::name_context(uint64_t context) const {
  const auto origin = origins.find(context);
  if (origin == origins.end()) return "a partitioned or persistent operation";
  const auto& [kind, location, label, members] = origin->second;
  if (location == nullptr) return "MPI_COMM_WORLD";
  if (label == "self") return "MPI_COMM_SELF";
  return fmt::format("the {} from {} ({}, {})", noun_of(kind), location->describe(), label, members.name());
}

size_t JobSurvey::count_members(uint64_t context) const {
  const auto origin = origins.find(context);
  return origin != origins.end() ? origin->second.members.size() : SIZE_MAX;
}

}  // namespace mpirr::analysis
