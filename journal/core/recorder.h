// The journal of a process that is being recorded, shared by its threads. Callers are outside the program.
#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "format/journal_writer.h"
#include "journal/core/call_paths.h"
#include "journal/core/clock.h"
#include "journal/core/file_keeper.h"
#include "journal/core/modules.h"
#include "journal/core/quick_lock.h"
#include "journal/core/state.h"

namespace mpirr::journal {

class Recorder {
 public:
  Recorder(std::string rank_directory, const Settings& settings, const format::ProcessImage& process);

  // Puts the journal on the disk. If that fails, the user is told and the process turns passive.
  void claim();
  // In the child of a fork, which must not write to its parent's journal.
  void leave_to_parent();

  // Runs `append` on the writer, under its lock. Does nothing once the process has stopped recording.
  template <typename Append>
  void write(Append append) {
    if (!writes_journal()) return;
    const std::lock_guard lock(mutex_);
    append(writer_);
    if (writer_.has_given_up()) follow_stage();
  }

  void note_unfinished(ThreadState& thread, const format::CallStamp& stamp, format::Bytes head);
  // For a call that returns at once. The stamp has no time, and the head fits a slot.
  void note_briefly(ThreadState& thread, const format::CallStamp& stamp, format::Bytes head);

  // Async-signal-safe.
  void note_exit(int code) { writer_.note_exit(code); }
  void note_fatal_signal(int signal) { writer_.note_fatal_signal(signal); }
  bool survive_bus_error(const void* address) { return writer_.survive_bus_error(address); }

  [[nodiscard]] bool keeps_data() const { return writer_.keeps_data(); }
  uint64_t next_call_number() { return calls_.fetch_add(1, std::memory_order_relaxed) + 1; }
  [[nodiscard]] uint64_t calls_begun() const { return calls_.load(std::memory_order_relaxed); }
  [[nodiscard]] uint64_t last_call_ns() const { return writer_.last_call_ns(); }
  format::CallSite site_of(ThreadState& thread, const void* address);
  CallPaths::Found path_of(ThreadState& thread, const void* address, const uintptr_t* stack) {
    return paths_.find(*this, thread, address, stack);
  }
  [[nodiscard]] uint32_t module_generation() const { return module_generation_.load(std::memory_order_relaxed); }
  // False if it is not recorded. A misuse is recorded once for each site.
  bool remark(const format::Remark& remark);
  // Journals the modules that have been loaded since the last time.
  void note_modules();

  // Among the ranks of the job.
  [[nodiscard]] bool is_first_to_say(std::string_view topic) const;

  [[nodiscard]] const std::string& rank_directory() const { return rank_directory_; }
  FileKeeper& files() { return files_; }

 private:
  void follow_stage();
  ModuleRange find_module(uintptr_t address);
  void look_up_site(ThreadState& thread, uintptr_t site);
  void note_under_lock(ThreadState& thread, const format::CallStamp& stamp, format::Bytes head);

  std::string rank_directory_;
  uint64_t size_limit_;
  bool has_file_ = false;
  format::JournalWriter::Stage told_stage_ = format::JournalWriter::Stage::kAll;
  CountedLock<QuickLock> mutex_;
  format::JournalWriter writer_;
  std::atomic<uint64_t> calls_ = 0;
  std::vector<LoadedModule> modules_;
  std::atomic<uint32_t> module_generation_ = 0;  // Changes when a module is unloaded.
  FileKeeper files_;
  CallPaths paths_;
  std::set<std::tuple<format::Remark::Kind, uint32_t, uint64_t>> remarked_;
  std::array<uint32_t, UINT8_MAX> remark_counts_{};
};

}  // namespace mpirr::journal
