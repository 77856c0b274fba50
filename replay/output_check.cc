#include "replay/output_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "format/file_store.h"
#include "format/layout.h"
#include "replay/library_text.h"

namespace mpirr::replay {
namespace {

constexpr size_t kOutputContext = 60;
constexpr size_t kLongestPreamble = 1 << 20;

std::string quote_output(std::string_view line_so_far, std::string_view rest) {
  if (rest.empty()) return "the end of the output";
  return fmt::format("\"{}{}\"", printable(line_so_far),
                     printable(rest.substr(0, std::min(rest.find('\n'), kOutputContext))));
}

}  // namespace

OutputCheck::OutputCheck(const recording::RecordedRank& rank, recording::Engine engine)
    : recorded_(open_for_reading(rank.checked_file(format::kStdoutName))),
      recorded_size_(fs::file_size(rank.directory / format::kStdoutName)),
      is_whole_(!rank.end || rank.end->output_is_whole),
      was_killed_(rank.ending().signal != 0 || rank.end->abort_code) {
  const auto programs = engine == recording::Engine::Calls ? without_library_text(rank) : std::nullopt;
  if (!programs) return;
  recorded_ = format::memory_file(programs->text);
  if (!recorded_) throw Error("cannot hold the {} bytes that the rank printed; raise ulimit -f", programs->text.size());
  recorded_size_ = programs->text.size();
  is_whole_ = is_whole_ && programs->is_whole;
  had_library_text_ = true;
}

void OutputCheck::skip_to(std::string_view text) {
  const std::string ahead = recorded_bytes(kLongestPreamble);
  if (const size_t found = ahead.find(text); found != std::string::npos) feed(std::string_view(ahead).substr(0, found));
}

void OutputCheck::feed(std::string_view output) {
  if (difference_) return;
  const std::string expected = recorded_bytes(output.size());
  const std::string_view same(output.begin(), std::ranges::mismatch(output, expected).in1);
  offset_ += same.size();
  line_ += std::ranges::count(same, '\n');
  line_so_far_ += same;
  line_so_far_.erase(0, line_so_far_.rfind('\n') + 1);
  line_so_far_.erase(0, line_so_far_.size() - std::min(line_so_far_.size(), kOutputContext));
  if (same.size() < output.size() && !((was_killed_ || !is_whole_) && missing_bytes() == 0))
    report(output.substr(same.size()));
}

void OutputCheck::finish() {
  // The library's text has pushed some of the program's out of a buffer that the replay dies with.
  if (was_killed_ && had_library_text_) return;
  if (!difference_ && missing_bytes() > 0) report("");
}

std::string OutputCheck::recorded_bytes(size_t count) const {
  return read_at(recorded_.get(), offset_, std::min<uint64_t>(count, missing_bytes()));
}

void OutputCheck::report(std::string_view found) {
  difference_ =
      fmt::format("standard output differs from the recording in line {}: expected {}, found {}", line_,
                  quote_output(line_so_far_, recorded_bytes(kOutputContext)), quote_output(line_so_far_, found));
}

}  // namespace mpirr::replay
