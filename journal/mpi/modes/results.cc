// The results of a call, in the order in which they are stored and served.

#include <cmath>
#include <cstdlib>

#include "journal/core/waiting.h"
#include "journal/mpi/modes/failures.h"
#include "journal/mpi/modes/modes.h"
#include "journal/mpi/objects/digest.h"
#include "journal/mpi/objects/orphans.h"
#include "journal/mpi/objects/requests.h"
#include "journal/mpi/objects/windows.h"

namespace mpirr::journal::mpi {
namespace {

// Whole seconds are converted apart, since a double cannot hold the nanoseconds since 1970.
[[gnu::noinline]] void exchange_seconds(Operation& op) {
  constexpr int64_t kBillion = 1'000'000'000;
  std::optional<Pace> found;
  if (op.stores() && op.reads_clock) {
    const auto seconds = std::bit_cast<double>(op.result);
    const auto whole = static_cast<int64_t>(seconds);
    found = find_pace(kMpiClock, whole * kBillion + std::llround((seconds - whole) * kBillion));
    if (found) op.mark(Mark::kIsPaced);
  }
  if (!op.is_marked(Mark::kIsPaced)) {
    op.result = op.results.number(op.result);
    return;
  }
  Pace pace = found.value_or(Pace());
  op.results.exchange(pace.first_ns, pace.step_ns);
  const auto [whole, rest] = std::div(keep_pace(kMpiClock, pace), kBillion);
  op.result = std::bit_cast<Word>(static_cast<double>(whole) + static_cast<double>(rest) / kBillion);
}

void exchange_digest(Operation& op) {
  if (op.stores()) {
    op.mark(Mark::kHasWideDigest);
    op.details.digest = op.digest.value_or(0);
    if (!op.digest) return op.mark(Mark::kLacksDigest);
    if (has_padding(op.transfer.inputs)) op.mark(Mark::kDigestOmitsPadding);
    return;
  }
  const bool is_wide = op.is_marked(Mark::kHasWideDigest);
  const uint64_t recorded = is_wide ? op.served_digest : op.results.number(0);
  if (op.digest && (is_wide ? *op.digest : static_cast<uint32_t>(*op.digest)) != recorded &&
      (op.is_marked(Mark::kDigestOmitsPadding) || !has_padding(op.transfer.inputs))) {
    op.call->differ("the data that the rank sends differs from the recording");
  }
}

void exchange_outputs(const Description& description, Operation& op) {
  if (op.serves() && op.poll_flag != nullptr) {
    *op.poll_flag = !op.outcome.failed_poll;
    if (op.poll_index != nullptr) *op.poll_index = MPI_UNDEFINED;
  }
  if (op.outcome.failed_poll) return;

  if (!op.transfer.inputs.empty() && description.form != CallForm::kPersistent) {
    if (!op.overwrites_input) take_digest(op);
    op.each_way([&] { exchange_digest(op); });
  }
  if (description.form == CallForm::kNonblocking || description.form == CallForm::kPersistent) {
    make_request(op);
  } else if (op.fetches_from) {
    begin_fetch(op);
  } else if (description.kind != CallKind::kCompleteAll && description.kind != CallKind::kCompleteAny) {
    if (op.status != nullptr) op.exchange(*op.status);
    op.outcome.matched = op.deliver(op.transfer, op.status != nullptr ? *op.status : MPI_Status{});
  }
  if (description.after != nullptr) description.after(op);
}

}  // namespace

void take_digest(Operation& op) {
  if (!op.is_marked(Mark::kLacksDigest)) op.digest = digest_of(op.transfer.inputs, &op.details.non_finite);
}

void exchange_results(const Description& description, Operation& op) {
  if (op.invocation->returns_double) exchange_seconds(op);
  const bool has_results = took_effect(op.outcome.error);
  if (op.has_stand_ins() && sends_from_shared_window(op)) op.overwrites_input = true;
  if (op.has_stand_ins() && op.overwrites_input && has_results) take_digest(op);
  exchange_windows(op);
  if (has_results) exchange_outputs(description, op);
  if (op.is_marked(Mark::kHasFailureOutputs)) exchange_failure(op);
  if (op.serves() || !state().orphans.empty()) exchange_orphans(op);
}

}  // namespace mpirr::journal::mpi
