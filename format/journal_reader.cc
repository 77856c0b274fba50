#include "format/journal_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/fd.h"
#include "format/layout.h"

namespace mpirr::format {
namespace {

constexpr std::string_view kCutPayload = "the file ends before a record's payload does";
constexpr std::string_view kWrongPayload = "a record's payload does not match its checksum";

bool lies_within(const Payload& payload, uint64_t length) {
  return payload.offset <= length && payload.size <= length - payload.offset;
}

JournalSnapshot read_front(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw system_error("cannot open {}", path);
  JournalHeader header{};
  struct stat status {};
  const ssize_t got = pread(file.get(), &header, sizeof header, 0);
  if (got < 0 || fstat(file.get(), &status) != 0) throw system_error("cannot read {}", path);
  if (static_cast<size_t>(got) < sizeof header) fail_on_damage(path, got, "the file ends inside its header");
  if (header.magic != kJournalMagic || header.version == 0) fail_on_damage(path, 0, "it does not start like a journal");
  if (header.version > kJournalVersion) {
    throw Error("{}, offset {}: the journal has format {}, and this mpirr reads up to format {}; use a newer mpirr",
                path, offsetof(JournalHeader, version), header.version, kJournalVersion);
  }
  if (std::cmp_less(status.st_size, kFirstRecordOffset)) {
    fail_on_damage(path, status.st_size, "the file ends inside its header");
  }
  return take_snapshot(file.get(), path);
}

std::string text_in(std::span<const char> field) { return {field.begin(), std::ranges::find(field, '\0')}; }

bool has_format_1(const JournalReader& journal) { return journal.header().version == 1; }

}  // namespace

JournalReader::JournalReader(const std::string& path) : front_(read_front(path)), file_(path) {
  JournalHeader& header = front_.header;
  if (header.slots_used > kSlotCount || header.end < kFirstRecordOffset ||
      (!sealed() && (header.state != JournalState::kOpen || header.seal_checksum != 0))) {
    fail(0, "the header is malformed");
  }
  if (sealed() && header.seal_checksum != seal_checksum(header, slots())) {
    fail(0, "the header does not match its checksum");
  }
  if (has_format_1(*this)) header.tail_size = header.dataless_offset = 0;  // Its reason for being incomplete goes on.
  if (has_tail(header) && (!has_sound_tail(header, INT64_MAX) || (!sealed() && front_.tail.empty()))) {
    fail(0, "its last calls are not where the header says");
  }
  file_.check_length(sealed_length(header), sealed());
  const std::string_view front = as_text(file_.bytes().first(sealed() ? kFirstRecordOffset : 0));
  if (const size_t stray = front.find_first_not_of('\0', sizeof header + slots().size_bytes()); stray < front.size()) {
    fail(stray, "a slot that was never used is not empty");
  }
  if (has_tail(header)) return;
  for (const CallSlot& slot : slots()) header.last_call = std::max(header.last_call, slot.number);
}

std::optional<Incompleteness> JournalReader::incomplete() const {
  if (header().incomplete_from == 0) return std::nullopt;
  return Incompleteness{header().incomplete_from, text_in(header().incomplete_reason)};
}

std::optional<uint64_t> JournalReader::dataless_from() const {
  const uint64_t offset = header().dataless_offset;
  if (offset == 0) return std::nullopt;
  RecordCursor cursor(*this, SegmentReader(file_, header().end, 0).find_data(header().data_end, offset));
  for (const JournalRecord* record = nullptr; cursor.offset() < offset && (record = cursor.next()) != nullptr;) {
    if (lacks_data_of(*record)) return std::min(record->stamp.number, header().dataless_from);
  }
  return header().dataless_from;
}

std::string JournalReader::dataless_reason() const {
  return header().dataless_offset != 0 ? text_in(header().dataless_reason) : "";
}

bool JournalReader::lacks_data_of(const JournalRecord& record) const {
  return header().dataless_offset != 0 && record.kind == RecordKind::kCall &&
         (record.offset >= header().dataless_offset || record.payload.offset + record.payload.size > header().data_end);
}

std::optional<LastCalls> JournalReader::last_calls() const {
  if (!has_tail(header())) return std::nullopt;
  const uint64_t offset = header().tail_offset;
  return decode_tail(file_, offset, sealed() ? file_.bytes().subspan(offset) : std::as_bytes(std::span(front_.tail)));
}

std::vector<UnfinishedCall> JournalReader::unfinished_calls(Extent extent) const {
  std::vector<UnfinishedCall> calls;
  std::optional<LastCalls> last = extent != Extent::kUnbroken ? last_calls() : std::nullopt;
  if (header().incomplete_from != 0 && !last) return calls;  // The rank went on from where this reader ends.
  const uint64_t last_ns = last && !last->calls.empty() ? last->calls.back().stamp.end_ns : header().last_ns;
  uint64_t offset = 0;
  for (const CallSlot& slot : slots()) {
    offset += sizeof slot;
    if (slot.number == 0) continue;
    if (slot.head_size > slot.head.size() || slot.number > kMaxStampValue || slot.start_ns > kMaxStampValue ||
        slot.thread > kMaxThreadOrdinal) {
      fail(offset, "the note of an unfinished call is malformed");
    }
    std::string head(as_text({slot.head.data(), slot.head_size}));
    if (last && slot.entered_record == kEnteredInTail) {
      head = last->entered[slot.number];
    } else if (slot.entered_record != 0) {
      RecordCursor cursor(*this, slot.entered_record);
      const JournalRecord* entered = cursor.next();
      if (entered == nullptr || entered->offset != slot.entered_record || entered->kind != RecordKind::kEntered) {
        fail(offset, "the note of an unfinished call refers to no record");
      }
      head = entered->head;
    }
    const bool is_brief = slot.start_ns == 0;
    const uint64_t time_ns = is_brief ? last_ns : slot.start_ns;
    calls.push_back(
        {slot.thread, {slot.number, {slot.site_module, slot.site_offset}, time_ns, time_ns}, head, is_brief});
  }
  std::ranges::sort(calls, {}, [](const UnfinishedCall& call) { return call.stamp.number; });
  return calls;
}

// Newest first.
template <typename Visit>
void JournalReader::for_each_linked(RecordKind kind, Visit visit) const {
  RecordCursor cursor(*this);
  for (uint64_t offset = header().last_linked; offset != 0;) {
    std::visit([&](auto& reader) { reader.jump_to_linked(offset); }, cursor.reader_);
    const JournalRecord* record = cursor.next();
    if (record == nullptr || record->offset != offset || !is_linked(record->kind)) {
      fail(offset, "the chain of linked records is broken");
    }
    try {
      if (record->kind == kind) visit(text_bytes(record->head), cursor);
    } catch (const Error& error) {
      fail(offset, error.what());
    }
    offset = record->previous_linked;
  }
}

// The heads of the linked records of one kind, decoded, oldest first.
template <typename Decode>
auto JournalReader::linked(RecordKind kind, Decode decode_head) const {
  std::vector<decltype(decode_head(Bytes()))> found;
  for_each_linked(kind, [&](Bytes head, const RecordCursor&) { found.push_back(decode_head(head)); });
  std::ranges::reverse(found);
  return found;
}

std::optional<ProcessImage> JournalReader::process() const {
  auto found = linked(RecordKind::kProcess, decode_process_image);
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

// Of those that came after the last record, only some are known.
std::vector<Module> JournalReader::modules() const {
  std::vector<Module> modules = linked(RecordKind::kModule, decode_module);
  LastCalls last = last_calls().value_or(LastCalls());
  for (auto& [number, module] : last.modules) {
    modules.resize(std::max<size_t>(modules.size(), number));
    modules[number - 1] = std::move(module);
  }
  return modules;
}

std::vector<CallPath> JournalReader::paths() const { return linked(RecordKind::kPath, decode_call_path); }

std::vector<Remark> JournalReader::remarks() const { return linked(RecordKind::kRemark, decode_remark); }

std::vector<StoredFile> JournalReader::stored_files() const {
  return linked(RecordKind::kStoredFile, decode_stored_file);
}

std::vector<std::string> JournalReader::notes() const {
  return linked(RecordKind::kNote, [](Bytes head) { return std::string(as_text(head)); });
}

uint64_t JournalReader::find_call(uint64_t number) const {
  return has_format_1(*this) ? kFirstRecordOffset : SegmentReader(file_, header().end, 0).find_call(number);
}

void JournalReader::verify() const {
  const JournalData data(*this);
  std::unique_ptr<std::string> copy;
  for (RecordCursor cursor(*this); const JournalRecord* record = cursor.next();) std::ignore = data.read(*record, copy);
  std::ignore = unfinished_calls(Extent::kLastCalls);
  std::ignore = process();
  std::ignore = modules();
  std::ignore = stored_files();
}

std::vector<Patch> JournalReader::patch_process(const std::function<void(ProcessImage&)>& edit) const {
  std::vector<Patch> patches;
  for_each_linked(RecordKind::kProcess, [&](Bytes old_head, const RecordCursor& cursor) {
    ProcessImage process = decode_process_image(old_head);
    edit(process);
    std::string head = encode(process);
    head.resize(old_head.size());  // A reader ignores what follows the last field.
    patches = {std::visit([&](auto& reader) { return reader.rewrite_linked(head); }, cursor.reader_)};
  });
  return patches;
}

JournalData::JournalData(const JournalReader& journal)
    : journal_(&journal),
      data_(has_format_1(journal) ? journal.path() : beside_journal(journal.path(), kDataName),
            journal.header().data_end == 0),
      inputs_(beside_journal(journal.path(), kInputsName), has_format_1(journal) || journal.header().inputs_end == 0) {
  if (has_format_1(journal)) return;
  inputs_.check_length(journal.header().inputs_end, journal.sealed());
  if (journal.sealed()) data_.check_length(journal.header().data_end, true);
}

Bytes JournalData::read(const Payload& payload) const {
  if (payload.size == 0) return {};
  const MappedFile& file = file_of(payload);
  const Bytes all = file.bytes();
  if (!lies_within(payload, all.size())) file.fail(all.size(), kCutPayload);
  RunningChecksum sum(0);
  for (uint64_t done = payload.offset, end = done + payload.size; done < end;) {
    const Bytes step = all.subspan(done, std::min(MappedFile::kForgetStep, end - done));
    sum.add(step);
    file.pass(done, done + step.size());
    done += step.size();
  }
  if (static_cast<uint32_t>(sum.value()) != payload.checksum) file.fail(payload.offset, kWrongPayload);
  return all.subspan(payload.offset, payload.size);
}

// To touch the mapping of a file that has been cut back would raise SIGBUS.
std::optional<Bytes> JournalData::read(const JournalRecord& record, std::unique_ptr<std::string>& copy) const {
  const Payload& payload = record.payload;
  if (journal_->lacks_data_of(record)) return std::nullopt;
  if (payload.size == 0 || payload.is_input || journal_->sealed() || has_format_1(*journal_)) return read(payload);
  const Fd file(open(data_.path().c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw system_error("cannot open {}", data_.path());
  const uint64_t size = lies_within(payload, data_.bytes().size()) ? payload.size : 0;
  copy = std::make_unique<std::string>(read_at(file.get(), payload.offset, size));
  if (copy->size() < payload.size) {
    if (JournalReader(journal_->path()).lacks_data_of(record)) return std::nullopt;
    data_.fail(payload.offset, kCutPayload);
  }
  if (static_cast<uint32_t>(checksum(text_bytes(*copy), 0)) != payload.checksum)
    data_.fail(payload.offset, kWrongPayload);
  return text_bytes(*copy);
}

RecordCursor::RecordCursor(const JournalReader& journal, uint64_t offset, std::optional<uint32_t> thread)
    : reader_(SegmentReader(journal.file_, journal.header().end, offset)), thread_(thread) {
  if (has_format_1(journal)) reader_ = Format1Reader(journal.file_, journal.header().end, offset, thread);
}

const JournalRecord* RecordCursor::next() {
  for (;;) {
    const JournalRecord* record = std::visit([](auto& reader) { return reader.next(); }, reader_);
    if (record == nullptr || !thread_ || (record->thread == thread_ && !is_linked(record->kind))) return record;
  }
}

uint64_t RecordCursor::offset() const {
  return std::visit([](const auto& reader) { return reader.offset(); }, reader_);
}

}  // namespace mpirr::format
