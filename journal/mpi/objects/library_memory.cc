#include "journal/mpi/objects/library_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "journal/core/memory_records.h"
#include "journal/memory/addresses.h"
#include "journal/mpi/describe/clauses.h"

namespace mpirr::journal::mpi {
namespace {

constexpr std::string_view kAllocator = "MPI_Alloc_mem";

struct Allocation {
  size_t size = 0;
  bool is_claimed = false;
};

std::map<uintptr_t, Allocation>& allocations() {
  static auto& all = *new std::map<uintptr_t, Allocation>;
  return all;
}

// Threads may allocate and free in another order than they did.
bool is_taken(uintptr_t address, size_t size) {
  auto before_end = allocations().lower_bound(address + size);
  if (before_end == allocations().begin()) return false;
  --before_end;
  return before_end->first + before_end->second.size > address;
}

// Leaves alone what is zero already, so that new pages stay unallocated until the program touches them.
void clear_memory(std::byte* memory, size_t size) {
  const UntouchedPages untouched({memory, size}, false);
  for (size_t offset = 0; offset < size; offset += kPage) {
    const std::span part(memory + offset, std::min(kPage, size - offset));
    if (!untouched.hold(part) && !is_zero(part)) std::ranges::fill(part, std::byte());
  }
}

// At the same address, if that is wanted and free. In any case as far into a page, since code may depend on that.
std::byte* map_memory(void* recorded, size_t size) {
  const size_t offset = key_of(recorded) % kPage;
  void* const place = keeps_addresses() ? static_cast<std::byte*>(recorded) - offset : nullptr;
  void* pages = mmap(place, offset + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  allocations()[key_of(pages) + offset] = {size, false};
  return static_cast<std::byte*>(pages) + offset;
}

// The library may read files and clocks or call MPI in these functions, which is not the program's doing.
Word forward_unseen(const Invocation& call) {
  const OutsideProgram outside;
  return call.forward();
}

Word allocate_for_program(const Invocation& call) {
  const auto size = call.argument<MPI_Aint>(0);
  auto* const base = call.argument<void**>(2);
  if (size <= 0) return forward_unseen(call);
  if (void* recorded = recorded_address(kAllocator, size); recorded != nullptr && keeps_addresses() && !reruns()) {
    const Unnoticed unnoticed;
    const std::lock_guard lock(state().mutex);
    *base = replay_memory(recorded, size);
    if (*base != nullptr) return MPI_SUCCESS;
  }
  const Word result = forward_unseen(call);
  if (static_cast<int>(result) != MPI_SUCCESS || !keeps_addresses() || is_on_device(*base)) return result;
  record_address(kAllocator, size, *base);
  const OutsideProgram outside;
  clear_memory(static_cast<std::byte*>(*base), size);
  return result;
}

Word free_for_program(const Invocation& call) {
  if (process_mode() == Mode::kReplay) {
    const Unnoticed unnoticed;
    const std::lock_guard lock(state().mutex);
    if (free_replay_memory(call.argument<void*>(0))) return MPI_SUCCESS;
  }
  return forward_unseen(call);
}

}  // namespace

std::byte* replay_memory(void* recorded, size_t size) {
  if (keeps_addresses() && !is_taken(key_of(recorded), size) && claim_recorded_range(recorded, size)) {
    allocations()[key_of(recorded)] = {size, true};
    return static_cast<std::byte*>(recorded);
  }
  // MPICH 4.0 maps some windows at a random address of its own choice, outside the ranges that a replay keeps free.
  std::byte* memory = map_memory(recorded, size);
  if (keeps_addresses() && memory != recorded) {
    notify("memory that the MPI library allocates for the program lies at another address than recorded");
  }
  return memory;
}

bool free_replay_memory(void* memory) {
  const auto found = allocations().extract(key_of(memory));
  if (!found) return false;
  const auto [size, is_claimed] = found.mapped();
  const size_t offset = key_of(memory) % kPage;
  std::byte* const pages = static_cast<std::byte*>(memory) - offset;
  if (is_claimed) {
    mprotect(pages, offset + size, PROT_READ | PROT_WRITE);  // The program may have left them protected.
    release_recorded_range(memory, size);
  } else {
    munmap(pages, offset + size);
  }
  return true;
}

namespace clauses {

void allocates_memory(Invocation& call) { call.replacement = allocate_for_program; }
void frees_memory(Invocation& call) { call.replacement = free_for_program; }

}  // namespace clauses
}  // namespace mpirr::journal::mpi
