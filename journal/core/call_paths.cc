#include "journal/core/call_paths.h"

#include <unwind.h>

#include <algorithm>

#include "format/journal_checksum.h"
#include "journal/core/probe.h"
#include "journal/core/python.h"
#include "journal/core/recorder.h"

namespace mpirr::journal {
namespace {

// Both are in docs/why.md. Each thread and each depth of the stack has paths of its own.
constexpr size_t kMostCallers = 24;
constexpr uint32_t kMostPaths = 1 << 14;

[[gnu::noinline]] uint64_t python_key() {
  uint64_t key = 0;
  survives([&] {
    PythonFrames frames;
    for (size_t i = 0; i < kMostCallers && frames.next(); ++i) key = key * format::kGoldenRatio + frames.key();
  });
  return key;
}

std::vector<format::ScriptFrame> python_callers() {
  std::vector<format::ScriptFrame> callers;
  survives([&] {
    PythonFrames::Text file;
    PythonFrames::Text function;
    for (PythonFrames frames; callers.size() < kMostCallers && frames.next();) {
      callers.push_back({std::string(frames.file(file)), std::string(frames.function(function)), frames.line()});
    }
  });
  return callers;
}

}  // namespace

CallPaths::Found CallPaths::find(Recorder& recorder, ThreadState& thread, const void* site, const uintptr_t* stack) {
  uint64_t key = (reinterpret_cast<uintptr_t>(site) * format::kGoldenRatio + recorder.module_generation()) ^
                 reinterpret_cast<uintptr_t>(stack);
  key = (has_python ? key + python_key() : key) * format::kGoldenRatio;
  for (const Known* known = buckets_[key >> (64 - kBucketBits)].load(std::memory_order_acquire); known != nullptr;
       known = known->next) {
    if (known->key != key) continue;
    auto slot = known->slots.begin();
    while (slot != known->slots.end() && *slot->place == slot->address) ++slot;
    if (slot == known->slots.end()) return {known->site, known->slots};
  }
  return learn(recorder, thread, site, key);
}

[[gnu::noinline]] CallPaths::Found CallPaths::learn(Recorder& recorder, ThreadState& thread, const void* site,
                                                    uint64_t key) {
  format::CallPath path{{recorder.site_of(thread, site)}};
  if (count_ >= kMostPaths) return {path.sites[0]};
  ++count_;
  const ErrnoKeeper keeper;
  path.script = python_callers();

  struct Walk {
    uintptr_t site;  // 0 once it has been passed.
    bool ends_at_interpreter;
    std::vector<ReturnSlot> slots;
  } walk{reinterpret_cast<uintptr_t>(site), !path.script.empty()};
  const _Unwind_Trace_Fn visit = [](_Unwind_Context* frame, void* data) {
    Walk& own = *static_cast<Walk*>(data);
    int is_interrupted = 0;
    const ReturnSlot slot{reinterpret_cast<const uintptr_t*>(_Unwind_GetCFA(frame)) - 1,
                          _Unwind_GetIPInfo(frame, &is_interrupted)};
    if (own.site != 0) {
      if (own.site == slot.address + is_interrupted) own.site = 0;
      return _URC_NO_REASON;
    }
    // The frame of a signal has no return address.
    if (slot.address == 0 || *slot.place != slot.address) return _URC_END_OF_STACK;
    if (own.ends_at_interpreter && is_in_interpreter(slot.address)) return _URC_END_OF_STACK;
    own.slots.push_back(slot);
    return own.slots.size() < kMostCallers ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  // The unwinder follows whatever a corrupt stack holds.
  survives([&] { _Unwind_Backtrace(visit, &walk); });
  for (const ReturnSlot& slot : walk.slots) {
    path.sites.push_back(recorder.site_of(thread, reinterpret_cast<const void*>(slot.address)));
  }

  auto* const known = new Known{key, nullptr, path.sites[0], std::move(walk.slots)};
  const std::string head = encode(path);
  recorder.write([&](format::JournalWriter& writer) {
    uint32_t& number = numbers_[format::checksum(format::text_bytes(head), 0)];
    if (number == 0) number = writer.append_path(head);
    if (number != 0) known->site = {format::kPathModule, number};
  });
  std::atomic<const Known*>& bucket = buckets_[key >> (64 - kBucketBits)];
  while (!bucket.compare_exchange_weak(known->next, known)) continue;
  return {known->site, known->slots};
}

}  // namespace mpirr::journal
