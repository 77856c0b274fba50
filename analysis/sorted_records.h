// Sorts any number of small records in a fixed amount of memory: what does not fit goes, in sorted runs, to a nameless
// file under TMPDIR, and the runs are merged as they are read.
#pragma once

#include <algorithm>
#include <queue>
#include <span>
#include <type_traits>
#include <vector>

#include "base/fd.h"

namespace mpirr::analysis {

class SpillFile {
 public:
  void append(std::span<const std::byte> bytes);
  void rewrite(size_t offset, std::span<const std::byte> bytes);
  void read(size_t offset, std::span<std::byte> bytes) const;

 private:
  Fd file_;  // Made when it is first needed.
};

template <typename Record, size_t kRunLength = (2 << 20) / sizeof(Record)>
class SortedRecords {
  static_assert(std::is_trivially_copyable_v<Record>);

 public:
  void add(const Record& record) {
    if (latest_.size() == kRunLength) {
      sort();
      file_.append(std::as_bytes(std::span(latest_)));
      latest_.clear();
      ++spilled_runs_;
    }
    latest_.push_back(record);
  }

  [[nodiscard]] size_t size() const { return spilled_runs_ * kRunLength + latest_.size(); }

  // Call it between add() and making a cursor.
  void sort() { std::sort(latest_.begin(), latest_.end()); }

  class Cursor {
   public:
    explicit Cursor(const SortedRecords& records)
        : file_(&records.file_), piece_length_(kRunLength / (records.spilled_runs_ + 1) + 1) {
      for (size_t i = 0; i < records.spilled_runs_; ++i) {
        runs_.push_back({.next = i * kRunLength, .end = (i + 1) * kRunLength});
      }
      runs_.push_back({.ahead = records.latest_});
      for (Run& run : runs_) queue(run);
    }
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;

    // Null at the end. Valid until advance().
    [[nodiscard]] const Record* get() const { return queue_.empty() ? nullptr : &queue_.top()->ahead.front(); }

    void advance() {
      Run& run = *queue_.top();
      queue_.pop();
      run.ahead = run.ahead.subspan(1);
      queue(run);
    }

   private:
    struct Run {
      std::span<const Record> ahead;  // Its next records, which are in memory.
      size_t next = 0;                // The rest, as indices in the file.
      size_t end = 0;
      std::vector<Record> piece;
    };
    struct IsLater {
      bool operator()(const Run* left, const Run* right) const { return right->ahead.front() < left->ahead.front(); }
    };

    void queue(Run& run) {
      if (run.ahead.empty() && run.next < run.end) {
        run.piece.resize(std::min(piece_length_, run.end - run.next));
        file_->read(run.next * sizeof(Record), std::as_writable_bytes(std::span(run.piece)));
        run.next += run.piece.size();
        run.ahead = run.piece;
      }
      if (!run.ahead.empty()) queue_.push(&run);
    }

    const SpillFile* file_;
    size_t piece_length_;
    std::vector<Run> runs_;
    std::priority_queue<Run*, std::vector<Run*>, IsLater> queue_;
  };

 private:
  SpillFile file_;
  size_t spilled_runs_ = 0;
  std::vector<Record> latest_;
};

}  // namespace mpirr::analysis
