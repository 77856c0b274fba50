#include "rerun/board.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <type_traits>

#include "base/error.h"
#include "base/text.h"
#include "recording/seal.h"

namespace mpirr::rerun {
namespace {

constexpr std::string_view kScratchPrefix = ".mpirr-rerun-";
constexpr std::string_view kBoardName = "board";
constexpr std::string_view kOrderName = "order";
constexpr size_t kLeastPosting = 4096;  // The space for a verdict is taken while there is some.
constexpr size_t kLongestPosting = 1 << 20;
// A batch system may suspend a job for hours.
constexpr std::chrono::hours kAgeOfLeftovers(24);

void visit_fields(Note& note, auto visit) {
  visit(note.stage, note.beat, note.host, note.recorded_host, note.shares_window, note.pid, note.motion,
        note.is_debugged, note.is_overdue, note.due_ns, note.patience_ms, note.ending, note.was_ended_by_launcher,
        note.status, note.recorded_end_ns, note.can_abort, note.fate, note.fault_kind, note.fault_status,
        note.differences);
  for (Finding* finding : {&note.fault, &note.first_difference})
    visit(finding->time_ns, finding->text, finding->reason);
}

void visit_fields(Order& order, auto visit) {
  visit(order.stage, order.beat, order.recording, order.gate, order.stuck_rank, order.status, order.is_imposed,
        order.ender);
}

// Each field ends in a null, which no path or printable text holds.
template <typename Field>
void put_field(std::string& bytes, const Field& field) {
  if constexpr (std::is_same_v<Field, std::string>) {
    bytes += field.c_str();
  } else {
    bytes += std::to_string(static_cast<int64_t>(field));
  }
  bytes += '\0';
}

template <typename Field>
void take_field(std::string_view& bytes, Field& field) {
  const std::string_view word = take_word(bytes, '\0');
  if constexpr (std::is_same_v<Field, std::string>) {
    field = word;
  } else {
    field = static_cast<Field>(parse_integer<int64_t>(word).value_or(0));
  }
}

// Each is opened anew, as NFS promises to show other hosts' writes only then.
void write_posting(const fs::path& path, auto posting) {
  std::string bytes;
  visit_fields(posting, [&](const auto&... fields) { (put_field(bytes, fields), ...); });
  put_field(bytes, recording::checksum_of(bytes));
  bytes.resize(std::max(bytes.size(), kLeastPosting));
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file) write_all(file.get(), bytes);
}

template <typename Posting>
std::optional<Posting> read_posting(const fs::path& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  const std::string bytes = read_at(file.get(), 0, std::min<uint64_t>(size_or_zero(path), kLongestPosting));
  std::string_view rest = bytes;
  Posting posting;
  visit_fields(posting, [&](auto&... fields) { (take_field(rest, fields), ...); });
  const std::string checksum = recording::checksum_of(std::string_view(bytes).substr(0, bytes.size() - rest.size()));
  return take_word(rest, '\0') == checksum ? std::optional(posting) : std::nullopt;
}

// Opening a directory has NFS ask whether the names in it have changed.
bool revisit(const fs::path& directory) {
  return static_cast<bool>(Fd(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
}

void remove_leftovers(const fs::path& parent) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, error)) {
    if (!entry.path().filename().string().starts_with(kScratchPrefix)) continue;
    const auto written = fs::last_write_time(entry.path() / kBoardName / kOrderName, error);
    if (!error && fs::file_time_type::clock::now() - written > kAgeOfLeftovers) fs::remove_all(entry.path(), error);
  }
}

}  // namespace

Board::Board(const fs::path& recording, const std::string& job_id) {
  const bool has_room = fs::is_directory(quiet_status(recording)) && access(recording.c_str(), W_OK) == 0;
  job_scratch_ = fs::canonical(has_room ? recording : ".") /
                 fmt::format("{}{}", kScratchPrefix, recording::checksum_of(job_id).substr(0, 10));
  board_ = job_scratch_ / kBoardName;
}

void Board::create() const {
  remove_leftovers(job_scratch_.parent_path());
  if (mkdir(job_scratch_.c_str(), S_IRWXU) != 0 || mkdir(board_.c_str(), S_IRWXU) != 0) {
    const std::string cause = error_text(errno);
    throw Error("cannot make {}: {}; a rerun writes into the recording, or else the working directory, on all hosts",
                shell_quote(job_scratch_.string()), cause);
  }
  write(Order{});
  if (!read_order()) throw Error("cannot write in {}; make room there", shell_quote(job_scratch_.string()));
}

void Board::clear() const {
  std::error_code ignored;
  // The program may have made directories that it cannot write to.
  for (fs::recursive_directory_iterator entry(job_scratch_, ignored), end; entry != end; entry.increment(ignored)) {
    if (!entry->is_symlink(ignored) && entry->is_directory(ignored)) chmod(entry->path().c_str(), S_IRWXU);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(job_scratch_, ignored)) {
    if (entry.path() != board_) fs::remove_all(entry.path(), ignored);
  }
}

void Board::remove() const {
  std::error_code ignored;
  fs::remove_all(job_scratch_, ignored);
}

bool Board::exists() const { return revisit(job_scratch_.parent_path()) && revisit(job_scratch_); }

void Board::write(int rank, const Note& note) const { write_posting(board_ / std::to_string(rank), note); }

void Board::write(const Order& order) const { write_posting(board_ / kOrderName, order); }

std::optional<Note> Board::read_note(int rank) const {
  std::optional<Note> note = read_posting<Note>(board_ / std::to_string(rank));
  if (!note) revisit(board_);
  return note;
}

std::optional<Order> Board::read_order() const {
  std::optional<Order> order = read_posting<Order>(board_ / kOrderName);
  if (!order && exists()) revisit(board_);
  return order;
}

}  // namespace mpirr::rerun
