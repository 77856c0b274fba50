#include "journal/inputs/writing.h"

#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "format/layout.h"
#include "format/stacks_format.h"
#include "journal/core/crossing.h"
#include "journal/core/position.h"
#include "journal/core/python.h"
#include "journal/core/recorder.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/output_comparison.h"
#include "journal/stacks/capture.h"
#include "journal/stacks/handlers.h"
#include "journal/stacks/signals.h"

namespace mpirr::journal {
namespace {

using format::OutputEvent;
using format::OutputId;

constexpr off_t kInSequence = -1;

constinit std::atomic<uint64_t> printed_bytes;  // To standard output.
OutputComparison* output_comparison = nullptr;
int library_text_descriptor = -1;  // In a replay: the standard error that it started with.

// Crash handlers print addresses and the like, be they the library's, the language's or the program's.
bool is_library_text(int descriptor) {
  return current_thread.runs_library() || (descriptor == STDERR_FILENO && stacks::is_in_crash_handler());
}

bool is_unbuffered(const FILE* stream) {
  constexpr int kGlibcUnbuffered = 2;
  return (stream->_flags & kGlibcUnbuffered) != 0;
}

// `event.text` holds the bytes of a write. A signal handler may have interrupted one who holds a lock.
void note_output(OutputEvent event, int descriptor) {
  if (runtime.mode < Mode::kRecord || current_thread.locks > 0) return;
  const Unnoticed unnoticed;
  if (runtime.mode == Mode::kReplay && event.kind != OutputEvent::Kind::kOpen &&
      event.kind != OutputEvent::Kind::kMixed) {
    const bool is_compared = event.output != format::kStandardError || runtime.replay->settings.compares_errors;
    if (output_comparison != nullptr && is_compared && !is_stopping()) output_comparison->compare(event, descriptor);
  }
  if (!writes_journal()) return;
  event.call = mpirr_position.call;
  if (event.size > 0 && event.output != format::kStandardError) {
    event.checksum = format::checksum(format::text_bytes(std::exchange(event.text, {})), 0);
  }
  static constinit format::JournalThread sequence(format::kOutputOrdinal);
  const std::string head = encode(event);
  runtime.recorder->write(
      [&](format::JournalWriter& writer) { writer.append_input(sequence, format::text_bytes(head)); });
}

// `offset` is the least that it can have in standard output, to which other processes may have written too.
void note_library_text(uint64_t offset, std::string_view text) {
  if (runtime.recorder == nullptr || !runtime.claimed || runtime.mode == Mode::kInert) return;
  const ErrnoKeeper keeper;
  // Signal handlers come here from anywhere, so nothing is allocated.
  std::array<char, PATH_MAX> path{};
  fmt::format_to_n(path.data(), path.size() - 1, "{}/{}", runtime.recorder->rank_directory(), format::kLibraryTextName);
  std::array<std::byte, 2 * format::kMaxVarintSize> numbers{};
  const std::byte* end = format::store_varint(format::store_varint(numbers.data(), offset), text.size());
  stacks::append_to_file(path.data(), format::as_text({numbers.data(), end}), text, format::kMostLibraryText);
}

// gfortran prints a backtrace at `error stop` and at run-time errors, a write for each line: "#0  0x7f... in solve",
// and maybe "\tat solver.f90:7". Its addresses differ in every run.
bool is_fortran_backtrace(std::string_view bytes) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local bool was_frame = false;
  const size_t after_number =
      bytes.starts_with('#') ? bytes.find_first_not_of("0123456789", 1) : std::string_view::npos;
  const bool is_frame = after_number != std::string_view::npos && bytes.substr(after_number).starts_with("  0x") &&
                        contains(bytes, " in ");
  const bool follows_frame = std::exchange(was_frame, is_frame);
  return is_frame || (follows_frame && bytes.starts_with("\tat "));
}

void note_written(int descriptor, std::string_view bytes, off_t position, bool by_library) {
  const OutputId output = output_of(descriptor);
  const bool is_backtrace = descriptor == STDERR_FILENO && is_fortran_backtrace(bytes);
  if (descriptor == STDERR_FILENO && runtime.claimed && writes_journal() && !stacks::is_in_crash_handler()) {
    if (by_library && current_thread.is_in_mpi) stacks::save_words(format::kLibraryWordsWord, bytes);
    if (!by_library && is_python_reporting()) stacks::save_words(format::kPythonWordsWord, bytes);
  }
  if (output == format::kStandardOutput) {
    const uint64_t offset = printed_bytes.fetch_add(bytes.size(), std::memory_order_relaxed);
    // A crash handler's backtrace is partly written inside glibc, unseen. So nothing after one is compared.
    const bool ends_comparison = is_backtrace || (by_library && stacks::is_in_crash_handler());
    if (by_library || is_backtrace) note_library_text(offset, ends_comparison ? std::string_view() : bytes);
    return;
  }
  if (output == format::kNoOutput || by_library || is_backtrace) return;
  if (output == format::kStandardError && (!current_thread.adopted || current_thread.loading > 0)) return;
  const bool is_placed = position != kInSequence && output != format::kStandardError;
  for (size_t done = 0; done < bytes.size(); done += format::kLongestOutputPiece) {
    const std::string_view piece = bytes.substr(done, format::kLongestOutputPiece);
    note_output({.kind = is_placed ? OutputEvent::Kind::kWriteAt : OutputEvent::Kind::kWrite,
                 .output = output,
                 .position = is_placed ? static_cast<uint64_t>(position) + done : 0,
                 .size = piece.size(),
                 .text = piece},
                descriptor);
  }
}

// In a replay the library's text goes to standard error, out of the way of what is compared.
bool sets_text_aside() { return runtime.mode == Mode::kReplay && runtime.replay->settings.exact; }

ssize_t set_aside(std::span<const iovec> pieces) {
  const ErrnoKeeper keeper;
  syscall(SYS_writev, library_text_descriptor, pieces.data(), pieces.size());
  size_t size = 0;
  for (const iovec& piece : pieces) size += piece.iov_len;
  return static_cast<ssize_t>(size);
}

// The bytes are looked at only after the kernel has taken them, which it does not from a bad address.
template <typename Write>
ssize_t watch_write(int descriptor, std::span<const iovec> pieces, off_t position, bool by_library, Write write) {
  const OutputId output = output_of(descriptor);
  if (output == format::kNoOutput) return write();
  if (by_library && output == format::kStandardOutput && sets_text_aside()) return set_aside(pieces);
  leave_private_copy(descriptor);
  const ssize_t written = write();
  auto left = static_cast<size_t>(std::max<ssize_t>(written, 0));
  for (auto piece = pieces.begin(); left > 0; ++piece) {
    const size_t size = std::min(left, piece->iov_len);
    note_written(descriptor, {static_cast<const char*>(piece->iov_base), size}, position, by_library);
    left -= size;
    if (position != kInSequence) position += static_cast<off_t>(size);
  }
  return written;
}

std::array<iovec, 1> one_piece(const void* data, size_t size) { return {{{const_cast<void*>(data), size}}}; }

[[gnu::noinline]] size_t put_library_text(FILE* stream, const void* data, size_t size) {
  const OutputId output = output_of(stream->_fileno);
  if (sets_text_aside()) return static_cast<size_t>(set_aside(one_piece(data, size)));
  if (output == format::kStandardOutput) {
    note_library_text(printed_bytes + __fpending(stream), {static_cast<const char*>(data), size});
  } else if (output != format::kNoOutput && writes_journal()) {
    note_output({.kind = OutputEvent::Kind::kMixed, .output = output}, stream->_fileno);
  }
  return libc_stream_put(stream, data, size);
}

}  // namespace

void start_watching_writes() {
  if (!sets_text_aside()) return;
  constexpr int kOutOfTheWay = 200;
  library_text_descriptor = static_cast<int>(syscall(SYS_fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, kOutOfTheWay));
  if (runtime.replay->settings.compares_files) output_comparison = new OutputComparison(*runtime.replayer);
}

void note_opened_output(OutputId output, std::string_view path) {
  if (writes_journal()) note_output({.kind = OutputEvent::Kind::kOpen, .output = output, .text = path}, -1);
}

void note_closed_output(int descriptor) {
  const OutputId output = output_of(descriptor);
  if (output % 2 != 0 && !current_thread.runs_library())
    note_output({.kind = OutputEvent::Kind::kClose, .output = output}, descriptor);
}

// What a buffer holds is the program's, whoever flushes it: the library's text has been dealt with on its way in.
ssize_t write_stream(FILE* stream, const void* data, ssize_t size) {
  return run_aside([&] {
    const bool by_library = is_unbuffered(stream) && is_library_text(stream->_fileno);
    return watch_write(stream->_fileno, one_piece(data, static_cast<size_t>(size)), kInSequence, by_library,
                       [&] { return libc_stream_write(stream, data, size); });
  });
}

size_t put_into_stream(FILE* stream, const void* data, size_t size) {
  const bool is_standard = stream == stdout || stream == stderr;
  if (is_standard && size > 0 && !is_unbuffered(stream) && is_library_text(stream->_fileno))
    return put_library_text(stream, data, size);
  return libc_stream_put(stream, data, size);
}

MPIRR_ENTRY(ssize_t, write, (int descriptor, const void* data, size_t size)) {
  return watch_write(descriptor, one_piece(data, size), kInSequence, is_library_text(descriptor),
                     [&] { return MPIRR_NEXT(write)(descriptor, data, size); });
}

MPIRR_ENTRY_64(ssize_t, pwrite, (int descriptor, const void* data, size_t size, off_t position)) {
  return watch_write(descriptor, one_piece(data, size), position, is_library_text(descriptor),
                     [&] { return MPIRR_NEXT(pwrite)(descriptor, data, size, position); });
}

MPIRR_ENTRY(ssize_t, writev, (int descriptor, const iovec* pieces, int count)) {
  return watch_write(descriptor, {pieces, static_cast<size_t>(std::max(count, 0))}, kInSequence,
                     is_library_text(descriptor), [&] { return MPIRR_NEXT(writev)(descriptor, pieces, count); });
}

MPIRR_ENTRY_64(ssize_t, pwritev, (int descriptor, const iovec* pieces, int count, off_t position)) {
  return watch_write(descriptor, {pieces, static_cast<size_t>(std::max(count, 0))}, position,
                     is_library_text(descriptor),
                     [&] { return MPIRR_NEXT(pwritev)(descriptor, pieces, count, position); });
}

// An MPI library that ends the process from inside a call runs the program's destructors, which flush Fortran's units.
MPIRR_INTERPOSE(void, exit, (int status)) {
  current_thread.outside_at_exit = current_thread.outside;
  MPIRR_NEXT(exit)(status);
}

}  // namespace mpirr::journal
