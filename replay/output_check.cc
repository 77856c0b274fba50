#include "replay/output_check.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "recording/layout.h"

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

OutputCheck::OutputCheck(const recording::RecordedRank& rank)
    : recorded_(open_for_reading(rank.checked_file(recording::kStdoutName))),
      recorded_size_(fs::file_size(rank.directory / recording::kStdoutName)),
      may_go_on_(rank.ending().signal != 0 || rank.end->abort_code || !rank.end->output_is_whole) {}

void OutputCheck::skip_to(std::string_view text) {
  const std::string ahead = recorded_bytes(kLongestPreamble);
  if (const size_t found = ahead.find(text); found != std::string::npos) feed(std::string_view(ahead).substr(0, found));
}

bool OutputCheck::feed(std::string_view output) {
  if (difference_) return false;
  const std::string expected = recorded_bytes(output.size());
  const std::string_view same(output.begin(), std::ranges::mismatch(output, expected).in1);
  offset_ += same.size();
  line_ += std::ranges::count(same, '\n');
  line_so_far_ += same;
  line_so_far_.erase(0, line_so_far_.rfind('\n') + 1);
  line_so_far_.erase(0, line_so_far_.size() - std::min(line_so_far_.size(), kOutputContext));
  if (same.size() < output.size() && !(may_go_on_ && missing_bytes() == 0)) report(output.substr(same.size()));
  return !difference_;
}

void OutputCheck::finish() {
  if (!difference_ && missing_bytes() > 0) report("");
}

std::string OutputCheck::recorded_bytes(size_t count) const {
  std::string bytes(std::min<uint64_t>(count, missing_bytes()), '\0');
  const ssize_t read = pread(recorded_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset_));
  bytes.resize(static_cast<size_t>(std::max<ssize_t>(read, 0)));
  return bytes;
}

void OutputCheck::report(std::string_view found) {
  difference_ =
      fmt::format("standard output differs from the recording in line {}: expected {}, found {}", line_,
                  quote_output(line_so_far_, recorded_bytes(kOutputContext)), quote_output(line_so_far_, found));
}

}  // namespace mpirr::replay
