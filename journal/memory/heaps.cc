#include "journal/memory/heaps.h"

#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "journal/core/crossing.h"
#include "journal/core/modules.h"
#include "journal/core/stop.h"
#include "journal/memory/pool.h"

extern "C" [[gnu::visibility("default")]] void* __curbrk;

namespace mpirr::journal {
namespace {

// Unless it is told to, glibc maps no block whose size and alignment together are below 128 KiB.
constexpr size_t kLeastMappedBlock = 60 << 10;

constinit bool are_heaps_apart = false;
constinit bool has_library_heap = false;
constinit Zone program_zone;
constinit Zone library_zone;
constinit Pool library_pool(&library_zone);
constinit ModuleRange loader;
constinit uint64_t trace_of_heap = 0;
constinit void* end_of_heap = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool owns_heap = false;

// The place in the program's zone of each block that was moved there.
constinit CountedMutex moved_mutex;
std::map<const void*, Span>* moved_blocks = nullptr;

// Whoever comes after us. Until that is known there is no memory, which dlsym does without before glibc 2.34.
struct NextAllocator {
  void* (*malloc)(size_t) = nullptr;
  void* (*calloc)(size_t, size_t) = [](size_t, size_t) -> void* { return nullptr; };
  void* (*realloc)(void*, size_t) = nullptr;
  void (*free)(void*) = [](void*) {};
  void* (*memalign)(size_t, size_t) = nullptr;
  void* (*aligned_alloc)(size_t, size_t) = nullptr;
  void* (*valloc)(size_t) = nullptr;
  int (*posix_memalign)(void**, size_t, size_t) = nullptr;
  size_t (*malloc_usable_size)(void*) = nullptr;
};
constinit NextAllocator next_allocator;
constinit bool knows_next_allocator = false;

// All at the first use of one, since a later dlsym would free the message of an earlier failure.
[[gnu::noinline]] void find_next_allocator() {
  knows_next_allocator = true;
  next_allocator = {MPIRR_LIBC(malloc), MPIRR_LIBC(calloc),         MPIRR_LIBC(realloc),
                    MPIRR_LIBC(free),   MPIRR_LIBC(memalign),       MPIRR_LIBC(aligned_alloc),
                    MPIRR_LIBC(valloc), MPIRR_LIBC(posix_memalign), MPIRR_LIBC(malloc_usable_size)};
}

const NextAllocator& next() {
  if (!knows_next_allocator) find_next_allocator();
  return next_allocator;
}

bool allocates_for_library() {
  if (current_thread.has_crossed || current_thread.is_in_mpi) forget_left_crossing(__builtin_frame_address(0));
  return current_thread.has_crossed || current_thread.is_librarys();
}

void trace_address(const void* address) {
  trace_of_heap = (trace_of_heap + reinterpret_cast<uintptr_t>(address)) * 0x9e3779b97f4a7c15;
}

// The hooks of UCX and Open MPI run when glibc moves the heap's end, but not in a replay.
[[gnu::noinline]] void wipe_after_hooks() {
  end_of_heap = __curbrk;
  std::array<std::byte, 16 << 10> below;
  explicit_bzero(below.data(), below.size());
  run_aside([] { return 0; });
}

[[gnu::always_inline]] inline void note_glibc_call() {
  if (__curbrk != end_of_heap && owns_heap) wipe_after_hooks();
}

Span forget_moved_block(const void* block) {
  const std::lock_guard lock(moved_mutex);
  const auto found = moved_blocks->extract(block);
  return found ? found.mapped() : Span();
}

// glibc's header says how far into its mapping a block's chunk starts, how long it is, and in bit 1 that it has one.
Span mapping_of_block(const void* block) {
  const auto* const header = static_cast<const size_t*>(block) - 2;
  if (block == nullptr || (header[1] & 2) == 0) return {};
  const auto chunk = reinterpret_cast<uintptr_t>(header);
  const uintptr_t begin = (chunk - header[0]) & -kPageSize;
  return {begin, round_up(chunk + (header[1] & -8), kPageSize) - begin};
}

// Nothing in a mapped block's header depends on where it lies. The move is made by number, as UCX 1.13's hook on
// mremap drops the new address, and only onto pages that are ours.
void* move_to_zone(void* block, size_t alignment) {
  const Span from = mapping_of_block(block);
  if (from.size == 0) return block;
  const OutsideProgram outside;
  Span place = from;
  if (program_zone.holds(block)) {
    program_zone.take(place);  // realloc has left it where it was.
  } else {
    const size_t slack = alignment > kPageSize ? alignment : 0;
    const uintptr_t lead = reinterpret_cast<uintptr_t>(block) - from.begin;
    place = program_zone.take(from.size + 2 * slack);
    const uintptr_t to = slack == 0 ? place.begin : round_up(place.begin + slack, slack) - lead;
    const long held = syscall(SYS_mmap, to, from.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (place.size == 0 || held != static_cast<long>(to) ||
        syscall(SYS_mremap, from.begin, from.size, from.size, MREMAP_MAYMOVE | MREMAP_FIXED, to) != held) {
      if (held != -1) syscall(SYS_munmap, held, from.size);
      return block;
    }
    block = reinterpret_cast<void*>(to + lead);
  }
  const std::lock_guard lock(moved_mutex);
  (*moved_blocks)[block] = place;
  return block;
}

[[gnu::noinline]] void tell_of_other_thread() {
  static constinit std::atomic_flag is_told;
  if (runtime.mode != Mode::kReplay || !current_thread.adopted || is_told.test_and_set()) return;
  warn_replay("a second thread allocates memory, which will not have its recorded addresses");
}

// `ask` gets the block from glibc. What the loader allocates depends on all that is loaded, so it is nobody's.
template <typename Ask>
[[gnu::noinline]] void* allocate_apart(size_t size, size_t alignment, bool is_zeroed, const void* caller, Ask ask) {
  if (allocates_for_library() || loader.holds(reinterpret_cast<uintptr_t>(caller))) {
    void* const block = has_library_heap ? library_pool.allocate(size, alignment, is_zeroed) : nullptr;
    return block != nullptr ? block : ask();
  }
  if (!owns_heap) {
    tell_of_other_thread();
    return ask();
  }
  void* const block = std::max(size, alignment) < kLeastMappedBlock ? ask() : run_aside([&] {
    void* const asked = ask();
    const ErrnoKeeper keeper;
    return move_to_zone(asked, alignment);
  });
  trace_address(block);
  note_glibc_call();
  return block;
}

// It must end in a tail call, as sanitizers go by the caller of malloc.
template <typename Ask>
[[gnu::always_inline]] inline void* allocate_block(size_t size, size_t alignment, bool is_zeroed, Ask ask) {
  return are_heaps_apart ? allocate_apart(size, alignment, is_zeroed, __builtin_return_address(0), ask) : ask();
}

// The old pages really go. UCX tries its hooks in this way, and takes over malloc if they see nothing.
[[gnu::noinline]] void* reallocate_for_library(void* old, size_t size) {
  const size_t usable = Pool::usable_size(old);
  if (size != 0 && size <= usable) return old;
  void* const block = size != 0 ? malloc(size) : nullptr;
  if (block != nullptr) std::memcpy(block, old, usable);
  if (block != nullptr || size == 0) library_pool.release(old, false);
  return block;
}

[[gnu::noinline]] void* reallocate_for_program(void* old, size_t size) {
  const auto ask = [=] { return next().realloc(old, size); };
  const bool is_programs = owns_heap && !allocates_for_library();
  void* const block = !program_zone.holds(old) && (size < kLeastMappedBlock || !is_programs) ? ask() : run_aside([&] {
    const Span place = forget_moved_block(old);
    void* const asked = ask();
    const ErrnoKeeper keeper;
    if (asked != nullptr || size == 0) program_zone.give_back(place);
    return move_to_zone(asked, 0);
  });
  if (is_programs) trace_address(block);
  note_glibc_call();
  return block;
}

[[gnu::noinline]] void free_in_zone(void* block) {
  run_aside([=] {
    const ErrnoKeeper keeper;
    if (library_zone.holds(block)) return library_pool.release(block), 0;
    const Span place = forget_moved_block(block);
    next().free(block);
    return program_zone.give_back(place), 0;
  });
}

// In the order in which they are taken, since all allocate from our own pool.
void for_each_heap_lock(void (CountedMutex::*action)()) {
  for (CountedMutex* each :
       {&moved_mutex, &program_zone.mutex(), &library_pool.mutex(), &library_zone.mutex(), &own_pool().mutex()}) {
    (each->*action)();
  }
}

bool is_in_libc(const void* function) {
  return module_holding(function).range.holds(reinterpret_cast<uintptr_t>(dlsym(RTLD_NEXT, "gnu_get_libc_version")));
}

}  // namespace

MPIRR_INTERPOSE(void*, malloc, (size_t size)) {
  return allocate_block(size, 0, false, [=] { return next().malloc(size); });
}

MPIRR_INTERPOSE(void*, calloc, (size_t count, size_t size)) {
  size_t total = 0;
  if (__builtin_mul_overflow(count, size, &total)) total = SIZE_MAX;
  return allocate_block(total, 0, true, [=] { return next().calloc(count, size); });
}

MPIRR_INTERPOSE(void*, memalign, (size_t alignment, size_t size)) {
  return allocate_block(size, alignment, false, [=] { return next().memalign(alignment, size); });
}

MPIRR_INTERPOSE(void*, aligned_alloc, (size_t alignment, size_t size)) {
  return allocate_block(size, alignment, false, [=] { return next().aligned_alloc(alignment, size); });
}

MPIRR_INTERPOSE(void*, valloc, (size_t size)) {
  return allocate_block(size, kPageSize, false, [=] { return next().valloc(size); });
}

MPIRR_INTERPOSE(int, posix_memalign, (void** out, size_t alignment, size_t size)) {
  if (!are_heaps_apart || alignment < sizeof(void*) || (alignment & (alignment - 1)) != 0) {
    return next().posix_memalign(out, alignment, size);
  }
  void* const block = allocate_block(size, alignment, false, [=] { return next().memalign(alignment, size); });
  if (block != nullptr) *out = block;
  return block != nullptr ? 0 : ENOMEM;
}

MPIRR_INTERPOSE(void*, realloc, (void* old, size_t size)) {
  if (old == nullptr) return allocate_block(size, 0, false, [=] { return next().realloc(nullptr, size); });
  if (library_zone.holds(old)) return reallocate_for_library(old, size);
  return are_heaps_apart ? reallocate_for_program(old, size) : next().realloc(old, size);
}

MPIRR_INTERPOSE(void, free, (void* block)) {
  if (library_zone.holds(block) || program_zone.holds(block)) return free_in_zone(block);
  if (!owns_heap) return next().free(block);
  next().free(block);
  note_glibc_call();
}

MPIRR_INTERPOSE(size_t, malloc_usable_size, (void* block)) {
  return library_zone.holds(block) ? Pool::usable_size(block) : next().malloc_usable_size(block);
}

MPIRR_ENTRY_UNLISTED(int, munmap, (void* address, size_t size)) {
  const int result = MPIRR_NEXT(munmap)(address, size);
  if (result == 0 && current_thread.locks == 0) program_zone.give_back({reinterpret_cast<uintptr_t>(address), size});
  return result;
}

MPIRR_ENTRY_UNLISTED(void*, mremap, (void* old, size_t old_size, size_t size, int flags, void* wanted)) {
  void* address = MPIRR_NEXT(mremap)(old, old_size, size, flags, wanted);
  if (address == MAP_FAILED || !program_zone.holds(old) || (flags & ~MREMAP_MAYMOVE) != 0) return address;
  program_zone.give_back({reinterpret_cast<uintptr_t>(old), old_size});
  if (address == old) {
    program_zone.take({reinterpret_cast<uintptr_t>(old), size});
  } else if (void* const place = map_for_program(size)) {
    const OutsideProgram outside;
    const long moved = syscall(SYS_mremap, address, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place);
    if (moved != -1) address = place;
  }
  return address;
}

// What libc keeps for these it keeps for the MPI library too, so it may or may not be there already.
#define MPIRR_ALLOCATES_ASIDE(name)                                             \
  MPIRR_ENTRY(uintptr_t, name, (void* a, void* b, void* c, void* d, void* e)) { \
    return MPIRR_NEXT(name)(a, b, c, d, e);                                     \
  }
MPIRR_ALLOCATES_ASIDE(__cxa_atexit)
MPIRR_ALLOCATES_ASIDE(setenv)
MPIRR_ALLOCATES_ASIDE(putenv)
MPIRR_ALLOCATES_ASIDE(tzset)
MPIRR_ALLOCATES_ASIDE(localtime)
MPIRR_ALLOCATES_ASIDE(localtime_r)
MPIRR_ALLOCATES_ASIDE(gmtime)
MPIRR_ALLOCATES_ASIDE(gmtime_r)
MPIRR_ALLOCATES_ASIDE(ctime)
MPIRR_ALLOCATES_ASIDE(ctime_r)
MPIRR_ALLOCATES_ASIDE(mktime)
MPIRR_ALLOCATES_ASIDE(getpwuid)
MPIRR_ALLOCATES_ASIDE(getpwuid_r)
MPIRR_ALLOCATES_ASIDE(getpwnam)
MPIRR_ALLOCATES_ASIDE(getpwnam_r)
MPIRR_ALLOCATES_ASIDE(gethostbyname)
MPIRR_ALLOCATES_ASIDE(getaddrinfo)

void guard_heaps_at_fork() {
  static constinit bool is_guarded = false;
  if (std::exchange(is_guarded, true)) return;
  const auto lock = [] {
    ++current_thread.outside;
    for_each_heap_lock(&CountedMutex::lock);
  };
  const auto unlock = [] {
    for_each_heap_lock(&CountedMutex::unlock);
    --current_thread.outside;
  };
  pthread_atfork(lock, unlock, unlock);
}

bool separate_heaps(Span program_mappings, Span library_blocks) {
  // Not malloc, which OpenFOAM wraps in order to fill blocks with NaN.
  if (!is_in_libc(reinterpret_cast<void*>(next().free))) return false;
  guard_heaps_at_fork();
  moved_blocks = new std::map<const void*, Span>;
  loader = module_holding(reinterpret_cast<void*>(_r_debug.r_brk)).range;
  program_zone.open(program_mappings);
  library_zone.open(library_blocks);
  are_heaps_apart = has_library_heap = true;
  // An allocator in the executable comes before ours.
  char* const trial = MPIRR_LIBC(strdup)("");
  are_heaps_apart = owns_heap = library_zone.holds(trial);
  free(trial);
  return are_heaps_apart;
}

void share_program_heap() { has_library_heap = false; }

uint64_t heap_trace() { return trace_of_heap; }

void* map_for_program(size_t size) {
  const OutsideProgram outside;
  return program_zone.map(size);
}

Span place_for_mapping(size_t size) {
  const bool is_programs = owns_heap && !current_thread.is_librarys();
  return is_programs && current_thread.locks == 0 ? program_zone.take(size) : Span();
}

void note_placed_mapping(Span place, const void* address) {
  if (place.size == 0) return;
  if (address == MAP_FAILED) program_zone.give_back(place);
  trace_address(address);
}

}  // namespace mpirr::journal
