#include "recording/transcript.h"

#include "base/error.h"
#include "base/text.h"
#include "format/layout.h"

namespace mpirr::recording {
namespace {

// A rank of a job of a million ranks that fetches every peer's address stays below this.
constexpr uint64_t kTranscriptSizeLimit = 1U << 30U;

constexpr size_t kLengthFieldSize = 6;

}  // namespace

std::string_view TranscriptEntry::text() const {
  const std::string_view bytes = message;
  const bool has_length_field =
      bytes.size() > kLengthFieldSize && parse_integer<int>(trim(bytes.substr(0, kLengthFieldSize)));
  return trim(has_length_field ? bytes.substr(kLengthFieldSize) : bytes);
}

TranscriptWriter::TranscriptWriter(const fs::path& rank_directory)
    : file_(create_file(rank_directory / format::kTranscriptName)) {}

void TranscriptWriter::append(const TranscriptEntry& entry) {
  const std::string bytes =
      fmt::format("{} {} {}\n{}\n", static_cast<char>(entry.from), entry.time_ns, entry.message.size(), entry.message);
  if (file_ && !write_all(file_.get(), bytes)) file_.close();
}

Transcript read_transcript(const RecordedRank& rank) {
  if (rank.start.protocol != "pmi") return {};
  const fs::path path = rank.checked_file(format::kTranscriptName);
  return parse_transcript(read_file(path, kTranscriptSizeLimit), path);
}

Transcript parse_transcript(std::string_view bytes, const std::string& name) {
  Transcript transcript;
  for (size_t offset = 0, line_end = 0; (line_end = bytes.find('\n', offset)) != std::string_view::npos;) {
    const auto damaged = [&] { return Error("{} is damaged at offset {}; copy it again", name, offset); };
    const auto words = split(bytes.substr(offset, std::min<size_t>(line_end - offset, 64)), ' ');
    if (words.size() != 3 || words[0].size() != 1 || !contains("><=", words[0])) throw damaged();
    const auto time_ns = parse_integer<int64_t>(words[1]);
    const auto size = parse_integer<size_t>(words[2]);
    if (!time_ns || *time_ns < 0 || !size) throw damaged();
    const std::string_view rest = bytes.substr(line_end + 1);
    if (*size >= rest.size()) break;
    if (rest[*size] != '\n') throw damaged();
    transcript.push_back({TranscriptEntry::From{words[0][0]}, *time_ns, std::string(rest.substr(0, *size))});
    offset = line_end + *size + 2;
  }
  return transcript;
}

const TranscriptEntry* unanswered_request(const Transcript& transcript) {
  if (transcript.empty() || !transcript.back().is_request()) return nullptr;
  return transcript.back().text().starts_with("cmd=abort") ? nullptr : &transcript.back();
}

}  // namespace mpirr::recording
