// Windows whose memory the library allocates. A shared one has a single exposure, from the first byte of any member's
// segment to the last.

#include <algorithm>
#include <cstdlib>

#include "journal/core/memory_records.h"
#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/library_memory.h"
#include "journal/mpi/objects/stand_ins.h"
#include "journal/mpi/objects/window_blocks.h"
#include "journal/mpi/objects/windows.h"

namespace mpirr::journal::mpi {
namespace {

Exposure all_segments(MPI_Win window, int members) {
  uintptr_t begin = UINTPTR_MAX;
  uintptr_t end = 0;
  for (int member = 0; member < members; ++member) {
    MPI_Aint size = 0;
    int unit = 0;
    void* base = nullptr;
    PMPI_Win_shared_query(window, member, &size, &unit, &base);
    if (size <= 0) continue;
    begin = std::min(begin, key_of(base));
    end = std::max(end, key_of(base) + size);
  }
  if (begin >= end) return {};
  return {.address = handle_of<std::byte*>(begin), .size = end - begin};
}

// Libraries give any pointer at all for a segment of no bytes. Returns whether this one leads to the memory.
bool exchange_pointer(Operation& op, const Exposure& memory, void*& pointer) {
  const uintptr_t start = key_of(memory.address);
  const bool is_within = op.results.number(memory.size > 0 && key_of(pointer) - start <= memory.size) != 0;
  const uintptr_t origin = is_within ? start : 0;
  pointer =
      handle_of<void*>(origin + op.results.number(key_of(pointer) - origin, is_within ? memory.size : UINT64_MAX));
  return is_within;
}

void exchange_place(Operation& op, Exposure& memory) {
  memory.address = handle_of<std::byte*>(op.results.number(key_of(memory.address)));
  memory.size = op.results.number(memory.size, PTRDIFF_MAX);
  if (op.stores() || memory.size == 0) return;
  memory.address = replay_memory(memory.address, memory.size);
  if (memory.address == nullptr)
    op.stop_unsupported(fmt::format("a window of {} bytes in so little memory", memory.size));
}

// Before a replay had the address, the library allocated for it too.
void replay_without_address(Operation& op, MPI_Win* made, void*& base, MPI_Aint size, int unit, bool shared) {
  *made = stand_in_allocated_window(&base, size, unit, shared);
  Context& window = add_window(op, *made);
  window.base = base;
  if (size > 0) add_exposure(window, {static_cast<std::byte*>(base), static_cast<size_t>(size)});
}

}  // namespace

namespace clauses {

void may_follow_peers(Operation& op) {
  const char* setting = getenv("MPIRR_SHARED_WINDOWS");
  if (setting != nullptr && setting == std::string_view("0") && op.context->local.size() > 1) unsupported(op);
}

void allocates_window(Operation& op, MPI_Win* made, void* base_pointer, MPI_Aint size, MPI_Aint unit, bool shared) {
  void*& base = *static_cast<void**>(base_pointer);
  if (op.stores()) op.mark(Mark::kHasAddress);
  if (!op.is_marked(Mark::kHasAddress)) return replay_without_address(op, made, base, size, unit, shared);

  Exposure memory;
  if (op.stores() && op.outcome.unsupported.empty()) {
    const int members = op.context->local.size();
    memory = shared && members > 1 ? all_segments(*made, members)
                                   : Exposure{static_cast<std::byte*>(base), static_cast<size_t>(size)};
    if (memory.size > 0 && is_on_device({memory.address})) {
      op.cannot_replay("a window in device memory");
      memory = {};
    }
  }
  exchange_place(op, memory);
  exchange_pointer(op, memory, base);
  if (op.has_stand_ins()) *made = stand_in_window(base, size, static_cast<int>(unit), false);
  Context& window = add_window(op, *made);
  window.base = base;
  window.library_owns_memory = true;
  if (memory.size == 0) return;

  Exposure& exposure = add_exposure(window, std::move(memory));
  exposure.is_shared = shared && window.local.size() > 1;
  if (op.serves() && exposure.is_shared) beware_of_spinning();
  if (op.serves()) return restore_blocks(op);
  exposure.compare_with_zeros();
  store_stale_blocks(op, window, 0);
  end_blocks(op);
  if (shared) window.shared = std::make_unique<SharedWindow>(exposure, window.local);
}

void seeks_segment(Operation& op) {
  op.local_work = [](Operation& replayed) {
    if (!replayed.is_marked(Mark::kHasAddress)) static_cast<void>(replayed.invocation->perform());
  };
}

bool gives_segment_place(Operation& op, MPI_Aint* size, void* base) {
  if (op.stores()) op.mark(Mark::kHasAddress);
  if (!op.is_marked(Mark::kHasAddress)) return false;
  gives(op, size);
  const std::vector<Exposure>& exposures = op.context->exposures;
  static const Exposure none;
  const bool is_known = exchange_pointer(op, exposures.empty() ? none : exposures.front(), *static_cast<void**>(base));
  // From MPI 4.1, a library may show the memory of peers in any window.
  if (!is_known && *size > 0) unsupported(op);
  return true;
}

void frees_window(Operation& op, const MPI_Win* window) {
  frees(op, window);
  op.synchronizes_window = true;
  // In a replay, another thread may have yet to restore blocks.
  if (!op.context->library_owns_memory || !op.is_live()) return;
  op.context->shared.reset();
  op.context->exposures.clear();
}

void frees_window_memory(Operation& op) {
  const Context& window = *op.context;
  if (window.library_owns_memory && !window.exposures.empty()) free_replay_memory(window.exposures.front().address);
}

}  // namespace clauses
}  // namespace mpirr::journal::mpi
