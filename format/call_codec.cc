#include "format/call_codec.h"

#include <algorithm>
#include <climits>

#include "base/rank_list.h"

namespace mpirr::format {
namespace {

// Each half begins with a mask of the fields that follow, in this order. The commonest have the low bits.
enum HeadField : uint32_t {
  kHasCommunicator = 1 << 0,
  kHasSend = 1 << 1,
  kHasReceive = 1 << 2,
  kHasRequests = 1 << 3,
  kHasBytes = 1 << 4,
  kHasReduction = 1 << 5,
  kHasRoot = 1 << 6,
  kHasOtherArguments = 1 << 7,
  kHasAbortCode = 1 << 8,
  kAllHeadFields = (1 << 9) - 1,
};

enum OutcomeField : uint32_t {
  kIsFailedPoll = 1 << 0,
  kHasMatched = 1 << 1,
  kHasNewRequest = 1 << 2,
  kHasCompletions = 1 << 3,
  kHasError = 1 << 4,
  kHasNewCommunicators = 1 << 5,
  kHasHandledOn = 1 << 6,
  kHasUnsupported = 1 << 7,
  kHasOvertaken = 1 << 8,
  kHasTurn = 1 << 9,
  kHasDetails = 1 << 10,
  kAllOutcomeFields = (1 << 11) - 1,
};

enum CompletionFlag : uint32_t { kCompletionMatched = 1, kCompletionCancelled = 2 };

constexpr int kSendModeShift = 2;
constexpr size_t kMaxFunctionName = 64;
constexpr size_t kMostHeadNumbers = 17;    // Besides the requests.
constexpr size_t kMostOutcomeNumbers = 7;  // Up to the error; or of one completion.

constexpr uint32_t bit_if(bool condition, uint32_t bit) { return condition ? bit : 0; }

// Writes a mask and the fields in it, into room that has been made. Every call comes through here, twice.
class MaskedFields {
 public:
  // The mask's length must be known first, and so its bits from the eighth on.
  MaskedFields(std::byte* out, uint32_t high_bits) : mask_(out), next_(store_varint(out, high_bits)) {}

  bool has(uint32_t field, bool is_present) {
    if (is_present) *mask_ |= static_cast<std::byte>(field);
    return is_present;
  }
  void number(uint64_t value) { next_ = store_varint(next_, value); }
  void integer(int64_t value) { number(zigzag(value)); }
  void envelope(Envelope value) {
    integer(value.peer);
    integer(value.tag);
    number(value.bytes);
  }
  [[nodiscard]] std::byte* end() const { return next_; }

 private:
  std::byte* mask_;
  std::byte* next_;
};

template <typename Enum>
Enum checked_enum(uint64_t value, Enum last) {
  if (value > static_cast<uint64_t>(last)) throw Error("a call has a property that is unknown to this mpirr");
  return static_cast<Enum>(value);
}

int decode_int(FieldDecoder& fields) {
  const int64_t value = fields.integer();
  if (value < INT_MIN || value > INT_MAX) throw Error("a call has a rank, tag or code beyond 32 bits");
  return static_cast<int>(value);
}

CommunicatorId decode_communicator_id(FieldDecoder& fields) { return fields.number(UINT32_MAX); }

// Every element takes a byte at least, which bounds what a damaged count can make us allocate.
size_t decode_count(FieldDecoder& fields) { return fields.number(fields.left()); }

Envelope decode_envelope(FieldDecoder& fields) { return {decode_int(fields), decode_int(fields), fields.number()}; }

Members decode_members(FieldDecoder& fields) {
  Members members;
  for (size_t runs = decode_count(fields); runs > 0; --runs) {
    const Members::Run run{decode_int(fields), decode_int(fields),
                           static_cast<int>(fields.number(kMaxRanks - members.size()))};
    const int64_t last = run.first + int64_t{run.stride} * (run.count - 1);
    if (run.count == 0 || std::min<int64_t>(run.first, last) < Members::kOutsider ||
        std::max<int64_t>(run.first, last) >= kMaxRanks) {
      throw Error("a communicator has impossible members");
    }
    members.append(run);
  }
  return members;
}

Communicator decode_communicator(FieldDecoder& fields) {
  Communicator made{.id = decode_communicator_id(fields),
                    .parent = decode_communicator_id(fields),
                    .kind = checked_enum(fields.number(), Communicator::Kind::kFile),
                    .rank = static_cast<int>(fields.number(INT_MAX)),
                    .local = decode_members(fields),
                    .remote = decode_members(fields)};
  if (made.id == kNoCommunicator || made.rank >= made.local.size()) throw Error("a communicator lacks its own rank");
  return made;
}

std::string_view decode_printable(FieldDecoder& fields) {
  const std::string_view text = fields.text();
  if (!std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; })) {
    throw Error("a call has a name that is not printable");
  }
  return text;
}

}  // namespace

void CallEncoder::members(const Members& value) {
  number(value.runs().size());
  for (const Members::Run& run : value.runs()) {
    integers(run.first, run.stride);
    number(run.count);
  }
}

CallEncoder& CallEncoder::head(const CallHead& head) {
  const std::string_view function = head.function;
  const auto kind = static_cast<uint8_t>(head.kind);
  const uint8_t manner = static_cast<uint8_t>(head.form) | static_cast<uint8_t>(head.send_mode) << kSendModeShift;
  std::byte* start = room(function.size() + (kMostHeadNumbers + head.requests.size()) * kMaxVarintSize);
  start = store_bytes(store_varint(start, function.size()), text_bytes(function));
  MaskedFields out(
      store_varint(store_varint(start, kind), manner),
      bit_if(head.other_arguments != 0, kHasOtherArguments) | bit_if(head.abort_code.has_value(), kHasAbortCode));
  if (out.has(kHasCommunicator, head.communicator != kNoCommunicator)) out.number(head.communicator);
  if (out.has(kHasSend, head.send.has_value())) out.envelope(*head.send);
  if (out.has(kHasReceive, head.receive.has_value())) out.envelope(*head.receive);
  if (out.has(kHasRequests, !head.requests.empty())) {
    out.number(head.requests.size());
    for (const RequestId request : head.requests) out.number(request);
  }
  if (out.has(kHasBytes, head.bytes.has_value())) out.number(*head.bytes);
  if (out.has(kHasReduction, head.reduction != Reduction::kNone)) out.number(static_cast<uint8_t>(head.reduction));
  if (out.has(kHasRoot, head.root.has_value())) out.integer(*head.root);
  if (head.other_arguments != 0) out.number(head.other_arguments);
  if (head.abort_code) out.integer(*head.abort_code);
  move_to(out.end());
  return *this;
}

void decode(FieldDecoder& fields, CallHead& head) {
  head.function = decode_printable(fields);
  if (head.function.empty() || head.function.size() > kMaxFunctionName) throw Error("a call has no valid name");
  head.kind = checked_enum(fields.number(), CallKind::kOther);
  const uint64_t manner = fields.number();
  head.form = static_cast<CallForm>(manner & ((1 << kSendModeShift) - 1));
  head.send_mode = checked_enum(manner >> kSendModeShift, SendMode::kPartitioned);
  const uint64_t has = fields.number(kAllHeadFields);
  head.communicator = has & kHasCommunicator ? decode_communicator_id(fields) : kNoCommunicator;
  head.send = has & kHasSend ? std::optional(decode_envelope(fields)) : std::nullopt;
  head.receive = has & kHasReceive ? std::optional(decode_envelope(fields)) : std::nullopt;
  head.requests.resize(has & kHasRequests ? decode_count(fields) : 0);
  for (RequestId& request : head.requests) request = fields.number();
  head.bytes = has & kHasBytes ? std::optional(fields.number()) : std::nullopt;
  head.reduction = has & kHasReduction ? checked_enum(fields.number(), Reduction::kNoOp) : Reduction::kNone;
  head.root = has & kHasRoot ? std::optional(decode_int(fields)) : std::nullopt;
  head.other_arguments = has & kHasOtherArguments ? fields.number(UINT32_MAX) : 0;
  head.abort_code = has & kHasAbortCode ? std::optional(decode_int(fields)) : std::nullopt;
}

CallEncoder& CallEncoder::outcome(const CallOutcome& outcome) {
  const uint32_t high_bits = bit_if(!outcome.unsupported.empty(), kHasUnsupported) |
                             bit_if(!outcome.overtaken.empty(), kHasOvertaken) | bit_if(outcome.turn != 0, kHasTurn);
  MaskedFields out(room((1 + outcome.completions.size()) * kMostOutcomeNumbers * kMaxVarintSize),
                   high_bits | bit_if(outcome.has_details, kHasDetails));
  out.has(kIsFailedPoll, outcome.failed_poll);
  if (out.has(kHasMatched, outcome.matched.has_value())) out.envelope(*outcome.matched);
  if (out.has(kHasNewRequest, outcome.new_request != 0)) out.number(outcome.new_request);
  if (out.has(kHasCompletions, !outcome.completions.empty())) {
    out.number(outcome.completions.size());
    for (const auto& [request, matched, cancelled] : outcome.completions) {
      out.number(request);
      out.number(bit_if(matched.has_value(), kCompletionMatched) | bit_if(cancelled, kCompletionCancelled));
      if (matched) out.envelope(*matched);
    }
  }
  if (out.has(kHasError, outcome.error != 0)) out.integer(outcome.error);
  const bool makes_communicators = out.has(kHasNewCommunicators, !outcome.new_communicators.empty());
  const bool was_handled = out.has(kHasHandledOn, outcome.handled_on.has_value());
  move_to(out.end());
  if (makes_communicators || was_handled || high_bits != 0) rare_outcome(outcome);
  return *this;
}

[[gnu::noinline]] void CallEncoder::rare_outcome(const CallOutcome& outcome) {
  if (!outcome.new_communicators.empty()) number(outcome.new_communicators.size());
  for (const Communicator& made : outcome.new_communicators) {
    number(made.id);
    number(made.parent);
    number(static_cast<uint8_t>(made.kind));
    number(made.rank);
    members(made.local);
    members(made.remote);
  }
  if (outcome.handled_on) number(*outcome.handled_on);
  if (!outcome.unsupported.empty()) text(outcome.unsupported);
  if (!outcome.overtaken.empty()) number(outcome.overtaken.size());
  for (const Completion& early : outcome.overtaken) {
    const Envelope matched = early.matched.value_or(Envelope());
    number(early.request).integers(matched.peer, matched.tag).number(matched.bytes);
  }
  if (outcome.turn != 0) number(outcome.turn);
}

void decode(FieldDecoder& fields, CallOutcome& outcome) {
  const uint64_t has = fields.number(kAllOutcomeFields);
  outcome.failed_poll = (has & kIsFailedPoll) != 0;
  outcome.matched = has & kHasMatched ? std::optional(decode_envelope(fields)) : std::nullopt;
  outcome.new_request = has & kHasNewRequest ? fields.number() : 0;
  outcome.completions.resize(has & kHasCompletions ? decode_count(fields) : 0);
  for (Completion& completion : outcome.completions) {
    completion.request = fields.number();
    const uint64_t flags = fields.number(kCompletionMatched | kCompletionCancelled);
    completion.matched = flags & kCompletionMatched ? std::optional(decode_envelope(fields)) : std::nullopt;
    completion.cancelled = (flags & kCompletionCancelled) != 0;
  }
  outcome.error = has & kHasError ? decode_int(fields) : 0;
  outcome.new_communicators.clear();
  for (size_t left = has & kHasNewCommunicators ? decode_count(fields) : 0; left > 0; --left) {
    outcome.new_communicators.push_back(decode_communicator(fields));
  }
  outcome.handled_on = has & kHasHandledOn ? std::optional(decode_communicator_id(fields)) : std::nullopt;
  outcome.unsupported = has & kHasUnsupported ? decode_printable(fields) : std::string_view();
  outcome.overtaken.resize(has & kHasOvertaken ? decode_count(fields) : 0);
  for (Completion& early : outcome.overtaken) early = {fields.number(), decode_envelope(fields)};
  outcome.turn = has & kHasTurn ? fields.number() : 0;
  outcome.has_details = (has & kHasDetails) != 0;
}

}  // namespace mpirr::format
