#include "journal/mpi/objects/shared_window.h"

#include <algorithm>

#include "base/error.h"
#include "journal/core/memory_records.h"
#include "journal/core/runtime.h"

namespace mpirr::journal::mpi {
namespace {

// Comparing so much takes about as long as a fault and a scan.
constexpr size_t kLargestUntrackedWindow = 32 << 10;
// From here on, comparing it is worth a word.
constexpr size_t kSmallestSlowWindow = 1 << 20;
// The members leave the allocation together, so one that has not joined the ledger by then never will.
constexpr std::chrono::seconds kLongestJoining(10);

}  // namespace

SharedWindow::SharedWindow(Exposure& memory, const format::Members& members)
    : memory_(memory), is_alone_(members.size() == 1) {
  if (is_alone_) return;
  memory_.size > kLargestUntrackedWindow ? start_tracking(members) : stop_tracking("it is small");
}

void SharedWindow::start_tracking(const format::Members& members) {
  tracker_ = WriteTracker::start({memory_.address, memory_.size});
  for (int member = 0; member < members.size(); ++member) {
    if (!is_recorded_rank(members.world_rank(member))) return stop_tracking("not all ranks that share it are recorded");
  }
  ledger_ = WriteLedger::join(memory_, members.size());
  if (!tracker_) {
    stop_tracking("the kernel does not track writes, which takes Linux 6.7 and the system call userfaultfd");
  } else if (!ledger_) {
    stop_tracking("its ranks cannot share a file in /dev/shm");
  }
}

void SharedWindow::release() {
  if (tracker_) {
    if (const auto written = tracker_->take_written()) {
      for (const Bytes pages : *written) note_written(pages);
      return;
    }
    tracker_.reset();
    stop_tracking("the kernel has stopped tracking writes to it");
  }
  if (is_untracked_) memory_.compare_all(kRewrittenBlock);
}

void SharedWindow::stop_awaiting_members() {
  if (!ledger_ || std::exchange(has_given_up_, true) || ledger_->has_all_members()) return;
  ledger_->remove_name();
  stop_tracking("the journal of one of its ranks has ended");
}

bool SharedWindow::acquire() {
  if (ledger_ && !ledger_->has_all_members() && std::chrono::steady_clock::now() - made_at_ > kLongestJoining) {
    stop_awaiting_members();
  }
  if (is_untracked_ || (ledger_ && (ledger_->is_spoilt() || !ledger_->has_all_members()))) {
    memory_.compare_all(kStaleBlock);
    return true;
  }
  if (is_alone_) return false;
  const std::vector<size_t> news = ledger_->take_news();
  for (const size_t block : news) memory_.compare(block, kStaleBlock);
  return !news.empty();
}

void SharedWindow::expect_delivery(const Region& buffer) {
  if (tracker_ && !memory_.part_of(buffer.hull()).empty()) tracker_->distrust_faults();
}

void SharedWindow::note_delivery(const Region& buffer) {
  const Bytes written = memory_.part_of(buffer.hull());
  if (!tracker_ || written.empty()) return;
  note_written(written);
  tracker_->scan_next_time();
}

void SharedWindow::stop_tracking(std::string_view reason) {
  if (std::exchange(is_untracked_, true)) return;
  if (ledger_) ledger_->spoil();
  if (memory_.size < kSmallestSlowWindow) return;
  notify(
      fmt::format("each call that may synchronise ranks reads a whole shared window, which is slow, because {}. With "
                  "MPIRR_SHARED_WINDOWS=0 it is not read, and a replay stops at its allocation",
                  reason));
}

bool SharedWindow::shares_page_with(const Exposure& other) const {
  const auto starts_after = [](const Exposure& one, const Exposure& another) {
    return key_of(one.address) / kPage > (key_of(another.address) + another.size - 1) / kPage;
  };
  return !starts_after(memory_, other) && !starts_after(other, memory_);
}

void SharedWindow::note_written(Bytes written) {
  written = memory_.part_of(written);
  if (written.empty()) return;
  const size_t first = (&written.front() - memory_.address) / kWindowBlock;
  const size_t count = (&written.back() - memory_.address) / kWindowBlock + 1 - first;
  for (uint64_t& hash : std::span(memory_.block_hashes).subspan(first, count)) {
    if (hash != kStaleBlock) hash = kRewrittenBlock;
  }
  if (ledger_) ledger_->enter(first, count);
}

}  // namespace mpirr::journal::mpi
