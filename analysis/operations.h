// Turns one rank's MPI calls into the operations that involve other ranks, whichever calls began and finished them:
// blocking, non-blocking or persistent. Peers become world ranks, and communicators get names that all ranks share.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/call_reader.h"

namespace mpirr::analysis {

// A process of another job, or a rank that its communicator does not have.
inline constexpr int kUnknownPeer = -4;

// The messages of one channel never overtake each other: its n-th send is taken by its n-th receive, counting both in
// the order in which they began. Matching needs nothing else, and no clock.
struct MessageChannel {
  int receiver = 0;
  int sender = 0;
  uint64_t context = 0;
  int tag = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the 0 that this compares with for a pointer.
  auto operator<=>(const MessageChannel&) const = default;
};

// How the members of a collective depend on each other.
enum class Pattern : uint8_t {
  kOther,       // Any of them may or may not wait for the others.
  kBarrier,     // None leaves before all have come, and no data moves.
  kAllNeedAll,  // The same, since each result depends on every member.
  kFromRoot,    // One member alone gives the data.
  kNeighbours,  // Each needs only some others, and the journal does not say which.
};

struct Operation {
  enum class Kind : uint8_t {
    kSend,
    kReceive,
    kProbe,
    kCollective,
    kOpaque,  // The journal does not say whom it needs.
  };

  Kind kind = Kind::kOpaque;
  Pattern pattern = Pattern::kOther;
  std::string_view function;  // Of the call that began it.
  format::CallStamp begun;
  uint32_t thread = 0;
  const format::Communicator* communicator = nullptr;  // Null only for kOpaque.
  // Operations meet only within one context. Each communicator is one, and so is each persistent collective.
  uint64_t context = 0;
  int peer = kUnknownPeer;  // A world rank, or kAnySource.
  int tag = 0;
  uint64_t bytes = 0;
  format::SendMode send_mode = format::SendMode::kStandard;
  std::optional<bool> is_root;  // Of a collective that has one.
  uint64_t sent_type = 0;       // These three are as in format::CallDetails.
  uint64_t received_type = 0;
  uint64_t address = 0;
  uint64_t order = 0;     // Counts the rank's operations as they begin.
  uint64_t position = 0;  // Of a collective, among those of its context. For a send, a Begun may set it.
  uint64_t count = 1;     // It stands for more if its call is a counted one of a summary (format/gap_summary.h).
  // False for those, and where the counts before it are lost: it is not known which collective it meets.
  bool is_comparable = true;

  // The channel of a send or receive of `rank`. That of a receive may hold wildcards.
  [[nodiscard]] MessageChannel channel(int rank) const;
  // The channel of the message that this receive got.
  [[nodiscard]] MessageChannel channel(int rank, const format::Envelope& matched) const;
};

// "communicator", "window" or "file"
std::string_view noun_of(format::Communicator::Kind kind);

// Whether a receive, which may have wildcards, accepts a message.
bool accepts(const MessageChannel& receive, const MessageChannel& message);

class RankJournal;

// Is told what each rank did, one after the other, up to the gap of a full journal.
class CallListener {
 public:
  virtual ~CallListener() = default;
  virtual void begin_rank(const RankJournal& journal, const format::CallReader& calls) = 0;
  virtual void begun(const Operation& /*operation*/, const format::CallRecord& /*by*/) {}
  virtual void finished(const Operation& /*operation*/, const format::CallRecord& /*by*/,
                        const format::Completion& /*how*/) {}
  // After those two.
  virtual void called(const format::CallRecord& call) = 0;
  virtual void end_rank() {}
};

// Memory grows only with the rank's open requests and its communicators.
class OperationReader {
 public:
  using Begun = std::function<void(Operation&, const format::CallRecord& by)>;
  using Finished = std::function<void(const Operation&, const format::CallRecord& by, const format::Completion&)>;

  OperationReader(
      const format::JournalReader& journal, Begun begun, Finished finished = [](const auto&...) {},
      format::Extent extent = format::Extent::kUnbroken)
      : calls_(journal, extent), begun_(std::move(begun)), finished_(std::move(finished)) {}

  // As CallReader::next(), after telling what the call began and finished.
  const format::CallRecord* next();

  [[nodiscard]] const format::CallReader& calls() const { return calls_; }

  // What an unfinished call, or a poll that found nothing, still needs.
  [[nodiscard]] std::vector<Operation> awaited_by(const format::CallRecord& call) const;

  // Receives that began and were never seen to finish, in the order in which they began.
  [[nodiscard]] std::vector<Operation> open_receives() const;

  // By context.
  [[nodiscard]] const std::unordered_map<uint64_t, uint64_t>& collectives_begun() const { return collectives_begun_; }

 private:
  template <typename Visit>
  void for_each_operation(const format::CallRecord& call, Visit visit) const;
  void begin(Operation& operation, const format::CallRecord& call);
  void follow(const format::CallRecord& call);
  void start(format::RequestId request, const format::CallRecord& call);
  void complete(const format::Completion& completion, const format::CallRecord& call);

  format::CallReader calls_;
  Begun begun_;
  Finished finished_;
  uint64_t operations_begun_ = 0;
  std::unordered_multimap<format::RequestId, Operation> open_;  // MPI_Isendrecv makes two.
  std::unordered_map<format::RequestId, Operation> persistent_;
  std::unordered_map<uint64_t, uint64_t> collectives_begun_;
};

}  // namespace mpirr::analysis
