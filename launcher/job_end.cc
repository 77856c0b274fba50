#include "launcher/job_end.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/error.h"
#include "base/process.h"

namespace mpirr::launcher {
namespace {

using namespace std::chrono_literals;

bool has_unread_bytes(int fd) {
  struct stat status {};
  int unread = 0;
  return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) && ioctl(fd, FIONREAD, &unread) == 0 && unread > 0;
}

// A launcher that gets an abort drops the output that it has not yet read. No event marks a pipe's emptying.
void let_launcher_read_output() {
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while ((has_unread_bytes(STDOUT_FILENO) || has_unread_bytes(STDERR_FILENO)) &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

void abort_job(pmi::LauncherLink& link, int status) {
  pass_on_abort(link, {pmi::Wire::Pmi1, {{"cmd", "abort"}, {"exitcode", std::to_string(status)}}});
}

void pass_on_abort(pmi::LauncherLink& link, const pmi::Message& abort) {
  let_launcher_read_output();
  link.send(abort);
  // An exit of ours that overtook the abort would decide the job's status.
  wait_readable(link.fd(), 2s);
}

void warn_slurm_step(bool is_signalled_already) {
  const Environment environment = Environment::current();
  const std::string step =
      fmt::format("{}.{}", environment.get("SLURM_JOB_ID").value_or(""), environment.get("SLURM_STEP_ID").value_or(""));
  if (!find_program("scancel")) return;
  if (!is_signalled_already) run_captured({.arguments = {"scancel", "--signal=TERM", step}}, 10s);
  std::this_thread::sleep_for(3s);
}

}  // namespace mpirr::launcher
