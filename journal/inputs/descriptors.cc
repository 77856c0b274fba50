#include "journal/inputs/descriptors.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "journal/core/input.h"
#include "journal/core/interpose.h"
#include "journal/core/modules.h"
#include "journal/core/position.h"
#include "journal/inputs/inputs.h"
#include "recording/journal_checksum.h"
#include "recording/journal_encoding.h"

namespace mpirr::journal {
namespace {

// Each thread may use a descriptor, but the program orders its opening, use and closing.
struct DescriptorState {
  uint32_t tag = 0;
  Reads reads = Reads::kLive;
  uint32_t version = 0;       // Of a stored file, while recording.
  uint32_t checked_call = 0;  // When that was last looked at.
};

constinit std::array<DescriptorState, 1 << 16> descriptor_states;
pid_t owner_of_states = 0;

DescriptorState state_of(int descriptor) {
  const auto index = static_cast<size_t>(descriptor);
  return index < descriptor_states.size() ? descriptor_states[index] : DescriptorState();
}

void set_state(int descriptor, const DescriptorState& state) {
  const auto index = static_cast<size_t>(descriptor);
  if (index >= descriptor_states.size() || (state.tag == 0 && descriptor_tag(descriptor) == 0)) return;
  if (owner_of_states == 0) owner_of_states = live_pid();
  // A child of vfork shares this table, and redirects its standard streams.
  if (descriptor <= STDERR_FILENO && live_pid() != owner_of_states) return;
  descriptor_states[index] = state;
}

int copy_state(int from, int to) {
  set_state(to, state_of(from));
  return to;
}

uint32_t version_of(int descriptor) {
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  struct stat status {};
  fstat(descriptor, &status);
  return static_cast<uint32_t>(recording::checksum(recording::bytes_of(status.st_ctim), status.st_size));
}

// Another rank may have written to a stored file since it was opened. It would say so through MPI, so one look after
// each call is enough.
bool has_changed(int descriptor, const DescriptorState& state) {
  const InputRequest request{InputKind::kRead, "change of an open file", {}, state.tag};
  if (input_mode() == Mode::kReplay) return serve_input_if_recorded(request).has_value();
  return version_of(descriptor) != state.version && record_input(request, 0) == 0;
}

bool reads_through_journal(int descriptor) {
  if (input_mode() < Mode::kRecord) return false;
  DescriptorState state = state_of(descriptor);
  const auto call = static_cast<uint32_t>(mpirr_position.call);
  if (state.reads == Reads::kStored && std::exchange(state.checked_call, call) != call) {
    if (has_changed(descriptor, state)) state.reads = Reads::kJournalled;
    descriptor_states[static_cast<size_t>(descriptor)] = state;
  }
  return state.reads == Reads::kJournalled;
}

// stdio sizes its buffer by the kind of file, so a replay may ask for less at a time than the recording got.
class UnreadBytes {
 public:
  // Nothing if the program has moved elsewhere in the file since.
  Bytes take(int descriptor) {
    const std::lock_guard lock(mutex_);
    const auto found = rests_.extract(descriptor_tag(descriptor));
    return found && found.mapped().position == lseek(descriptor, 0, SEEK_CUR) ? found.mapped().bytes : Bytes();
  }

  void keep(int descriptor, off_t position, Bytes bytes) {
    const std::lock_guard lock(mutex_);
    rests_[descriptor_tag(descriptor)] = {position, bytes};
  }

 private:
  struct Rest {
    off_t position;
    Bytes bytes;
  };

  std::mutex mutex_;
  std::map<uint32_t, Rest> rests_;
};

template <typename Ask>
ssize_t take_read(int descriptor, void* out, size_t size, Ask ask) {
  if (!reads_through_journal(descriptor) || size == 0) return ask();
  const InputRequest request{InputKind::kRead, "read", descriptor == STDIN_FILENO ? "standard input" : "",
                             descriptor_tag(descriptor)};
  if (input_mode() == Mode::kRecord) return take_bytes(request, out, size, ask);

  static auto* const unread = new UnreadBytes;
  Bytes bytes = unread->take(descriptor);
  if (bytes.empty()) {
    const auto answer = serve_input(request);
    if (!answer) return ask();
    if (answer->result == -1) return answer->deliver();
    bytes = answer->data;
  }
  const ErrnoKeeper keeper;
  size = std::min(size, bytes.size());
  std::ranges::copy(bytes.first(size), static_cast<std::byte*>(out));
  const off_t position = lseek(descriptor, static_cast<off_t>(size), SEEK_CUR);
  if (size < bytes.size()) unread->keep(descriptor, position, bytes.subspan(size));
  return static_cast<ssize_t>(size);
}

// glibc's streams call read() directly, not through a symbol that can be interposed. What they do go through is the
// table of functions behind each FILE, which stays valid when one of its entries is replaced.
using StreamRead = ssize_t (*)(FILE*, void*, ssize_t);
constexpr size_t kStreamTableSize = 21;
StreamRead libc_stream_read = nullptr;

ssize_t read_stream(FILE* stream, void* out, ssize_t size) {
  return take_read(stream->_fileno, out, static_cast<size_t>(size),
                   [&] { return libc_stream_read(stream, out, size); });
}

void patch_stream_table(StreamRead* table) {
  StreamRead* const entry = std::find(table, table + kStreamTableSize, libc_stream_read);
  if (entry == table + kStreamTableSize) return;
  const auto page_size = static_cast<uintptr_t>(getpagesize());
  const uintptr_t page = reinterpret_cast<uintptr_t>(entry) / page_size * page_size;
  const bool is_protected = std::ranges::any_of(
      loaded_modules(), [&](const LoadedModule& loaded) { return loaded.read_only_data.holds(page + page_size - 1); });
  if (mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ | PROT_WRITE) != 0) return;
  *entry = read_stream;
  if (is_protected) mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ);
}

}  // namespace

void track_descriptor(int descriptor, std::string_view path, Reads reads) {
  const bool has_version = reads == Reads::kStored && runtime.mode == Mode::kRecord;
  set_state(descriptor, {.tag = static_cast<uint32_t>(recording::checksum(recording::text_bytes(path), 0)) | 1,
                         .reads = reads,
                         .version = has_version ? version_of(descriptor) : 0,
                         .checked_call = static_cast<uint32_t>(mpirr_position.call)});
}

void forget_descriptor(int descriptor) { set_state(descriptor, {}); }

uint32_t descriptor_tag(int descriptor) { return state_of(descriptor).tag; }

void watch_stream(FILE* stream) {
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  static constinit std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (libc_stream_read == nullptr) {
    libc_stream_read = reinterpret_cast<StreamRead>(dlsym(RTLD_NEXT, "_IO_file_read"));
    if (libc_stream_read == nullptr) return abandon_journal("the C library is not glibc");
    for (const char* name : {"_IO_file_jumps", "_IO_wfile_jumps"}) {
      if (void* table = dlsym(RTLD_NEXT, name)) patch_stream_table(static_cast<StreamRead*>(table));
    }
  }
  patch_stream_table(*reinterpret_cast<StreamRead**>(stream + 1));
}

MPIRR_INTERPOSE(ssize_t, read, (int descriptor, void* out, size_t size)) {
  return take_read(descriptor, out, size, [&] { return MPIRR_NEXT(read)(descriptor, out, size); });
}

MPIRR_INTERPOSE(ssize_t, __read_chk, (int descriptor, void* out, size_t size, size_t capacity)) {
  return size <= capacity ? mpirr_read(descriptor, out, size) : MPIRR_NEXT(__read_chk)(descriptor, out, size, capacity);
}

MPIRR_INTERPOSE(ssize_t, pread, (int descriptor, void* out, size_t size, off_t offset)) {
  const auto ask = [&] { return MPIRR_NEXT(pread)(descriptor, out, size, offset); };
  if (!reads_through_journal(descriptor)) return ask();
  const uint64_t place = (static_cast<uint64_t>(offset) << 24) ^ descriptor_tag(descriptor) ^ size;
  return take_bytes({InputKind::kRead, "pread", {}, place}, out, size, ask);
}
MPIRR_ALIAS(pread64, pread);

MPIRR_INTERPOSE(ssize_t, __pread_chk, (int descriptor, void* out, size_t size, off_t offset, size_t capacity)) {
  return size <= capacity ? mpirr_pread(descriptor, out, size, offset)
                          : MPIRR_NEXT(__pread_chk)(descriptor, out, size, offset, capacity);
}
MPIRR_ALIAS(__pread64_chk, __pread_chk);

MPIRR_INTERPOSE(int, isatty, (int descriptor)) {
  const auto ask = [&] { return MPIRR_NEXT(isatty)(descriptor) != 0 ? 0 : -1; };
  const uint32_t tag = descriptor_tag(descriptor);
  return (tag != 0 ? take_input({InputKind::kMachine, "isatty", {}, tag}, ask) : ask()) == 0 ? 1 : 0;
}

MPIRR_INTERPOSE(int, close, (int descriptor)) {
  forget_descriptor(descriptor);
  return MPIRR_NEXT(close)(descriptor);
}

MPIRR_INTERPOSE(int, fclose, (FILE * stream)) {
  if (stream != nullptr) forget_descriptor(stream->_fileno);
  return MPIRR_NEXT(fclose)(stream);
}

MPIRR_INTERPOSE(int, dup, (int from)) { return copy_state(from, MPIRR_NEXT(dup)(from)); }
MPIRR_INTERPOSE(int, dup2, (int from, int to)) { return copy_state(from, MPIRR_NEXT(dup2)(from, to)); }
MPIRR_INTERPOSE(int, dup3, (int from, int to, int flags)) {
  return copy_state(from, MPIRR_NEXT(dup3)(from, to, flags));
}

}  // namespace mpirr::journal
