#include "format/journal_reader.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/fd.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "format/journal_snapshot.h"

namespace mpirr::format {
namespace {

// How much a cursor reads before it lets the pages behind it go. A multiple of every page size.
constexpr uint64_t kForgetStep = 4 << 20;

// Leaves readers room to add and subtract times and call numbers as signed values.
constexpr uint64_t kMaxStampValue = uint64_t{1} << 61;

CallStamp decode_stamp(FieldDecoder& in) {
  CallStamp stamp;
  stamp.number = in.number(kMaxStampValue);
  stamp.site.module = static_cast<uint32_t>(in.number(kMaxModules));
  stamp.site.offset = in.number();
  stamp.start_ns = in.number(kMaxStampValue);
  stamp.end_ns = stamp.start_ns + in.number(kMaxStampValue);
  return stamp;
}

Repeat decode_repeat(FieldDecoder& in, uint64_t offset) {
  const auto next_word = [&] {
    const auto word = in.fixed<uint64_t>();
    std::atomic_signal_fence(std::memory_order_seq_cst);  // The rank may be counting: it must not be loaded again.
    if (word != checked_word(word, offset)) throw Error("a repeat count does not match its checksum");
    offset += sizeof word;
    return word & kCheckedWordMask;
  };
  Repeat repeat;
  repeat.last_call = next_word();
  repeat.last_ns = next_word() * 1000;
  const uint64_t period_and_count = next_word();
  repeat.period = static_cast<uint32_t>(period_and_count >> kRepeatPeriodShift);
  repeat.count = period_and_count & kMaxRepeatCount;
  if (repeat.period == 0 || repeat.period > kMaxRepeatPeriod || repeat.count == 0) throw Error("a repeat is malformed");
  return repeat;
}

}  // namespace

JournalReader::JournalReader(std::string path) : path_(std::move(path)) {
  const Fd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw system_error("cannot open {}", path_);
  read_header(file.get());
  void* address = mmap(nullptr, header_.end, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) throw system_error("cannot map {}", path_);
  file_ = {static_cast<const std::byte*>(address), header_.end};
}

JournalReader::~JournalReader() { munmap(const_cast<std::byte*>(file_.data()), file_.size()); }

void JournalReader::read_header(int descriptor) {
  const auto file_size = [&] {
    struct stat status {};
    if (fstat(descriptor, &status) != 0) throw system_error("cannot read {}", path_);
    return static_cast<uint64_t>(status.st_size);
  };
  const ssize_t got = pread(descriptor, &header_, sizeof header_, 0);
  if (got < 0) throw system_error("cannot read {}", path_);
  if (static_cast<size_t>(got) < sizeof header_) fail(got, "the file ends inside its header");
  if (header_.magic != kJournalMagic) fail(0, "it does not start like a journal");
  if (header_.version != kJournalVersion) {
    throw Error("{}, offset {}: the journal has format {}, and this mpirr reads format {}; use a newer mpirr", path_,
                offsetof(JournalHeader, version), header_.version, kJournalVersion);
  }
  if (const uint64_t size = file_size(); size < kFirstRecordOffset) fail(size, "the file ends inside its header");
  JournalSnapshot snapshot = take_snapshot(descriptor, path_);
  header_ = snapshot.header;
  slots_ = std::move(snapshot.slots);
  if (header_.slots_used > kSlotCount || header_.end < kFirstRecordOffset ||
      (!sealed() && (header_.state != JournalState::kOpen || header_.seal_checksum != 0))) {
    fail(0, "the header is malformed");
  }
  if (sealed() && header_.seal_checksum != seal_checksum(header_, slots_)) {
    fail(0, "the header does not match its checksum");
  }
  const uint64_t size = file_size();  // After the header, since the file of a running rank grows.
  if (size < header_.end) fail(size, fmt::format("the file ends here, but was {} bytes long", header_.end));
  if (sealed() && size > header_.end) fail(header_.end, "bytes were added after the journal's end");
  for (const CallSlot& slot : slots_) header_.last_call = std::max(header_.last_call, slot.number);
}

std::optional<Incompleteness> JournalReader::incomplete() const {
  if (header_.incomplete_from == 0) return std::nullopt;
  const auto& reason = header_.incomplete_reason;
  return Incompleteness{header_.incomplete_from, std::string(reason.begin(), std::ranges::find(reason, '\0'))};
}

std::vector<UnfinishedCall> JournalReader::unfinished_calls() const {
  std::vector<UnfinishedCall> calls;
  if (header_.incomplete_from != 0) return calls;  // The rank went on, and its notes are stale.
  uint64_t offset = 0;
  for (const CallSlot& slot : slots_) {
    offset += sizeof slot;
    if (slot.number == 0) continue;
    if (slot.head_size > slot.head.size() || slot.number > kMaxStampValue || slot.start_ns > kMaxStampValue ||
        slot.thread > kMaxThreadOrdinal) {
      fail(offset, "the note of an unfinished call is malformed");
    }
    Bytes head(slot.head.data(), slot.head_size);
    if (slot.entered_record != 0) {
      JournalRecord entered;
      if (!read(slot.entered_record, entered) || entered.kind != RecordKind::kEntered) {
        fail(offset, "the note of an unfinished call refers to no record");
      }
      head = entered.head;
    }
    const bool is_brief = slot.start_ns == 0;
    const uint64_t time_ns = is_brief ? header_.last_ns : slot.start_ns;
    calls.push_back(
        {slot.thread, {slot.number, {slot.site_module, slot.site_offset}, time_ns, time_ns}, head, is_brief});
  }
  std::ranges::sort(calls, {}, [](const UnfinishedCall& call) { return call.stamp.number; });
  return calls;
}

// The heads of the linked records of one kind, decoded, oldest first.
template <typename Decode>
auto JournalReader::linked(RecordKind kind, Decode decode_head) const {
  std::vector<decltype(decode_head(Bytes()))> found;
  JournalRecord record;
  for (uint64_t offset = header_.last_linked; offset != 0; offset = record.previous_linked) {
    if (!read(offset, record) || !is_linked(record.kind)) fail(offset, "the chain of linked records is broken");
    try {
      if (record.kind == kind) found.push_back(decode_head(record.head));
    } catch (const Error& error) {
      fail(offset, error.what());
    }
  }
  std::ranges::reverse(found);
  return found;
}

std::optional<ProcessImage> JournalReader::process() const {
  auto found = linked(RecordKind::kProcess, decode_process_image);
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::vector<Module> JournalReader::modules() const { return linked(RecordKind::kModule, decode_module); }

std::vector<StoredFile> JournalReader::stored_files() const {
  return linked(RecordKind::kStoredFile, decode_stored_file);
}

std::vector<std::string> JournalReader::notes() const {
  return linked(RecordKind::kNote, [](Bytes head) { return std::string(as_text(head)); });
}

bool JournalReader::read(uint64_t offset, JournalRecord& record) const {
  if (offset == file_.size()) return false;
  if (offset < kFirstRecordOffset || offset > file_.size()) fail(offset, "no record can be here");
  try {
    decode(offset, record);
  } catch (const Error& error) {
    fail(offset, error.what());
  }
  return true;
}

void JournalReader::decode(uint64_t offset, JournalRecord& record) const {
  FieldDecoder in(file_.subspan(offset));
  const auto position = [&] { return file_.size() - in.left(); };
  const auto expected = in.fixed<uint32_t>();
  const uint64_t checked = position();
  record.offset = offset;
  record.kind = in.fixed<RecordKind>();
  if (record.kind < RecordKind::kCall || record.kind > RecordKind::kStoredFile) throw Error("a record is of no kind");
  record.thread = static_cast<uint32_t>(in.number(kMaxThreadOrdinal));
  const uint64_t head_size = in.number(kMaxHeadSize);
  record.payload_size = in.number();
  record.stamp = is_stamped(record.kind) ? decode_stamp(in) : CallStamp();
  record.previous_linked = is_linked(record.kind) ? in.number(offset - 1) : 0;
  record.head = in.bytes(head_size);
  if (static_cast<uint32_t>(checksum(file_.subspan(checked, position() - checked), offset)) != expected) {
    throw Error("a record does not match its checksum");
  }
  if (record.payload_size > 0) {
    in.bytes(record.payload_size);
    in.bytes(sizeof(uint32_t));
  }
  record.repeat = record.kind == RecordKind::kRepeat ? decode_repeat(in, position()) : Repeat();
  record.next_offset = position();
}

Bytes JournalReader::payload(const JournalRecord& record) const {
  if (record.payload_size == 0) return {};
  const auto begin = static_cast<uint64_t>(record.head.data() + record.head.size() - file_.data());
  const Bytes payload = file_.subspan(begin, record.payload_size);
  uint64_t found = 0;
  if (payload.size() <= kForgetStep) {
    found = checksum(payload, 0);
  } else {
    RunningChecksum sum(0);
    for (uint64_t done = 0; done < payload.size(); done += kForgetStep) {
      sum.add(payload.subspan(done, std::min(kForgetStep, payload.size() - done)));
      forget(begin + done, begin + done + kForgetStep);
    }
    found = sum.value();
  }
  if (static_cast<uint32_t>(found) != FieldDecoder(file_.subspan(begin + payload.size())).fixed<uint32_t>()) {
    fail(record.offset, "a record's payload does not match its checksum");
  }
  return payload;
}

void JournalReader::verify() const {
  RecordCursor cursor(*this);
  while (const JournalRecord* record = cursor.next()) std::ignore = payload(*record);
  std::ignore = unfinished_calls();
  std::ignore = process();
  std::ignore = modules();
  std::ignore = stored_files();
}

void JournalReader::forget(uint64_t from, uint64_t to) const {
  from = from / kForgetStep * kForgetStep;
  to = std::min<uint64_t>(to, file_.size()) / kForgetStep * kForgetStep;
  if (from < to) madvise(const_cast<std::byte*>(file_.data()) + from, to - from, MADV_DONTNEED);
}

void JournalReader::fail(uint64_t offset, std::string_view problem) const {
  throw Error("{}, offset {}: the journal is damaged: {}", path_, offset, problem);
}

const JournalRecord* RecordCursor::next() {
  if (offset_ - forgotten_ > 2 * kForgetStep) {
    journal_->forget(forgotten_, offset_ - kForgetStep);
    forgotten_ = offset_ - kForgetStep;
  }
  if (!journal_->read(offset_, record_)) return nullptr;
  offset_ = record_.next_offset;
  return &record_;
}

const JournalRecord* ThreadCursor::next() {
  while (repeat_.count == 0) {
    const JournalRecord* record = records_.next();
    if (record == nullptr) return nullptr;
    if (record->thread != thread_ || is_linked(record->kind)) continue;
    if (record->kind != RecordKind::kRepeat) return remember(*record);
    if (record->repeat.period > seen_) journal_->fail(record->offset, "a repeat has nothing to repeat");
    repeat_ = record->repeat;
  }
  --repeat_.count;
  JournalRecord again = recent_[(seen_ - repeat_.period) % kMaxRepeatPeriod];
  if (is_stamped(again.kind)) {
    again.stamp.number =
        repeat_.count == 0 ? std::max(repeat_.last_call, last_call_.number + 1) : last_call_.number + 1;
    again.stamp.start_ns = again.stamp.end_ns = last_call_.end_ns;
  }
  return remember(again);
}

const JournalRecord* ThreadCursor::remember(const JournalRecord& record) {
  if (is_stamped(record.kind)) last_call_ = record.stamp;
  return &(recent_[seen_++ % kMaxRepeatPeriod] = record);
}

}  // namespace mpirr::format
