#include "format/journal_outputs.h"

#include "format/journal_encoding.h"

namespace mpirr::format {

std::string encode(const OutputEvent& event) {
  FieldEncoder out;
  out.number(static_cast<uint64_t>(event.kind)).number(event.output).number(event.call).number(event.position);
  return out.number(event.size).number(event.checksum).text(event.text).string();
}

std::optional<OutputEvent> OutputCursor::next() {
  while (const JournalRecord* record = records_.next()) {
    if (record->kind != RecordKind::kInput) continue;
    try {
      OutputEvent event{.record = record->offset, .head = std::make_shared<std::string>(record->head)};
      FieldDecoder in(text_bytes(*event.head));
      event.kind = static_cast<OutputEvent::Kind>(in.number(static_cast<uint64_t>(OutputEvent::Kind::kMixed)));
      event.output = static_cast<OutputId>(in.number(UINT32_MAX));
      event.call = in.number();
      event.position = in.number();
      event.size = in.number(kLongestOutputPiece);
      event.checksum = in.number();
      event.text = in.text();
      if (event.output == kStandardError && event.text.size() != event.size) throw Error("a text has another length");
      return event;
    } catch (const Error& error) {
      journal_->fail(record->offset, error.what());
    }
  }
  return std::nullopt;
}

}  // namespace mpirr::format
