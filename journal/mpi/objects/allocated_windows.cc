// Windows whose memory the library allocates. A shared one has a single exposure, from the first byte of any member's
// segment to the last.

#include <algorithm>
#include <cstdlib>

#include "journal/core/memory_records.h"
#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/contexts.h"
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
  pointer = handle_of<void*>(
      origin + op.results.number(key_of(pointer) - origin, is_within && !op.steers() ? memory.size : UINT64_MAX));
  return is_within;
}

void exchange_place(Operation& op, Exposure& memory) {
  memory.address = handle_of<std::byte*>(op.results.number(key_of(memory.address)));
  memory.size = op.results.number(memory.size, PTRDIFF_MAX);
  if (op.is_live() || memory.size == 0) return;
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

// Leaves in `memory` and `base` what the record has.
void exchange_allocation(Operation& op, Exposure& memory, void*& base) {
  exchange_place(op, memory);
  exchange_pointer(op, memory, base);
}

Context& add_allocated_window(Operation& op, MPI_Win made, void* base, Exposure memory, bool shared) {
  Context& window = add_window(op, made);
  window.base = base;
  window.library_owns_memory = true;
  memory.is_shared = shared && window.local.size() > 1;
  memory.is_choice = !shared && memory.size <= kLargestKeptFetch;
  if (memory.size > 0) add_exposure(window, std::move(memory));
  return window;
}

void replay_allocation(Operation& op, MPI_Win* made, void*& base, MPI_Aint size, int unit, bool shared) {
  if (!op.is_marked(Mark::kHasAddress)) return replay_without_address(op, made, base, size, unit, shared);
  Exposure memory;
  exchange_allocation(op, memory, base);
  *made = stand_in_window(base, size, unit, false);
  const Context* const window = &add_allocated_window(op, *made, base, std::move(memory), shared);
  if (window->exposures.empty()) return;
  if (window->exposures.front().is_shared) beware_of_spinning();
  restore_blocks(op);
}

Exposure find_memory(Operation& op, MPI_Win made, void* base, MPI_Aint size, bool shared) {
  if (!op.outcome.unsupported.empty()) return {};
  const int members = op.context->local.size();
  Exposure memory = shared && members > 1 ? all_segments(made, members)
                                          : Exposure{static_cast<std::byte*>(base), static_cast<size_t>(size)};
  if (memory.size == 0 || !is_on_device(memory.address)) return memory;
  op.cannot_replay("a window in device memory");
  return {};
}

void exchange_live_allocation(Operation& op, Context& window, bool shared) {
  if (op.stores()) op.mark(Mark::kHasAddress);
  if (!op.is_marked(Mark::kHasAddress)) return;
  Exposure* const exposure = window.exposures.empty() ? nullptr : &window.exposures.front();
  Exposure place = exposure != nullptr ? Exposure{exposure->address, exposure->size} : Exposure();
  void* base = window.base;
  exchange_allocation(op, place, base);
  if (place.size == 0) return;
  if (op.serves()) return restore_blocks(op);
  if (op.call->keeps_data() || exposure->is_choice) {
    exposure->compare_with_zeros();
    store_stale_blocks(op, window, 0);
  }
  end_blocks(op);
  if (shared && op.call->keeps_data()) window.shared = std::make_unique<SharedWindow>(*exposure, window.local);
}

// The communicator has its recorded members, wherever they are now.
Word allocate_on_one_node(Operation& op) {
  const auto comm = op.argument<MPI_Comm>(3);
  if (op.context->local.size() > 1 && op.outcome.error == MPI_SUCCESS) {
    MPI_Comm node = MPI_COMM_NULL;
    PMPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    const int neighbours = number_of(PMPI_Comm_size, node);
    PMPI_Comm_free(&node);
    if (neighbours < op.context->local.size()) {
      op.stop_unsupported(fmt::format(
          "a window that {} ranks shared, as only {} of them are on this node now; place the ranks as they were",
          op.context->local.size(), neighbours));
    }
  }
  return op.invocation->perform();
}

}  // namespace

namespace clauses {

void may_follow_peers(Operation& op) {
  op.steering.perform = allocate_on_one_node;
  const char* setting = getenv("MPIRR_SHARED_WINDOWS");
  if (setting != nullptr && setting == std::string_view("0") && op.context->local.size() > 1) unsupported(op);
}

void allocates_window(Operation& op, MPI_Win* made, void* base_pointer, MPI_Aint size, MPI_Aint unit, bool shared) {
  void*& base = *static_cast<void**>(base_pointer);
  if (op.has_stand_ins()) return replay_allocation(op, made, base, size, static_cast<int>(unit), shared);
  Context& window = add_allocated_window(op, *made, base, find_memory(op, *made, base, size, shared), shared);
  if (op.steers() && !window.exposures.empty() && window.exposures.front().is_choice) {
    window.decoy = make_decoy();
    if (window.decoy) base = window.base = window.exposures.front().address = window.decoy.get();
  }
  op.each_way([&] { exchange_live_allocation(op, window, shared); });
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
  void* pointer = *static_cast<void**>(base);
  const bool is_known = exchange_pointer(op, exposures.empty() ? none : exposures.front(), pointer);
  if (op.has_stand_ins()) *static_cast<void**>(base) = pointer;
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
