// Reading from descriptors and streams whose bytes come from the journal, and seeking in them.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/core/modules.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/read_back.h"
#include "journal/inputs/writing.h"
#include "journal/memory/addresses.h"

namespace mpirr::journal {
namespace {

// stdio sizes its buffer by the kind of file, so a replay may ask for less at a time than the recording got.
struct UnreadBytes {
  off_t position;
  InputAnswer answer;
};
constinit std::mutex unread_mutex;
std::map<uint32_t, UnreadBytes>* unread_bytes = nullptr;  // By the descriptor's tag.

// Nothing if the program has moved elsewhere in the file since.
std::optional<InputAnswer> take_unread(int descriptor) {
  const OutsideProgram outside;
  const std::lock_guard lock(unread_mutex);
  const auto found = unread_bytes->extract(descriptor_tag(descriptor));
  if (!found || found.mapped().position != lseek(descriptor, 0, SEEK_CUR)) return std::nullopt;
  return found.mapped().answer;
}

// A watchpoint sees no write of the kernel's, so under a debugger the last copy is ours. `read_into` takes a buffer.
template <typename ReadInto>
ssize_t read_live(int descriptor, void* out, size_t size, ReadInto read_into) {
  if (input_mode() != Mode::kReplay || !replays_under_debugger() || descriptor_tag(descriptor) == 0)
    return read_into(out);
  const OutsideProgram outside;
  void* detour = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (detour == MAP_FAILED) return read_into(out);
  const ssize_t got = read_into(detour);
  if (got > 0) std::memcpy(out, detour, static_cast<size_t>(got));
  munmap(detour, size);
  return got;
}

template <typename ReadInto>
ssize_t take_read(int descriptor, void* out, size_t size, ReadInto read_into) {
  const auto ask = [&] { return read_live(descriptor, out, size, read_into); };
  if (!reads_through_journal(descriptor) || size == 0) return ask();
  const InputRequest request{InputKind::kRead, "read", descriptor == STDIN_FILENO ? "standard input" : "",
                             descriptor_tag(descriptor)};
  if (input_mode() == Mode::kRecord) return record_read(request, descriptor, out, ask());

  auto answer = take_unread(descriptor);
  if (!answer) answer = serve_read(request, descriptor, -1);
  if (!answer) return runtime.copies ? record_read(request, descriptor, out, ask()) : ask();
  if (answer->result == -1) return answer->deliver();
  const ErrnoKeeper keeper;
  size = std::min(size, answer->data.size());
  answer->deliver({static_cast<std::byte*>(out), size});
  const off_t position = lseek(descriptor, static_cast<off_t>(size), SEEK_CUR);
  answer->data = answer->data.subspan(size);
  if (!answer->data.empty()) {
    const OutsideProgram outside;
    const std::lock_guard lock(unread_mutex);
    (*unread_bytes)[descriptor_tag(descriptor)] = {position, *answer};
  }
  return static_cast<ssize_t>(size);
}

// glibc's streams call read() and write() directly, not through a symbol that can be interposed. What they do go
// through is the table of functions behind each FILE, which stays valid when one of its entries is replaced.
using StreamRead = ssize_t (*)(FILE*, void*, ssize_t);
constexpr size_t kStreamTableSize = 21;
StreamRead libc_stream_read = nullptr;

ssize_t read_stream(FILE* stream, void* out, ssize_t size) {
  return run_aside([&] {
    return take_read(stream->_fileno, out, static_cast<size_t>(size),
                     [&](void* buffer) { return libc_stream_read(stream, buffer, size); });
  });
}

int (*libc_stream_allocate)(FILE*) = nullptr;
int (*libc_stream_status)(FILE*, struct stat*) = nullptr;

int allocate_stream_buffer(FILE* stream) {
  const bool is_crossing = current_thread.has_crossed;
  return run_aside([&] {
    const FlagScope same_heap(current_thread.has_crossed, is_crossing);
    return libc_stream_allocate(stream);
  });
}

// The size of a stream's buffer, which is on the program's heap, comes from the file system.
int get_stream_status(FILE* stream, struct stat* status) {
  constexpr int64_t kUsual = 4096;
  const int result = libc_stream_status(stream, status);
  if (result != 0 || stream->_IO_buf_base != nullptr || !keeps_addresses()) return result;
  const InputRequest request{InputKind::kLookUp, "block size", {}, descriptor_tag(stream->_fileno), true};
  if (input_mode() == Mode::kRecord && status->st_blksize != kUsual) record_input(request, status->st_blksize);
  if (input_mode() == Mode::kReplay) status->st_blksize = serve_input(request).value_or(InputAnswer{kUsual}).result;
  return result;
}

template <typename Function>
void patch_stream_entry(void* functions, Function original, Function replacement) {
  auto* const table = static_cast<Function*>(functions);
  Function* const entry = std::find(table, table + kStreamTableSize, original);
  if (entry == table + kStreamTableSize) return;
  const auto page_size = static_cast<uintptr_t>(getpagesize());
  const uintptr_t page = reinterpret_cast<uintptr_t>(entry) / page_size * page_size;
  const bool is_protected = std::ranges::any_of(
      loaded_modules(), [&](const LoadedModule& loaded) { return loaded.read_only_data.holds(page + page_size - 1); });
  if (mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ | PROT_WRITE) != 0) return;
  *entry = replacement;
  if (is_protected) mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ);
}

void patch_stream_table(void* table) {
  patch_stream_entry(table, libc_stream_read, &read_stream);
  patch_stream_entry(table, libc_stream_write, &write_stream);
  patch_stream_entry(table, libc_stream_put, &put_into_stream);
  if (!keeps_addresses()) return;
  patch_stream_entry(table, libc_stream_allocate, &allocate_stream_buffer);
  patch_stream_entry(table, libc_stream_status, &get_stream_status);
}

// Others may have made the file longer. `seek` returns the new position, and `go_to` goes there in a replay.
template <typename Seek, typename GoTo>
off_t seek_from_end(int descriptor, Seek seek, GoTo go_to) {
  InputRequest request{InputKind::kRead, "seek from the end", {}, descriptor_tag(descriptor)};
  if (input_mode() == Mode::kRecord) return take_input(request, seek);
  // A rebuilt program may itself have written more or less.
  request.is_renewed = !runtime.replay->settings.exact && is_writable(descriptor);
  const auto answer = serve_input(request);
  if (!answer || request.is_renewed) return runtime.copies ? record_input(request, seek()) : seek();
  return answer->deliver() == -1 ? -1 : (go_to(answer->result), answer->result);
}

}  // namespace

void watch_stream(FILE* stream) {
  const Unnoticed unnoticed;
  static constinit std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (libc_stream_read == nullptr) {
    libc_stream_read = reinterpret_cast<StreamRead>(dlsym(RTLD_NEXT, "_IO_file_read"));
    if (libc_stream_read == nullptr) return abandon_journal("the C library is not glibc");
    libc_stream_write = reinterpret_cast<decltype(libc_stream_write)>(dlsym(RTLD_NEXT, "_IO_file_write"));
    libc_stream_put = reinterpret_cast<decltype(libc_stream_put)>(dlsym(RTLD_NEXT, "_IO_file_xsputn"));
    libc_stream_allocate = reinterpret_cast<decltype(libc_stream_allocate)>(dlsym(RTLD_NEXT, "_IO_file_doallocate"));
    libc_stream_status = reinterpret_cast<decltype(libc_stream_status)>(dlsym(RTLD_NEXT, "_IO_file_stat"));
    unread_bytes = new std::map<uint32_t, UnreadBytes>;
    for (const char* name : {"_IO_file_jumps", "_IO_wfile_jumps"}) {
      if (void* table = dlsym(RTLD_NEXT, name)) patch_stream_table(table);
    }
  }
  patch_stream_table(*reinterpret_cast<void**>(stream + 1));
}

MPIRR_ENTRY(ssize_t, read, (int descriptor, void* out, size_t size)) {
  return take_read(descriptor, out, size, [&](void* buffer) { return MPIRR_NEXT(read)(descriptor, buffer, size); });
}

MPIRR_ENTRY(ssize_t, __read_chk, (int descriptor, void* out, size_t size, size_t capacity)) {
  return size <= capacity ? mpirr_read(descriptor, out, size) : MPIRR_NEXT(__read_chk)(descriptor, out, size, capacity);
}

MPIRR_ENTRY_64(ssize_t, pread, (int descriptor, void* out, size_t size, off_t offset)) {
  const auto read_into = [&](void* buffer) { return MPIRR_NEXT(pread)(descriptor, buffer, size, offset); };
  const auto ask = [&] { return read_live(descriptor, out, size, read_into); };
  if (!reads_through_journal(descriptor)) return ask();
  const uint64_t place = (static_cast<uint64_t>(offset) << 24) ^ descriptor_tag(descriptor) ^ size;
  const InputRequest request{InputKind::kRead, "pread", {}, place};
  if (const auto answer = input_mode() == Mode::kReplay ? serve_read(request, descriptor, offset) : std::nullopt)
    return answer->deliver({static_cast<std::byte*>(out), size});
  return writes_journal() ? record_read(request, descriptor, out, ask()) : ask();
}

MPIRR_ENTRY(ssize_t, __pread_chk, (int descriptor, void* out, size_t size, off_t offset, size_t capacity)) {
  return size <= capacity ? mpirr_pread(descriptor, out, size, offset)
                          : MPIRR_NEXT(__pread_chk)(descriptor, out, size, offset, capacity);
}
MPIRR_ENTRY_ALIAS(__pread64_chk, __pread_chk);

MPIRR_ENTRY_64(off_t, lseek, (int descriptor, off_t offset, int whence)) {
  const auto seek = [&] { return MPIRR_NEXT(lseek)(descriptor, offset, whence); };
  // Python allocates otherwise if this is a file.
  if (descriptor == STDERR_FILENO && whence == SEEK_CUR && offset == 0) {
    return take_input({.kind = InputKind::kMachine, .function = "lseek", .is_optional = true}, seek);
  }
  if (whence != SEEK_END || !follows_changes(descriptor)) return seek();
  return seek_from_end(descriptor, seek, [&](off_t position) { MPIRR_NEXT(lseek)(descriptor, position, SEEK_SET); });
}

MPIRR_ENTRY_64(int, fseeko, (FILE * stream, off_t offset, int whence)) {
  const auto next = MPIRR_NEXT(fseeko);
  if (whence != SEEK_END || !follows_changes(descriptor_of(stream))) return next(stream, offset, whence);
  const auto seek = [&] { return next(stream, offset, whence) == 0 ? ftello(stream) : -1; };
  const auto go_to = [&](off_t position) { next(stream, position, SEEK_SET); };
  return seek_from_end(descriptor_of(stream), seek, go_to) < 0 ? -1 : 0;
}
MPIRR_ENTRY_ALIAS(fseek, fseeko);

}  // namespace mpirr::journal
