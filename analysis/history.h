#pragma once

// What the ranks of a job did to each other, as small events of one size. Beyond a few megabytes they are kept in a
// nameless file. happens_before.h puts them in order.

#include <map>
#include <unordered_map>

#include "analysis/operations.h"
#include "analysis/sites.h"
#include "analysis/sorted_records.h"

namespace mpirr::analysis {

using TypeId = uint16_t;  // 0 is one that is not known.

struct Event {
  enum class Kind : uint8_t {
    kSend,
    kReceive,
    kJoin,  // A collective.
    kDone,  // The rank has seen an operation complete that an earlier event began.
  };
  enum Flag : uint16_t {
    kBlocks = 1 << 0,     // It is its own kDone.
    kIsLoose = 1 << 1,    // The rank need not have waited there: it polled, or waited for any of several.
    kIsUnseen = 1 << 2,   // Of kDone: it was freed instead. Of a send or receive: it was cancelled.
    kAnySource = 1 << 3,  // Of a receive, or the probe before it. `peer` and `tag` are those that matched, if any did.
    kAnyTag = 1 << 4,
    kIsBuffered = 1 << 6,  // A send or a collective that is never taken to wait for its peers.
    kIsSynchronous = 1 << 7,
    kGives = 1 << 8,  // Whether the others' results depend on this member, and its own on theirs.
    kTakes = 1 << 9,
    kIsChosen = 1 << 10,  // By MPI_Waitany or its kin. `bytes` is among how many.
    kHasBalance = 1 << 11,
  };
  [[nodiscard]] bool is(Flag flag) const { return (flags & flag) != 0; }

  uint64_t call = 0;
  uint64_t bytes = 0;   // A receive's room; a collective's share, or its CallDetails::balance.
  uint64_t digest = 0;  // Of what it sends. In kDone, the index of the event that began the operation.
  SiteId site = 0;
  uint32_t context = 0;  // In History::contexts.
  int peer = 0;          // A world rank; in a collective, its own place in Context::ranks.
  int tag = 0;           // In a collective, the type that it receives.
  TypeId type = 0;
  uint16_t flags = 0;
  uint16_t thread = 0;
  Kind kind = Kind::kDone;
  uint8_t non_finite = 0;
};

class History {
 public:
  struct Rank {
    int rank = 0;
    uint64_t first = 0;  // Among the events of all ranks.
    uint64_t count = 0;
    uint64_t finalize_call = 0;  // 0 if it is not seen to enter MPI_Finalize.
    bool has_threads = false;    // That communicate. The order of its events is then only one of several.
    bool lacks_digests = false;
    bool is_cut_short = false;
    bool chooses = false;  // It has a wildcard, or waits for any of several.
  };
  struct Context {
    uint64_t identity = 0;
    std::vector<int> ranks;       // Those that have it, ascending.
    std::vector<uint64_t> joins;  // How many collectives each of them began in it.
  };

  // Reads the events of one rank in their order.
  class Cursor {
   public:
    Cursor(const History& history, const Rank& rank, size_t piece_length = 4096)
        : history_(&history), rank_(&rank), piece_length_(piece_length) {}
    // Null at the end. Valid until advance().
    const Event* get() { return ahead_.empty() ? fetch() : ahead_.data(); }
    void advance() { ahead_ = ahead_.subspan(1), ++index_; }
    [[nodiscard]] uint64_t index() const { return index_; }

   private:
    const Event* fetch();

    const History* history_;
    const Rank* rank_;
    size_t piece_length_;
    uint64_t index_ = 0;
    std::span<const Event> ahead_;
    std::vector<Event> piece_;
  };

  History(const recording::Recording& recording, symbols::SourceResolver& resolver) : sites(recording, resolver) {}

  // The index in `ranks`, or -1.
  [[nodiscard]] int find(int rank) const;

  Sites sites;
  std::vector<Rank> ranks;  // Ascending. Of a full journal, only what comes before its gap.
  std::vector<Context> contexts;
  std::vector<std::string> types;  // By TypeId, as in format/type_signature.h.

 private:
  friend class HistoryWriter;

  SpillFile file_;
  uint64_t spilled_ = 0;
  std::vector<Event> latest_;
};

class HistoryWriter : public CallListener {
 public:
  explicit HistoryWriter(History& history);

  // Reads a rank by itself, where no survey does.
  void read(const recording::RecordedRank& rank, symbols::SourceResolver& resolver);

  void begin_rank(const RankJournal& journal, const format::CallReader& calls) override;
  void begun(const Operation& operation, const format::CallRecord& by) override;
  void finished(const Operation& operation, const format::CallRecord& by, const format::Completion& how) override;
  void called(const format::CallRecord& call) override;

  // For a number in the details of the rank that is being read.
  [[nodiscard]] TypeId type(uint64_t number) const;

 private:
  struct Open {
    uint64_t index;
    Event event;
  };

  uint32_t context(uint64_t identity);
  void describe_receive(const Operation& operation, Event& event);
  void describe_join(const Operation& operation, const format::CallRecord& by, Event& event);
  Event done(uint64_t index, const format::CallRecord& by);
  void append(const Event& event);
  void amend(const Open& open);

  History* history_;
  std::unordered_map<uint64_t, uint32_t> context_numbers_;
  std::map<std::string, TypeId> type_numbers_;

  struct OfRank {
    const RankJournal* journal = nullptr;
    const format::CallReader* calls = nullptr;
    std::map<uint64_t, TypeId> types;
    std::optional<uint32_t> thread;
    std::unordered_map<uint64_t, Open> open;  // By Operation::order.
    std::vector<Event> done;                  // By the call that is being read.
    std::vector<uint64_t> quick;              // Events whose requests the library has finished at once.
    uint64_t quick_requests = 0;
    std::optional<format::CallRecord> probe;  // If it is the last call, and has found something.
  } own_;
};

}  // namespace mpirr::analysis
