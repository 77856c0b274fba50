// What a diagnosis needs of the calls that a full journal lacks, as a few calls that have the same effect.
//
// Those that made a communicator or a request that is still open stay as they are. The rest become *counted* calls:
// so many sends in this channel, so many collectives on that communicator. Last comes each thread's last call, without
// any effect. The summary knows nothing of the calls before the gap, so what befalls their requests is counted by
// request, and left to the reader.
//
// Where that is too much, it gives up in this order: communicators that have been freed; threads that have long been
// silent; tags; sends that nobody has waited for; and all counts. A counted call that stands for several tags has
// kAnyTag, and the sum of their tag_digest() as its `other_arguments`.
#pragma once

#include <compare>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/call_record.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"

namespace mpirr::format {

inline uint32_t tag_digest(int tag) { return static_cast<uint32_t>(checksum(bytes_of(tag), 0)); }

class GapSummary {
 public:
  // False if a reader could not follow this call from an earlier summary.
  bool add(const CallRecord& call);

  struct Encoded {
    std::string entries;  // As in a tail.
    uint64_t flags;       // TailFlag
  };
  // In at most `room` bytes. This is also what bounds its memory.
  Encoded encode(size_t room);

 private:
  // Where and when a call was made.
  struct Origin {
    std::string_view function;
    uint32_t thread = 0;
    CallStamp stamp;
    uint64_t order = 0;  // Counts the calls that were added.
  };
  struct Request {
    std::optional<CallHead> head;  // Of the call that made it, if that was in the gap.
    Origin made;
    uint64_t position = 0;  // Of a collective, in its series.
    std::optional<Origin> start;
    bool is_freed = false;
  };
  struct Series {
    enum Kind : uint8_t { kSends, kReceives, kCollectives, kStarts, kCompletions };

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the 0 that this compares with for a pointer.
    auto operator<=>(const Series&) const = default;

    Kind kind;
    uint64_t owner;           // A communicator; for the last two kinds, a request.
    bool is_special = false;  // Partitioned; or a completion that was cancelled.
    int peer = kProcNull;
    int tag = 0;
  };
  struct Tally {
    uint64_t count = 0;
    uint32_t tag_digests = 0;
    uint64_t last_bytes = 0;
    Origin last;
  };
  // A reader tells communicators with the same parent and members apart by how many came before.
  using Lineage = std::pair<CommunicatorId, uint64_t>;
  struct Siblings {
    uint64_t count = 0;
    Communicator sample;
  };
  struct Made {
    Communicator communicator;
    Origin origin;
    Lineage lineage;
    uint64_t position = 0;
    bool is_freed = false;
  };
  struct LastCall {
    Origin origin;
    CallKind kind = CallKind::kLocal;
    std::optional<int> abort_code;
    int error = 0;
  };
  class Encoder;

  Origin origin_of(const CallRecord& call);
  void begin(const CallRecord& call, const Origin& origin);
  void start(RequestId id, const Origin& origin);
  void complete(const Completion& completion, const Origin& origin);
  void free(RequestId id);
  void count_start(RequestId id, Request& request);
  void count_send(const CallHead& head, const Origin& origin);
  void count_receive(const CallHead& head, const Envelope& matched, const Origin& origin);
  uint64_t count(const Series& series, const Origin& origin, uint64_t bytes = 0);
  void note_communicators(const CallRecord& call, const Origin& origin);

  [[nodiscard]] size_t size() const;
  void forget_freed_communicators();
  void forget_threads(size_t most);
  void forget_tags(size_t most);
  void forget_sends(size_t most);
  void forget_counts(size_t most);

  uint64_t calls_ = 0;
  RequestId first_request_ = UINT64_MAX;  // That was made in the gap.
  std::map<RequestId, Request> requests_;
  std::map<Series, Tally> tallies_;
  std::map<CommunicatorId, Made> communicators_;
  std::map<Lineage, Siblings> lineages_;
  std::map<uint32_t, LastCall> threads_;
  std::set<std::string, std::less<>> functions_;
  bool has_forgotten_sends_ = false;
  uint64_t flags_ = 0;
};

}  // namespace mpirr::format
