#include "format/call_codec.h"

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
  kAllOutcomeFields = (1 << 8) - 1,
};

enum CompletionFlag : uint32_t { kCompletionMatched = 1, kCompletionCancelled = 2 };

constexpr int kSendModeShift = 2;
constexpr size_t kMaxFunctionName = 64;

constexpr uint32_t bit_if(bool condition, uint32_t bit) { return condition ? bit : 0; }

template <typename Enum>
Enum checked_enum(uint64_t value, Enum last) {
  if (value > static_cast<uint64_t>(last)) throw Error("a call has a property that is unknown to this mpirr");
  return static_cast<Enum>(value);
}

int decode_int(FieldDecoder& fields) {
  const int64_t value = decode_integer(fields);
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

void CallEncoder::grow(size_t size) {
  std::vector<std::byte> larger(2 * (bytes().size() + size));
  next_ = std::copy(begin_, next_, larger.data());
  spilled_ = std::move(larger);
  begin_ = spilled_.data();
  end_ = begin_ + spilled_.size();
}

void CallEncoder::envelope(const Envelope& value) {
  integer(value.peer);
  integer(value.tag);
  number(value.bytes);
}

void CallEncoder::members(const Members& value) {
  number(value.runs().size());
  for (const Members::Run& run : value.runs()) {
    integer(run.first);
    integer(run.stride);
    number(run.count);
  }
}

CallEncoder& CallEncoder::head(const CallHead& head) {
  const uint32_t has = bit_if(head.communicator != kNoCommunicator, kHasCommunicator) |
                       bit_if(head.send.has_value(), kHasSend) | bit_if(head.receive.has_value(), kHasReceive) |
                       bit_if(!head.requests.empty(), kHasRequests) | bit_if(head.bytes.has_value(), kHasBytes) |
                       bit_if(head.reduction != Reduction::kNone, kHasReduction) |
                       bit_if(head.root.has_value(), kHasRoot) | bit_if(head.other_arguments != 0, kHasOtherArguments) |
                       bit_if(head.abort_code.has_value(), kHasAbortCode);
  text(head.function);
  number(static_cast<uint8_t>(head.kind));
  number(static_cast<uint8_t>(head.form) | static_cast<uint8_t>(head.send_mode) << kSendModeShift);
  number(has);
  if (has & kHasCommunicator) number(head.communicator);
  if (head.send) envelope(*head.send);
  if (head.receive) envelope(*head.receive);
  if (has & kHasRequests) number(head.requests.size());
  for (const RequestId request : head.requests) number(request);
  if (head.bytes) number(*head.bytes);
  if (has & kHasReduction) number(static_cast<uint8_t>(head.reduction));
  if (head.root) integer(*head.root);
  if (has & kHasOtherArguments) number(head.other_arguments);
  if (head.abort_code) integer(*head.abort_code);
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
  const uint32_t has =
      bit_if(outcome.failed_poll, kIsFailedPoll) | bit_if(outcome.matched.has_value(), kHasMatched) |
      bit_if(outcome.new_request != 0, kHasNewRequest) | bit_if(!outcome.completions.empty(), kHasCompletions) |
      bit_if(outcome.error != 0, kHasError) | bit_if(!outcome.new_communicators.empty(), kHasNewCommunicators) |
      bit_if(outcome.handled_on.has_value(), kHasHandledOn) | bit_if(!outcome.unsupported.empty(), kHasUnsupported);
  number(has);
  if (outcome.matched) envelope(*outcome.matched);
  if (has & kHasNewRequest) number(outcome.new_request);
  if (has & kHasCompletions) number(outcome.completions.size());
  for (const Completion& completion : outcome.completions) {
    number(completion.request);
    number(bit_if(completion.matched.has_value(), kCompletionMatched) |
           bit_if(completion.cancelled, kCompletionCancelled));
    if (completion.matched) envelope(*completion.matched);
  }
  if (has & kHasError) integer(outcome.error);
  if (has & kHasNewCommunicators) number(outcome.new_communicators.size());
  for (const Communicator& made : outcome.new_communicators) {
    number(made.id);
    number(made.parent);
    number(static_cast<uint8_t>(made.kind));
    number(made.rank);
    members(made.local);
    members(made.remote);
  }
  if (outcome.handled_on) number(*outcome.handled_on);
  if (has & kHasUnsupported) text(outcome.unsupported);
  return *this;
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
}

int64_t decode_integer(FieldDecoder& fields) {
  const uint64_t value = fields.number();
  return static_cast<int64_t>(value >> 1) ^ -static_cast<int64_t>(value & 1);
}

}  // namespace mpirr::format
