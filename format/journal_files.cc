#include "format/journal_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/fd.h"
#include "format/layout.h"
#include "format/tail.h"

namespace mpirr::format {
namespace {

// So much of the tail is on the disk all along, as a full one gives no more.
constexpr uint64_t kMostReservedTail = 64 << 10;

// Each cut costs a system call and a replay's last moments; a large one would hold up the rank's peers.
constexpr uint64_t kCutsOfAllData = 64;
constexpr uint64_t kLargestCut = 8 << 20;

uint64_t less_or_zero(uint64_t value, uint64_t part) { return value - std::min(value, part); }

uint64_t unreserved_part(uint64_t tail_size) { return less_or_zero(tail_size, kMostReservedTail); }

}  // namespace

JournalFiles::JournalFiles(uint64_t start_unix_ns)
    : header(*new (events.front())
                 JournalHeader{.version = kJournalVersion, .end = kFirstRecordOffset, .start_unix_ns = start_unix_ns}) {
}

void JournalFiles::create(const std::string& path, uint64_t events_end, uint64_t size_limit, bool under_rr) {
  disk_ = DiskShare(Fd(open(beside_journal(path, ".").c_str(), O_PATH | O_CLOEXEC)).get());
  // A rank without data has none to give back, and lives on what the others leave.
  disk_for_data_ = disk_.with_margin();
  const uint64_t file_limit = file_size_limit();  // Growing past it would raise SIGXFSZ in the program.
  const uint64_t tail_size = std::clamp(std::min(size_limit, file_limit) / 8, kSmallestTail, kLargestTail);
  const uint64_t front_used = sizeof header + header.slots_used * sizeof(CallSlot);
  try {
    events.create_file({.path = path,
                        .front_used = front_used,
                        .end = events_end,
                        .limit = less_or_zero(file_limit, unreserved_part(tail_size)),
                        .spare = tail_size - unreserved_part(tail_size),
                        .under_rr = under_rr});
    data.create_file({beside_journal(path, kDataName), 0, header.data_end, file_limit, 0, under_rr, !keeps_data()});
    inputs.create_file({beside_journal(path, kInputsName), 0, header.inputs_end, file_limit, 0, under_rr, true});
  } catch (const Error&) {
    for (JournalStorage* file : {&events, &data, &inputs}) file->remove_file();
    throw;
  }
  header.magic = kJournalMagic;  // Last, since it tells readers that the journal has begun.
  size_limit_ = size_limit;
  tail_size_ = tail_size;
  left_ = less_or_zero(size_limit, events.size() + data.size() + inputs.size() + unreserved_part(tail_size));
}

[[gnu::noinline]] void JournalFiles::drop_data(std::string_view reason) {
  if (!keeps_data_.exchange(false)) return;
  has_given_up = has_given_up || !reason.empty();
  reason.copy(header.dataless_reason.data(), header.dataless_reason.size() - 1);
  publish(header.dataless_from, header.last_call + 1);
  publish(header.dataless_offset, header.end);
  // Nobody foresees a quota, so the job gets its share afterwards.
  if (data.size() > 0) cut_data_to(header.data_end - (has_filled_disk_ ? header.data_end / 4 : 0));
}

bool JournalFiles::take_for_stored_file(uint64_t bytes, bool is_data) try {
  // They can never be given back, so they must not starve the events.
  if (bytes > size_limit_ - size_limit_ / 4 - stored_ || (is_data && !keeps_data())) return false;
  take(is_data ? data : events, bytes);
  stored_ += bytes;
  return true;
} catch (const Error&) {
  return false;
}

JournalFiles::Tail JournalFiles::take_tail() {
  if (tail_size_ == 0) throw Error("it has no file");
  keeps_data_ = false;
  left_ += unreserved_part(tail_size_);
  events.give_up_spare(unreserved_part(tail_size_));
  disk_.borrow_half();
  const uint64_t offset = (header.end + kTailAlignment - 1) / kTailAlignment * kTailAlignment;
  const auto map = [&](uint64_t most) {
    const uint64_t size = (header.end + most - offset) / kTailAlignment * kTailAlignment;
    return Tail{offset, events.part(offset, size, size)};
  };
  try {
    return map(tail_size_);
  } catch (const Error&) {
    return map(tail_size_ - unreserved_part(tail_size_));
  }
}

bool JournalFiles::give_up_at(const void* address) {
  const std::array files = {&events, &data, &inputs};
  if (std::ranges::none_of(files, [&](const JournalStorage* file) { return file->maps(address); })) return false;
  std::ranges::for_each(files, &JournalStorage::let_go_of_file);
  has_given_up = true;
  header.tail_size = 0;
  if (header.incomplete_from == 0) {
    kRefusedPage.copy(header.incomplete_reason.data(), header.incomplete_reason.size() - 1);
    header.incomplete_from = header.finished_calls + 1;
  }
  events.overwrite(0, bytes_of(header));  // Lustre takes a write to blocks that exist without asking the quota.
  return true;
}

void JournalFiles::check(const JournalStorage& file, uint64_t bytes) const {
  if (less_or_zero(bytes, left_) > (&file == &data ? 0 : data.size())) throw Error("{}", limit_reason());
}

void JournalFiles::take(JournalStorage& file, uint64_t bytes) {
  constexpr std::string_view kOnlyShareIsLeft = "the disk is full but for the job's share";
  check(file, bytes);
  if (bytes > left_ && !cut_data(bytes - left_, limit_reason())) throw Error("{}", limit_reason());
  const bool is_data = &file == &data;
  const auto disk_has_room = [&] { return (is_data ? disk_for_data_ : disk_).take(file.descriptor(), bytes); };
  if (!disk_has_room() && (is_data || !cut_data(bytes, kOnlyShareIsLeft) || !disk_has_room())) {
    throw Error("{}", kOnlyShareIsLeft);
  }
  left_ -= bytes;
}

bool JournalFiles::relieve(const JournalStorage& file, uint64_t bytes, std::string_view reason) {
  has_filled_disk_ = true;
  return &file != &data && cut_data(bytes, reason);
}

uint64_t JournalFiles::modest_step(const JournalStorage& file) const {
  return std::min((&file == &data ? disk_for_data_ : disk_).modest_step(), left_ / 8);
}

// Frees at least so much, or returns false.
bool JournalFiles::cut_data(uint64_t bytes, std::string_view reason) {
  const uint64_t before = data.size();
  if (bytes > before || tail_size_ == 0) return false;
  drop_data(reason);
  const uint64_t step = std::max(bytes, std::min(header.data_end / kCutsOfAllData, kLargestCut));
  cut_data_to(std::min(header.data_end, less_or_zero(before, step)));
  return before - data.size() >= bytes;
}

// The header first, so that it never promises more than there is.
void JournalFiles::cut_data_to(uint64_t end) {
  const uint64_t before = data.size();
  publish(header.data_end, end);
  data.cut(end);
  left_ += before - data.size();
  disk_.give_back(before - data.size());
}

std::string JournalFiles::limit_reason() const {
  return fmt::format("it reached the size limit of {} bytes (--max-size)", size_limit_);
}

}  // namespace mpirr::format
