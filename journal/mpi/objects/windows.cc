#include "journal/mpi/objects/windows.h"

#include <algorithm>

#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/contexts.h"
#include "journal/mpi/objects/stand_ins.h"
#include "journal/mpi/objects/window_blocks.h"

namespace mpirr::journal::mpi {
namespace {

// Programs also order one-sided calls by messages and collectives. Looking at every window then would be too slow.
constexpr size_t kSmallExposure = 16 << 10;

bool may_order_accesses(CallKind kind) {
  using enum CallKind;
  return kind != kLocal && kind != kInit && kind != kFinalize && kind != kAbort && kind != kOneSided && kind != kFile;
}

// Whether a peer can tell from this call that the rank has got here. A wait only ends what an earlier call began.
bool may_release_peers(const Operation& op) {
  using enum CallKind;
  const CallKind kind = op.head.kind;
  if (kind == kLocal) return !op.requests.empty();  // MPI_Pready
  return kind == kOneSided || (may_order_accesses(kind) && kind != kCompleteAll && kind != kCompleteAny);
}

// Whether the rank can tell from this call that a peer has got somewhere.
bool may_have_awaited_peers(const Operation& op) {
  const format::CallHead& head = op.head;
  if (head.kind == CallKind::kSend && head.send_mode != SendMode::kSynchronous) return false;
  return may_order_accesses(head.kind) && head.kind != CallKind::kStart && !op.outcome.failed_poll &&
         (head.form == CallForm::kBlocking || head.form == CallForm::kPoll);
}

template <typename Visit>
void for_each_shared(Visit visit) {
  for (Context* window : state().windows) {
    if (window->shared) visit(*window);
  }
}

// Calls visit(window, index of the exposure) for the memory that this call may make visible.
template <typename Visit>
void for_each_ordered(Operation& op, Visit visit) {
  const bool orders = may_order_accesses(op.head.kind);
  for (Context* window : state().windows) {
    if (window->shared) continue;
    const bool whole =
        op.orders_all_windows || (op.synchronizes_window && window == op.context && !op.outcome.failed_poll);
    for (size_t index = 0; index < window->exposures.size(); ++index) {
      const Exposure& exposure = window->exposures[index];
      if (!exposure.is_choice && !op.call->keeps_data()) continue;
      if (!whole && (!orders || exposure.size > kSmallExposure)) continue;
      // Programs get away with freeing a window's memory before the window.
      if (can_read(exposure.address, exposure.size)) visit(*window, index);
    }
  }
}

[[gnu::noinline]] void store_windows(Operation& op) {
  for_each_ordered(op, [&](Context& window, size_t index) {
    window.exposures[index].compare_all(kStaleBlock);
    store_stale_blocks(op, window, index);
  });
  if (op.head.kind == CallKind::kFinalize)
    for_each_shared([](Context& window) { window.shared->stop_awaiting_members(); });
  if (!may_have_awaited_peers(op)) return;
  for_each_shared([&](Context& window) {
    if (window.shared->acquire()) store_stale_blocks(op, window, 0);
  });
}

void expose(Operation& op, Context& window, void* base, MPI_Aint size) {
  if (size <= 0 || window.id == format::kNoCommunicator) return;
  Exposure exposure{static_cast<std::byte*>(base), static_cast<size_t>(size)};
  if (is_on_device(base)) return op.cannot_replay("a window in device memory");
  exposure.is_choice = !window.dynamic && exposure.size <= kLargestKeptFetch;
  if (op.call->keeps_data() || (op.call->is_to_be_stored() && exposure.is_choice)) {
    if (!can_read(base, size)) return op.cannot_replay("a window that reaches into memory which cannot be read");
    exposure.block_hashes.assign(exposure.block_count(), kStaleBlock);
  }
  add_exposure(window, std::move(exposure));
}

void accesses(Operation& op, const Data& data, int target, MPI_Aint displacement) {
  op.head.send = {neutral_rank(target), 0, size_of(data)};
  // In a dynamic window it is an address, which differs from run to run.
  if (!op.context->dynamic) op.mix(displacement);
}

}  // namespace

Context& add_window(Operation& op, MPI_Win made) {
  Context& window = add_context_like_parent(op, Context::Kind::kWindow, key_of(made));
  if (window.id != format::kNoCommunicator) state().windows.push_back(&window);
  return window;
}

Exposure& add_exposure(Context& window, Exposure exposure) {
  for_each_shared([&](Context& other) {
    if (other.shared->shares_page_with(exposure)) other.shared->stop_tracking("another window has memory in it");
  });
  return window.exposures.emplace_back(std::move(exposure));
}

[[gnu::noinline]] bool sends_from_shared_window(const Operation& op) {
  for (const Context* window : state().windows) {
    if (window->exposures.empty() || !window->exposures.front().is_shared) continue;
    for (const Region& input : op.transfer.inputs) {
      if (!window->exposures.front().part_of(input.hull()).empty()) return true;
    }
  }
  return false;
}

[[gnu::noinline]] void note_changed_windows(Operation& op) {
  if (!op.call->keeps_data()) abandon_shared_windows();
  if (op.head.form == CallForm::kPoll) return;  // It tells peers nothing.
  for_each_ordered(op, [](Context& window, size_t index) { window.exposures[index].compare_all(kStaleBlock); });
  if (!may_release_peers(op)) return;
  for_each_shared([&](Context& window) {
    if (op.head.form != CallForm::kBlocking || op.fetches_from) {
      for (const Region& output : op.transfer.outputs) window.shared->expect_delivery(output);
    }
    window.shared->release();
  });
}

void exchange_windows(Operation& op) {
  op.each_way([&] {
    if (op.serves()) return restore_blocks(op);
    if (!state().windows.empty()) store_windows(op);
    end_blocks(op);
  });
}

[[gnu::noinline]] void note_delivery(const Region& region) {
  for_each_shared([&](Context& window) { window.shared->note_delivery(region); });
}

[[gnu::noinline]] void note_deliveries(Operation& op) {
  for (const Region& region : op.payload) {
    if (region.block_hashes == nullptr) note_delivery(region);
  }
}

[[gnu::noinline]] void abandon_shared_windows() {
  const std::lock_guard lock(state().mutex);
  for_each_shared([](Context& window) {
    window.shared->stop_tracking("the journal of one of its ranks keeps no more data");
    window.shared.reset();
  });
}

[[gnu::noinline]] uint64_t begin_fetch(Operation& op) {
  const uint64_t ordinal = op.results.number(++state().last_fetch);
  for (Region& output : op.transfer.outputs) op.context->fetches[ordinal] = {op.fetches_from.value_or(0), output};
  op.transfer.clear();
  return ordinal;
}

[[gnu::noinline]] void end_fetch(Operation& op, Context& context, uint64_t ordinal) {
  auto fetch = context.fetches.extract(ordinal);
  if (!fetch) return;
  op.carry_choice(Choice::kFetch, fetch.mapped().output);
  op.stores_for_others = true;
}

namespace clauses {

void lends_memory(Operation& op, MPI_Aint size) {
  if (size <= 0 || std::cmp_greater(size, kLargestKeptFetch)) return;
  op.steering.perform = [](Operation& steered) {
    void*& base = steered.argument<void*>(0);
    if (!is_on_device(base)) steered.steering.decoy = make_decoy();
    void* const programs = steered.steering.decoy ? std::exchange(base, steered.steering.decoy.get()) : base;
    const Word result = steered.invocation->perform();
    base = programs;
    return result;
  };
}

void makes_window(Operation& op, MPI_Win* made, void* base, MPI_Aint size, MPI_Aint unit) {
  if (op.has_stand_ins()) *made = stand_in_window(base, size, static_cast<int>(unit), false);
  Context& window = add_window(op, *made);
  window.base = base;
  if (op.steers()) window.decoy = std::move(op.steering.decoy);
  expose(op, window, base, size);
}

void makes_dynamic_window(Operation& op, MPI_Win* made) {
  if (op.has_stand_ins()) *made = stand_in_window(MPI_BOTTOM, 0, 1, true);
  add_window(op, *made).dynamic = true;
}

void reads_window_attribute(Invocation& call, int key) {
  call.leaves_record = key == MPI_WIN_BASE || key == MPI_WIN_SIZE || key == MPI_WIN_DISP_UNIT ||
                       key == MPI_WIN_CREATE_FLAVOR || key == MPI_WIN_MODEL;
}

void gives_window_attribute(Operation& op, int key, void* value, int* flag) {
  gives(op, flag);
  if (*flag == 0) return;
  void*& pointer = *static_cast<void**>(value);
  if (op.serves()) pointer = key == MPI_WIN_BASE ? op.context->base : &op.context->attributes[key];
  if (key == MPI_WIN_SIZE) {
    gives(op, static_cast<MPI_Aint*>(pointer));
  } else if (key != MPI_WIN_BASE) {
    gives(op, static_cast<int*>(pointer));
  }
}

// Stored blocks name their memory by its place in the window, so other threads depend on these two.
void attaches(Operation& op, void* base, MPI_Aint size) {
  expose(op, *op.context, base, size);
  op.stores_for_others = true;
}

void detaches(Operation& op, const void* base) {
  std::vector<Exposure>& exposures = op.context->exposures;
  const auto found = std::find_if(exposures.begin(), exposures.end(), [&](auto& each) { return each.address == base; });
  if (found == exposures.end()) return;
  op.detached = std::move(*found);
  exposures.erase(found);
  op.stores_for_others = true;
}

void addresses(Operation& op, int target) { op.head.send = Envelope{neutral_rank(target)}; }

void puts(Operation& op, const Data& data, int target, MPI_Aint displacement) {
  const bool has_origin = op.head.reduction != format::Reduction::kNoOp;
  accesses(op, has_origin ? data : Data{}, target, displacement);
  if (!has_origin || target == MPI_PROC_NULL) return;
  op.reads(data);
  // The library may write at any time until the epoch ends, and from any rank.
  if (op.context->shared) op.context->shared->stop_tracking("one-sided calls write to it");
}

void gets(Operation& op, const Data& data, int target, MPI_Aint displacement) {
  accesses(op, data, target, displacement);
  if (target != MPI_PROC_NULL) op.writes(data);
  op.fetches_from = target;
}

void synchronizes(Operation& op, int target) {
  if (target != kEveryTarget) addresses(op, target);
  op.synchronizes_window = target == kEveryTarget || target == op.context->rank;
}

// The ordinals are stored, since threads may have begun their fetches in another order.
void fetched(Operation& op, int target) {
  std::map<uint64_t, Fetch>& fetches = op.context->fetches;
  if (op.serves()) {
    while (const uint64_t ordinal = op.results.number(0)) {
      if (!fetches.contains(ordinal)) op.diverge("the call to complete a fetch", "that no thread has begun it");
      end_fetch(op, *op.context, ordinal);
    }
    return;
  }
  for (auto next = fetches.begin(); next != fetches.end() && next->first <= op.last_fetch;) {
    const auto& [ordinal, fetch] = *next++;
    if (target == kEveryTarget || target == fetch.target) end_fetch(op, *op.context, op.results.number(ordinal));
  }
  op.results.number(0);
}

}  // namespace clauses
}  // namespace mpirr::journal::mpi
