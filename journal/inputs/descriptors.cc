#include "journal/inputs/descriptors.h"

#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/core/position.h"
#include "journal/core/recorder.h"
#include "journal/inputs/inputs.h"
#include "journal/inputs/scratch_view.h"
#include "journal/inputs/stand_ins.h"
#include "journal/inputs/writing.h"

namespace mpirr::journal {
namespace {

// Each thread may use a descriptor, but the program orders its opening, use and closing.
struct DescriptorState {
  uint32_t tag = 0;
  uint32_t file = 0;  // A hash of a regular file's absolute path.
  format::OutputId output = format::kNoOutput;
  Reads reads = Reads::kLive;
  bool writes = false;
  bool is_private = false;
  bool is_regular = false;
  bool is_unread = false;     // While recording: a stored file that may only be going to be overwritten.
  uint32_t version = 0;       // Of a stored file whose opening was recorded. Never 0 then.
  uint32_t checked_call = 0;  // When that was last looked at.
};

constinit std::array<DescriptorState, 1 << 16> descriptor_states;
constinit std::atomic<size_t> states_in_use;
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
  for (size_t used = states_in_use; used <= index && !states_in_use.compare_exchange_weak(used, index + 1);) continue;
}

int copy_state(int from, int to) {
  set_state(to, state_of(from));
  return to;
}

uint32_t version_of(int descriptor) {
  const Unnoticed unnoticed;
  struct stat status {};
  fstat(descriptor, &status);
  return static_cast<uint32_t>(format::checksum(format::bytes_of(status.st_ctim), status.st_size)) | 1;
}

// Another rank may have written to a stored file since it was opened. It would say so through MPI, so one look after
// each call is enough.
bool has_changed(int descriptor, const DescriptorState& state) {
  const InputRequest request{
      .kind = InputKind::kRead, .function = "change of an open file", .argument = state.tag, .is_optional = true};
  if (state.version == 0) return input_mode() == Mode::kReplay && serve_input(request);
  return version_of(descriptor) != state.version && record_input(request, 0) == 0;
}

}  // namespace

void track_descriptor(int descriptor, std::string_view path, Reads reads, format::OutputId output) {
  const bool has_version = reads == Reads::kStored && runtime.mode == Mode::kRecord;
  set_state(descriptor, {.tag = tag_of(path),
                         .output = output,
                         .reads = reads,
                         .version = has_version ? version_of(descriptor) : 0,
                         .checked_call = static_cast<uint32_t>(mpirr_position.call)});
}

void track_file(int descriptor, std::string_view path, std::string_view whole_path, const TrackedFile& file) {
  const auto [reads, writes, is_recorded, is_private, is_regular] = file;
  track_descriptor(descriptor, path, reads);
  DescriptorState state = state_of(descriptor);
  if (state.tag == 0) return;
  state.file = tag_of(whole_path);
  state.writes = writes;
  state.is_private = is_private;
  state.is_regular = is_regular;
  state.is_unread = is_recorded && writes && reads == Reads::kStored;
  if (is_recorded && reads == Reads::kStored && state.version == 0) state.version = version_of(descriptor);
  // /dev/null and a file without a name keep nothing.
  if (writes && (reads != Reads::kLive || whole_path == "/dev/stderr")) {
    state.output = state.tag + 2 * current_thread.journal.ordinal();
    note_opened_output(state.output, whole_path);
  }
  for (DescriptorState& other : std::span(descriptor_states).first(writes ? states_in_use.load() : 0)) {
    if (other.file == state.file) other.reads = Reads::kJournalled;
  }
  set_state(descriptor, state);
}

void leave_private_copy(int descriptor) {
  if (!state_of(descriptor).is_private) return;
  const Unnoticed unnoticed;
  const Fd shared(open(view::double_of(path_of_descriptor(descriptor)).c_str(), O_RDWR | O_CLOEXEC));
  if (shared) {
    lseek(shared.get(), lseek(descriptor, 0, SEEK_CUR), SEEK_SET);
    syscall(SYS_dup3, shared.get(), descriptor, fcntl(descriptor, F_GETFD) != 0 ? O_CLOEXEC : 0);
  }
  descriptor_states[static_cast<size_t>(descriptor)].is_private = false;
}

bool is_open_for_writing(std::string_view whole_path) {
  return std::ranges::any_of(std::span(descriptor_states).first(states_in_use),
                             [file = tag_of(whole_path)](auto& state) { return state.writes && state.file == file; });
}

bool is_writable(int descriptor) { return state_of(descriptor).writes; }
bool is_regular_file(int descriptor) { return state_of(descriptor).is_regular; }

bool follows_changes(int descriptor) {
  if (input_mode() < Mode::kRecord) return false;
  DescriptorState state = state_of(descriptor);
  const auto call = static_cast<uint32_t>(mpirr_position.call);
  if ((state.reads == Reads::kStored || state.reads == Reads::kLost) &&
      std::exchange(state.checked_call, call) != call) {
    if (has_changed(descriptor, state)) state.reads = Reads::kJournalled;
    descriptor_states[static_cast<size_t>(descriptor)] = state;
  }
  return state.reads == Reads::kJournalled;
}

bool reads_through_journal(int descriptor) {
  if (follows_changes(descriptor)) return true;
  if (state_of(descriptor).is_unread && input_mode() >= Mode::kRecord) {
    descriptor_states[static_cast<size_t>(descriptor)].is_unread = false;
    const Unnoticed unnoticed;
    runtime.recorder->files().note_need(file_tag(descriptor), FileKeeper::Need::kRead);
  }
  if (state_of(descriptor).reads != Reads::kLost || input_mode() != Mode::kReplay) return false;
  const OutsideProgram outside;
  stop_at_changed_file(path_of_descriptor(descriptor));
}

int descriptor_of(FILE* stream) {
  const ErrnoKeeper keeper;
  return fileno_unlocked(stream);
}

void forget_descriptor(int descriptor) { set_state(descriptor, {}); }

uint32_t descriptor_tag(int descriptor) { return state_of(descriptor).tag; }

format::OutputId output_of(int descriptor) { return state_of(descriptor).output; }
uint32_t file_tag(int descriptor) { return state_of(descriptor).file; }

MPIRR_ENTRY(int, isatty, (int descriptor)) {
  const auto ask = [&] { return MPIRR_NEXT(isatty)(descriptor) != 0 ? 0 : -1; };
  const uint32_t tag = descriptor_tag(descriptor);
  return (tag != 0 ? take_input({InputKind::kMachine, "isatty", {}, tag}, ask) : ask()) == 0 ? 1 : 0;
}

MPIRR_ENTRY(int, close, (int descriptor)) {
  note_closed_output(descriptor);
  forget_descriptor(descriptor);
  return MPIRR_NEXT(close)(descriptor);
}

MPIRR_ENTRY(int, fclose, (FILE * stream)) {
  const int descriptor = stream != nullptr ? descriptor_of(stream) : -1;
  // Its last bytes must go out while the descriptor is still known. Afterwards, that may be another thread's.
  const bool has_failed = output_of(descriptor) != format::kNoOutput && __fpending(stream) > 0 && fflush(stream) != 0;
  const int error = errno;
  note_closed_output(descriptor);
  forget_descriptor(descriptor);
  const int result = MPIRR_NEXT(fclose)(stream);
  if (has_failed) errno = error;
  return has_failed ? EOF : result;
}

MPIRR_ENTRY_64(int, ftruncate, (int descriptor, off_t size)) {
  leave_private_copy(descriptor);
  return MPIRR_NEXT(ftruncate)(descriptor, size);
}

MPIRR_ENTRY(int, dup, (int from)) { return copy_state(from, MPIRR_NEXT(dup)(from)); }
MPIRR_ENTRY(int, dup2, (int from, int to)) { return copy_state(from, MPIRR_NEXT(dup2)(from, to)); }
MPIRR_ENTRY(int, dup3, (int from, int to, int flags)) { return copy_state(from, MPIRR_NEXT(dup3)(from, to, flags)); }

MPIRR_ENTRY_64(int, fcntl, (int descriptor, int command, void* argument)) {
  const int result = MPIRR_NEXT(fcntl)(descriptor, command, argument);
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? copy_state(descriptor, result) : result;
}

}  // namespace mpirr::journal
