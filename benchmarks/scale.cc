// Measures `mpirr info`, `why`, `check`, `diff` and `timeline` on recordings of many ranks and of many calls.
//
// Each job is a ring exchange with a reduction per step, written by the real writers. It ends in a deadlock of ranks
// 1 and 2, which `why` must find. The recordings take up to 1 GiB in $TMPDIR, and are read from the page cache.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/janitor.h"
#include "base/process.h"
#include "base/text.h"
#include "tests/unit/written_rank.h"

namespace mpirr::recording {
namespace {

constexpr int kCallsPerStep = 4;

void write_rank(const fs::path& job, int number, int size, int steps) {
  WrittenRank rank(job, number, size);
  rank.init();
  const int left = (number + size - 1) % size;
  const CallHead receive = WrittenRank::in_form(CallForm::kNonblocking, WrittenRank::receive(kAnySource));
  const CallHead reduction = WrittenRank::collective("MPI_Allreduce");
  for (RequestId request = 1; request <= static_cast<RequestId>(steps); ++request) {
    rank.call(receive, {.new_request = request});
    rank.call(WrittenRank::send((number + 1) % size));
    rank.call(WrittenRank::wait_all({request}), {.completions = {{request, Envelope{left, 0, 8}}}});
    rank.call(reduction);
  }
  rank.hang_in(number == 1 || number == 2 ? WrittenRank::receive(3 - number) : reduction);
}

// Returns the cells of a table row.
std::string measure(const fs::path& job, const char* subcommand, std::string_view expected,
                    const std::vector<std::string>& options = {}) {
  const fs::path output_path = job / subcommand;
  const Fd output = create_file(output_path);
  Launch launch{.arguments = {MPIRR_EXECUTABLE, subcommand, job},
                .redirects = {{output.get(), STDOUT_FILENO}, {output.get(), STDERR_FILENO}}};
  launch.arguments.insert(launch.arguments.end(), options.begin(), options.end());
  // Process does not report the peak memory of a child.
  const pid_t child = fork();
  if (child == 0) execute(launch);
  int status = 0;
  rusage usage{};
  wait4(child, &status, 0, &usage);
  if (!WIFEXITED(status) || WEXITSTATUS(status) > 1 || !contains(read_file(output_path, UINT32_MAX), expected))
    throw Error("mpirr {} is wrong", subcommand);

  const auto seconds = [](const timeval& time) { return static_cast<double>(time.tv_sec) + time.tv_usec / 1e6; };
  return fmt::format("{:.2f} s | {} MiB", seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss / 1024);
}

void measure_job(int size, int calls) {
  const TemporaryDirectory job;
  for (int rank = 0; rank < size; ++rank) write_rank(job.path(), rank, size, calls / size / kCallsPerStep);
  fmt::print("| {} | {} | {} | {} | {} | {} | {} |\n", size, calls, measure(job.path(), "info", std::to_string(size)),
             measure(job.path(), "why", "Deadlock: ranks 1-2 wait for each other."),
             measure(job.path(), "check", "1 error, 0 notes."),
             measure(job.path(), "diff", "The runs are the same", {job.path()}),
             measure(job.path(), "timeline", fmt::format("messages: {})", calls / kCallsPerStep), {"-o", "/dev/null"}));
  std::fflush(stdout);
}

}  // namespace
}  // namespace mpirr::recording

int main() {
  try {
    fmt::print(
        "| Ranks | Calls | info: CPU | memory | why: CPU | memory | check: CPU | memory | diff: CPU | memory | "
        "timeline: CPU | memory |\n");
    mpirr::recording::measure_job(10'000, 1'000'000);
    mpirr::recording::measure_job(10, 1'000'000);
    mpirr::recording::measure_job(10, 10'000'000);
    return 0;
  } catch (const std::exception& error) {
    mpirr::say_line(error.what());
    return 1;
  }
}
