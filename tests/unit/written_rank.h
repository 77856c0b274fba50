// A rank that never ran, written by the real writers: for jobs that are too large, or too odd, to be recorded.
#pragma once

#include <csignal>
#include <memory>

#include "base/error.h"
#include "format/call_codec.h"
#include "format/journal_seal.h"
#include "format/journal_writer.h"
#include "format/layout.h"
#include "recording/manifest.h"

namespace mpirr::recording {

using namespace format;

class WrittenRank {
 public:
  static constexpr int64_t kStartNs = 1'700'000'000'000'000'000;
  static constexpr int64_t kSecondNs = 1'000'000'000;

  struct Host {
    std::string name;
    int64_t clock_error_ns;
  };

  // It has no journal until its first call.
  WrittenRank(const fs::path& job, int rank, int size, const Host& host = {"node", 0})
      : directory_(job / fmt::format("{}{}", kRankDirectoryPrefix, rank)),
        rank_(rank),
        size_(size),
        start_ns_(kStartNs + host.clock_error_ns) {
    fs::create_directories(directory_);
    write_manifest(directory_, RankStart{.job_id = "job",
                                         .rank = rank,
                                         .size = size,
                                         .launcher = "hydra",
                                         .protocol = "pmi",
                                         .command = {"app"},
                                         .host = host.name,
                                         .time_ns = start_ns_});
  }

  [[nodiscard]] const fs::path& directory() const { return directory_; }

  uint64_t size_limit = JournalWriter::kNoLimit;
  CallSite site;  // Of its next calls.

  JournalWriter& journal() {
    if (!journal_) {
      journal_ = std::make_unique<JournalWriter>(start_ns_);
      journal_->create_file(directory_ / kJournalName, size_limit);
    }
    return *journal_;
  }

  // These return the call's number. Each call takes a microsecond.
  uint64_t call(const CallHead& head, const CallOutcome& outcome = {}, uint32_t thread = 0) {
    journal().append_call(threads_.at(thread), next_stamp(), CallEncoder().head(head).outcome(outcome).bytes());
    return calls_;
  }
  uint64_t poll(const CallHead& head, uint32_t thread = 0) {
    static uint64_t now_ns = 0;
    const CallStamp stamp = next_stamp();
    now_ns = stamp.end_ns;
    journal().append_poll(threads_.at(thread), stamp, CallEncoder().head(head).outcome({.failed_poll = true}).bytes(),
                          CallEncoder().head(head).bytes().size(), [] { return now_ns; });
    return calls_;
  }
  uint64_t enter(const CallHead& head, uint32_t thread = 0) {
    journal().note_unfinished(threads_.at(thread), next_stamp(), CallEncoder().head(head).bytes());
    return calls_;
  }

  void compute(int64_t ns) { now_ns_ += ns; }

  WrittenRank& init() {
    const Communicator world{.id = kWorld, .rank = rank_, .local = Members::all(size_)};
    Communicator self{.id = kSelf};
    self.local.push_back(rank_);
    call({.function = "MPI_Init", .kind = CallKind::kInit}, {.new_communicators = {world, self}});
    return *this;
  }

  void end(Ending ending, EndedBy ended_by, int64_t after_ns, std::optional<int> abort_code = std::nullopt) {
    journal_.reset();
    seal_journal(directory_ / kJournalName);
    write_manifest(directory_, RankEnd{.ending = ending,
                                       .ended_by = ended_by,
                                       .abort_code = abort_code,
                                       .time_ns = start_ns_ + static_cast<int64_t>(now_ns_) + after_ns});
  }
  void time_out(int64_t after_ns = 10 * kSecondNs) { end({.signal = SIGKILL}, EndedBy::Timeout, after_ns); }
  void hang_in(const CallHead& head, int64_t for_ns = 10 * kSecondNs) {
    enter(head);
    time_out(for_ns);
  }
  void finish() {
    call(kFinalize);
    end({}, EndedBy::Itself, 0);
  }

  static inline const CallHead kFinalize{.function = "MPI_Finalize", .kind = CallKind::kFinalize};

  static CallHead send(int to, int tag = 0, CommunicatorId on = kWorld) {
    return {.function = "MPI_Send", .kind = CallKind::kSend, .communicator = on, .send = Envelope{to, tag, 8}};
  }
  static CallHead receive(int from, int tag = 0, CommunicatorId on = kWorld) {
    return {.function = "MPI_Recv", .kind = CallKind::kReceive, .communicator = on, .receive = Envelope{from, tag, 8}};
  }
  static CallHead collective(std::string_view function, CommunicatorId on = kWorld) {
    return {.function = function, .kind = CallKind::kCollective, .communicator = on};
  }
  static CallHead in_form(CallForm form, CallHead head) {
    head.form = form;
    return head;
  }
  static CallHead wait_all(std::vector<RequestId> requests) {
    return {.function = "MPI_Waitall", .kind = CallKind::kCompleteAll, .requests = std::move(requests)};
  }

 private:
  CallStamp next_stamp() {
    now_ns_ += 1000;
    return {.number = ++calls_, .site = site, .start_ns = now_ns_ - 1000, .end_ns = now_ns_};
  }

  fs::path directory_;
  int rank_;
  int size_;
  int64_t start_ns_;
  std::unique_ptr<JournalWriter> journal_;
  std::array<JournalThread, 2> threads_ = {JournalThread(0), JournalThread(1)};
  uint64_t calls_ = 0;
  uint64_t now_ns_ = 0;
};

}  // namespace mpirr::recording
