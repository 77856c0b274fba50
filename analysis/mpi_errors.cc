#include "analysis/mpi_errors.h"

#include <fmt/format.h>

#include "base/text.h"
#include "format/stacks_format.h"
#include "recording/stacks.h"

namespace mpirr::analysis {
namespace {

// The classes by their numbers, from 1, which are part of each ABI.
constexpr std::string_view kMpichClasses =
    "BUFFER COUNT TYPE TAG COMM RANK ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE OTHER INTERN IN_STATUS PENDING "
    "REQUEST ACCESS AMODE BAD_FILE CONVERSION DUP_DATAREP FILE_EXISTS FILE_IN_USE FILE INFO INFO_KEY INFO_VALUE "
    "INFO_NOKEY IO NAME NO_MEM NOT_SAME NO_SPACE NO_SUCH_FILE PORT QUOTA READ_ONLY SERVICE SPAWN UNSUPPORTED_DATAREP "
    "UNSUPPORTED_OPERATION WIN BASE LOCKTYPE KEYVAL RMA_CONFLICT RMA_SYNC SIZE DISP ASSERT LASTCODE RMA_RANGE "
    "RMA_ATTACH "
    "RMA_SHARED RMA_FLAVOR";
constexpr std::string_view kOpenMpiClasses =
    "BUFFER COUNT TYPE TAG COMM RANK REQUEST ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE OTHER INTERN IN_STATUS "
    "PENDING ACCESS AMODE ASSERT BAD_FILE BASE CONVERSION DISP DUP_DATAREP FILE_EXISTS FILE_IN_USE FILE INFO_KEY "
    "INFO_NOKEY INFO_VALUE INFO IO KEYVAL LOCKTYPE NAME NO_MEM NOT_SAME NO_SPACE NO_SUCH_FILE PORT QUOTA READ_ONLY "
    "RMA_CONFLICT RMA_SYNC SERVICE SIZE SPAWN UNSUPPORTED_DATAREP UNSUPPORTED_OPERATION WIN";
constexpr int kMpichClassMask = 0x7f;

bool has_module(const RankJournal& journal, std::string_view name) {
  return std::ranges::any_of(journal.modules(), [&](const format::Module& one) { return file_name(one.path) == name; });
}

std::string name_class(std::string_view classes, int code, int number) {
  const std::vector<std::string_view> names = split(classes, ' ');
  return number > 0 && number <= std::ssize(names) ? fmt::format("MPI_ERR_{}", names[number - 1])
                                                   : fmt::format("error {}", code);
}

// `  File "sim.py", line 8, in load`
std::optional<format::ScriptFrame> parse_traceback_line(std::string_view line) {
  const size_t end = line.rfind("\", line ");
  if (!line.starts_with("  File \"") || end == std::string_view::npos || end < 8) return std::nullopt;
  std::string_view rest = line.substr(end + 8);
  const int number = parse_integer<int>(take_word(rest, ',')).value_or(0);
  take_prefix(rest, " in ");
  return format::ScriptFrame{std::string(line.substr(8, end - 8)), std::string(rest), number};
}

}  // namespace

std::string name_error(const RankJournal& journal, int code) {
  if (has_module(journal, "libmpirr_openmpi.so")) return name_class(kOpenMpiClasses, code, code);
  return name_class(kMpichClasses, code, has_module(journal, "libmpirr_mpich.so") ? code & kMpichClassMask : 0);
}

std::string name_fatal_error(const recording::RecordedRank& rank, const RankJournal& journal) {
  for (const format::Remark& remark : journal.remarks()) {
    if (remark.kind == format::Remark::Kind::kFatalError) return name_error(journal, static_cast<int>(remark.number));
  }
  // "Abort(269064206) on node 1 (rank 1 in comm 0): Fatal error in internal_Recv: Message truncated, error stack:"
  for (const recording::Words& words : recording::read_words(rank, format::kLibraryWordsWord)) {
    std::string_view text = words.text;
    if (!take_prefix(text, "Abort(") || !contains(text, "Fatal error in")) continue;
    if (const auto code = parse_integer<int>(take_word(text, ')')))
      return name_class(kMpichClasses, *code, *code & kMpichClassMask);
  }
  return "";
}

std::string last_words_of_library(const recording::RecordedRank& rank, int64_t since_unix_ns) {
  constexpr size_t kLongest = 200;
  std::string all;
  for (const recording::Words& words : recording::read_words(rank, format::kLibraryWordsWord)) {
    if (words.time_ns >= since_unix_ns) all += words.text;
  }
  // MPICH's error stack goes from the call to the cause, a "function(line)...: text" each.
  const bool has_error_stack = contains(all, "error stack:");
  std::string_view best;
  for (const std::string_view line : split(all, '\n')) {
    const size_t colon = line.find(": ");
    const std::string_view function = colon != std::string_view::npos ? line.substr(0, colon) : "";
    if (has_error_stack && contains(function, "(") && !contains(function, " ") && !line.starts_with("Abort(")) {
      best = line.substr(colon + 2);
    }
    const bool is_reason = contains(line, "Assertion") || contains(line, " MPI_INIT") ||
                           contains(line, " MPI_FINALIZE") || line.starts_with("Attempting to use");
    if (best.empty() && is_reason) take_prefix(best = line, "*** ");
  }
  return printable(trim(best).substr(0, kLongest));
}

std::optional<UncaughtException> find_uncaught_exception(const recording::RecordedRank& rank,
                                                         symbols::SourceResolver& resolver) {
  const std::vector<recording::Words> pieces = recording::read_words(rank, format::kPythonWordsWord);
  std::string all;
  int64_t time_ns = 0;
  for (const recording::Words& words : pieces) {
    if (time_ns == 0 && contains(words.text, "Traceback")) time_ns = words.time_ns;
    all += words.text;
  }
  // Those of destructors come later, and end nothing. The last of a chain is the one that was not caught.
  const std::string_view text = std::string_view(all).substr(0, all.find("Exception ignored"));
  const size_t start = text.rfind("Traceback (most recent call last):\n");
  if (start == std::string_view::npos) return std::nullopt;
  UncaughtException exception{.stack = {.time_ns = time_ns, .is_main = true}};
  for (const std::string_view line : split(text.substr(text.find('\n', start)), '\n')) {
    if (const std::optional<format::ScriptFrame> frame = parse_traceback_line(line)) {
      exception.stack.frames.insert(exception.stack.frames.begin(),
                                    {&resolver.script_line(*frame), symbols::is_python_library(frame->file)});
    } else if (!line.starts_with(' ')) {
      if (line == "KeyboardInterrupt") break;  // It is how a job is ended from outside.
      exception.text = printable(line.substr(0, 300));
      return exception;
    }
  }
  return std::nullopt;
}

}  // namespace mpirr::analysis
