#include "format/journal_patch.h"

#include "format/journal_checksum.h"
#include "format/journal_encoding.h"

namespace mpirr::format {

std::vector<Patch> patch_process(const JournalReader& journal, const std::function<void(ProcessImage&)>& edit) {
  std::vector<Patch> patches;
  JournalRecord record;
  for (uint64_t offset = journal.header().last_linked; offset != 0; offset = record.previous_linked) {
    if (!journal.read(offset, record)) journal.fail(offset, "the chain of linked records is broken");
    if (record.kind != RecordKind::kProcess) continue;
    if (record.payload_size != 0) journal.fail(offset, "the record of the process has a payload");
    ProcessImage process = decode_process_image(record.head);
    edit(process);
    std::string head = encode(process);
    head.resize(record.head.size());  // A reader ignores what follows the last field.

    const size_t prefix_size = record.next_offset - offset - sizeof(uint32_t) - head.size();
    const std::string checked = std::string(as_text({record.head.data() - prefix_size, prefix_size})) + head;
    const auto sum = static_cast<uint32_t>(checksum(text_bytes(checked), offset));
    patches.push_back({offset, std::string(as_text(bytes_of(sum))) + checked});
  }
  return patches;
}

}  // namespace mpirr::format
