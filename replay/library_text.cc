#include "replay/library_text.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "format/journal_encoding.h"
#include "format/layout.h"

namespace mpirr::replay {
namespace {

// Begin and end, in the recorded output.
using TextRanges = std::map<size_t, size_t>;

struct LibraryPiece {
  uint64_t least_offset;
  std::string text;
};

// printf hands over a line in scraps, which alone would be found in too many places.
std::vector<LibraryPiece> read_library_pieces(std::string_view bytes) {
  std::vector<LibraryPiece> pieces;
  try {
    for (format::FieldDecoder in(format::text_bytes(bytes)); in.left() > 0;) {
      const uint64_t offset = in.number();
      const std::string_view text = in.text();
      if (text.empty()) {
        pieces.push_back({offset});
        break;
      }
      const bool continues = !pieces.empty() && !pieces.back().text.ends_with('\n') &&
                             pieces.back().least_offset + pieces.back().text.size() == offset;
      (continues ? pieces.back() : pieces.emplace_back(LibraryPiece{offset})).text += text;
    }
  } catch (const Error&) {
    return pieces;  // A full disk has cut the last one short.
  }
  return pieces;
}

TextRanges find_pieces(std::string_view output, const std::vector<LibraryPiece>& pieces) {
  TextRanges ranges;
  size_t last = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const auto& [least_offset, text] = pieces[i];
    // Equal lines must not be found in the same place.
    const bool follows = i > 0 && least_offset > pieces[i - 1].least_offset;
    size_t begin = output.find(text, std::max<size_t>(least_offset, follows ? last : 0));
    while (ranges.contains(begin)) begin = output.find(text, ranges[begin]);
    // A rank that dies loses the rest of its buffer.
    if (begin == std::string_view::npos && least_offset < output.size() &&
        text.starts_with(output.substr(least_offset)))
      begin = least_offset;
    if (begin == std::string_view::npos) continue;
    size_t end = std::min(begin + text.size(), output.size());
    // puts adds its newline unseen.
    if (!text.ends_with('\n') && output.substr(end).starts_with('\n')) ++end;
    ranges[last = begin] = end;
  }
  return ranges;
}

// For a recording that does not say what the library printed. UCX is the one that logs to standard output by default:
// "[1700000000.000001] [host:7 :0]  tag_match.c:62  UCX  WARN  ...".
TextRanges find_ucx_lines(std::string_view output) {
  constexpr std::string_view kMark = " UCX  ";
  TextRanges ranges;
  for (size_t mark = output.find(kMark); mark != std::string_view::npos;) {
    const size_t begin = output.rfind('\n', mark) + 1;
    const size_t end = std::min(output.find('\n', mark), output.size() - 1) + 1;
    if (output[begin] == '[' && contains(output.substr(begin, mark - begin), "] [")) ranges[begin] = end;
    mark = output.find(kMark, end);
  }
  return ranges;
}

}  // namespace

std::optional<ProgramsOutput> without_library_text(const recording::RecordedRank& rank) {
  constexpr uint64_t kLargestSearchedOutput = 64 << 20;
  const fs::path noted = rank.checked_file(format::kLibraryTextName);
  const fs::path recorded = rank.directory / format::kStdoutName;
  if (rank.start.notes_outputs ? !fs::exists(noted) : size_or_zero(recorded) > kLargestSearchedOutput)
    return std::nullopt;

  std::string output = read_file(rank.checked_file(format::kStdoutName), UINT64_MAX);
  const std::string bytes = rank.start.notes_outputs ? read_file(noted, UINT64_MAX) : "";
  std::vector<LibraryPiece> pieces = read_library_pieces(bytes);
  const bool has_backtrace = !pieces.empty() && pieces.back().text.empty();
  if (has_backtrace) {
    output.resize(std::min<uint64_t>(output.size(), pieces.back().least_offset));
    pieces.pop_back();
  }
  const TextRanges ranges = rank.start.notes_outputs ? find_pieces(output, pieces) : find_ucx_lines(output);
  if (ranges.empty() && bytes.empty()) return std::nullopt;

  const bool is_all_noted = bytes.size() < format::kMostLibraryText;
  ProgramsOutput programs{.is_whole = is_all_noted && !has_backtrace};
  size_t done = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin > done) programs.text.append(output, done, begin - done);
    done = std::max(done, end);
  }
  if (is_all_noted) programs.text.append(output, done);
  return programs;
}

}  // namespace mpirr::replay
