#include "journal/mpi/objects/windows.h"

#include <algorithm>

#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/contexts.h"
#include "journal/mpi/objects/stand_ins.h"

namespace mpirr::journal::mpi {
namespace {

// Programs also order one-sided calls by messages and collectives. Looking at every window then would be too slow.
constexpr size_t kSmallExposure = 16 << 10;

bool may_order_accesses(CallKind kind) {
  using enum CallKind;
  return kind != kLocal && kind != kInit && kind != kFinalize && kind != kAbort && kind != kOneSided && kind != kFile;
}

// Calls visit(window, index of the exposure) for the memory that this call may make visible.
template <typename Visit>
void for_each_ordered(Operation& op, Visit visit) {
  const bool orders = may_order_accesses(op.head.kind);
  for (Context* window : state().windows) {
    const bool whole =
        op.orders_all_windows || (op.synchronizes_window && window == op.context && !op.outcome.failed_poll);
    for (size_t index = 0; index < window->exposures.size(); ++index) {
      const Exposure& exposure = window->exposures[index];
      if (!whole && (!orders || exposure.size > kSmallExposure)) continue;
      // Programs get away with freeing a window's memory before the window.
      if (can_read(exposure.address, exposure.size)) visit(*window, index);
    }
  }
}

void mark_changed_blocks(Exposure& exposure) {
  for (size_t offset = 0; offset < exposure.size; offset += kWindowBlock) {
    uint64_t& hash = exposure.block_hashes[offset / kWindowBlock];
    const Bytes block(exposure.address + offset, std::min(kWindowBlock, exposure.size - offset));
    if (hash != kStaleBlock && hash != hash_block(block)) hash = kStaleBlock;
  }
}

Region blocks_of(const Exposure& exposure, size_t first, size_t count) {
  const size_t offset = first * kWindowBlock;
  return {exposure.address + offset, std::min(count * kWindowBlock, exposure.size - offset)};
}

void store_changed_blocks(Operation& op, Context& window, size_t index) {
  Exposure& exposure = window.exposures[index];
  mark_changed_blocks(exposure);
  std::vector<uint64_t>& hashes = exposure.block_hashes;
  for (auto run = hashes.begin(); (run = std::find(run, hashes.end(), kStaleBlock)) != hashes.end();) {
    const auto end = std::find_if(run, hashes.end(), [](uint64_t hash) { return hash != kStaleBlock; });
    const size_t first = run - hashes.begin();
    const size_t count = end - run;
    for (const size_t number : {size_t{window.id}, index, first, count}) op.results.number(number);
    Region region = blocks_of(exposure, first, count);
    region.block_hashes = &*run;
    op.carry(region);
    op.stores_for_others = true;
    run = end;
  }
}

void restore_changed_blocks(Operation& op, CommunicatorId id) {
  const std::vector<Context*>& windows = state().windows;
  const auto window = std::find_if(windows.begin(), windows.end(), [&](Context* each) { return each->id == id; });
  const uint64_t index = op.results.number(0);
  if (window == windows.end() || index >= (*window)->exposures.size()) {
    op.diverge(fmt::format("window #{} to have memory", id), "none");
  }
  const Exposure& exposure = (*window)->exposures[index];
  const uint64_t first = op.results.number(0, (exposure.size - 1) / kWindowBlock);
  op.carry(blocks_of(exposure, first, op.results.number(0, exposure.size)));
}

[[gnu::noinline]] void store_windows(Operation& op) {
  for_each_ordered(op, [&](Context& window, size_t index) { store_changed_blocks(op, window, index); });
}

[[gnu::noinline]] void restore_windows(Operation& op) {
  while (const CommunicatorId id = op.results.number(0, UINT32_MAX)) restore_changed_blocks(op, id);
}

void expose(Operation& op, Context& window, void* base, MPI_Aint size) {
  if (size <= 0 || window.id == format::kNoCommunicator) return;
  Exposure exposure{static_cast<std::byte*>(base), static_cast<size_t>(size)};
  if (is_on_device({exposure.address})) return op.cannot_replay("a window in device memory");
  if (op.stores()) {
    if (!can_read(base, size)) return op.cannot_replay("a window that reaches into memory which cannot be read");
    exposure.block_hashes.assign((size + kWindowBlock - 1) / kWindowBlock, kStaleBlock);
  }
  window.exposures.push_back(std::move(exposure));
}

Context& add_window(Operation& op, MPI_Win made) {
  Context& window = add_context_like_parent(op, Context::Kind::kWindow, key_of(made));
  if (window.id != format::kNoCommunicator) state().windows.push_back(&window);
  return window;
}

void accesses(Operation& op, const Data& data, int target, MPI_Aint displacement) {
  op.head.send = {neutral_rank(target), 0, size_of(data)};
  // In a dynamic window it is an address, which differs from run to run.
  if (!op.context->dynamic) op.mix(displacement);
}

}  // namespace

[[gnu::noinline]] void note_changed_windows(Operation& op) {
  if (op.head.form == CallForm::kPoll) return;  // It tells peers nothing.
  for_each_ordered(op, [](Context& window, size_t index) { mark_changed_blocks(window.exposures[index]); });
}

// Runs of blocks, each led by its window's id, and then kNoCommunicator.
void exchange_windows(Operation& op) {
  if (op.serves()) return restore_windows(op);
  if (!state().windows.empty()) store_windows(op);
  op.results.number(format::kNoCommunicator);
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
  op.carry(fetch.mapped().output);
  op.stores_for_others = true;
}

namespace clauses {

void makes_window(Operation& op, MPI_Win* made, void* base, MPI_Aint size, MPI_Aint unit) {
  if (op.has_stand_ins()) *made = stand_in_window(base, size, static_cast<int>(unit), false);
  Context& window = add_window(op, *made);
  window.base = base;
  expose(op, window, base, size);
}

void makes_dynamic_window(Operation& op, MPI_Win* made) {
  if (op.has_stand_ins()) *made = stand_in_window(MPI_BOTTOM, 0, 1, true);
  add_window(op, *made).dynamic = true;
}

void allocates_window(Operation& op, MPI_Win* made, void* base, MPI_Aint size, MPI_Aint unit, bool shared) {
  if (op.has_stand_ins()) *made = stand_in_allocated_window(base, size, static_cast<int>(unit), shared);
  Context& window = add_window(op, *made);
  window.base = *static_cast<void**>(base);
  window.library_owns_memory = true;
  if (op.outcome.unsupported.empty()) expose(op, window, window.base, size);
}

void reads_window_attribute(Invocation& call, int key) {
  call.leaves_record = key == MPI_WIN_BASE || key == MPI_WIN_SIZE || key == MPI_WIN_DISP_UNIT ||
                       key == MPI_WIN_CREATE_FLAVOR || key == MPI_WIN_MODEL;
}

void gives_window_attribute(Operation& op, int key, void* value, int* flag) {
  gives(op, flag);
  if (*flag == 0) return;
  void*& pointer = *static_cast<void**>(value);
  if (op.has_stand_ins()) pointer = key == MPI_WIN_BASE ? op.context->base : &op.context->attributes[key];
  if (key == MPI_WIN_SIZE) {
    gives(op, static_cast<MPI_Aint*>(pointer));
  } else if (key != MPI_WIN_BASE) {
    gives(op, static_cast<int*>(pointer));
  }
}

void loads_from_peers(Operation& op) {
  if (op.context->local.size() > 1) op.cannot_replay(op.head.function);
}

void frees_window(Operation& op, const MPI_Win* window) {
  frees(op, window);
  op.synchronizes_window = true;
  // In a replay, another thread may have yet to restore blocks.
  if (op.context->library_owns_memory && op.is_live()) op.context->exposures.clear();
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
  if (has_origin && target != MPI_PROC_NULL) op.reads(data);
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
