#include "base/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"
#include "base/text.h"

namespace mpirr {
namespace {

using std::chrono::milliseconds;

milliseconds time_until(std::chrono::steady_clock::time_point deadline) {
  return std::chrono::ceil<milliseconds>(deadline - std::chrono::steady_clock::now());
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Fd copy_above_targets(int fd, const std::vector<Redirect>& redirects) {
  int highest = STDERR_FILENO;
  for (const Redirect& redirect : redirects) highest = std::max(highest, redirect.to);
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, highest + 1));
  if (!copy) throw system_error("cannot pass on file descriptor {}", fd);
  return copy;
}

// In two steps, since one redirect's target may be another's source.
void apply_redirects(const std::vector<Redirect>& redirects) {
  std::vector<Fd> sources;
  sources.reserve(redirects.size());
  for (const Redirect& redirect : redirects) sources.push_back(copy_above_targets(redirect.from, redirects));
  for (size_t i = 0; i < redirects.size(); ++i) dup2(sources[i].get(), redirects[i].to);
}

bool is_runnable(const fs::path& path) {
  return fs::is_regular_file(quiet_status(path)) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

void execute(const Launch& launch) {
  const fs::path program = launch.program.empty() ? require_program(launch.arguments.at(0)) : launch.program;
  if (launch.own_process_group) setpgid(0, 0);
  apply_redirects(launch.redirects);
  if (!launch.directory.empty() && chdir(launch.directory.c_str()) != 0) {
    throw system_error("cannot enter {}", launch.directory.string());
  }
  if (launch.before_exec) launch.before_exec();
  execvpe(program.c_str(), c_strings(launch.arguments).data(), c_strings(launch.environment.entries()).data());
  throw system_error("cannot run {}", program.string());
}

Process::Process(const Launch& launch) : own_process_group_(launch.own_process_group) {
  Channel failure = make_pipe();
  failure.write_end = copy_above_targets(failure.write_end.get(), launch.redirects);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw system_error("cannot start {}", launch.arguments.at(0));
  if (pid_ == 0) {
    try {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() == parent) execute(launch);
    } catch (const std::exception& error) {
      write_all(failure.write_end.get(), error.what());
    }
    _exit(kFailureStatus);
  }
  failure.write_end.close();
  if (const std::string cause = read_to_end(failure.read_end.get()); !cause.empty()) {
    reap(0);
    throw Error("{}", cause);
  }
}

Process::~Process() {
  if (ending_) return;
  kill(own_process_group_ ? -pid_ : pid_, SIGKILL);
  reap(0);
}

void Process::signal(int number) const {
  if (!ending_) kill(pid_, number);
}

Ending Process::wait() {
  reap(0);
  if (!ending_) throw system_error("cannot wait for process {}", pid_);
  return *ending_;
}

std::optional<Ending> Process::wait_for(milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (reap(WNOHANG); !ending_ && time_until(deadline) > milliseconds(0); reap(WNOHANG)) {
    const Fd exited = watch_exit(pid_);
    wait_readable(exited.get(), exited ? time_until(deadline) : milliseconds(5));
  }
  return ending_;
}

void Process::reap(int options) {
  int status = 0;
  rusage usage{};
  if (ending_ || TEMP_FAILURE_RETRY(wait4(pid_, &status, options, &usage)) != pid_) return;
  ending_ = Ending::from_wait_status(status);
  cpu_time_ = std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
              std::chrono::microseconds(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

Fd watch_exit(pid_t pid) {
  constexpr long kPidfdOpen = 434;
  return Fd(static_cast<int>(syscall(kPidfdOpen, pid, 0)));
}

void end_as(const Ending& ending) {
  if (ending.signal != 0) {
    prctl(PR_SET_DUMPABLE, 0);  // Our core file would replace the program's.
    const sigset_t fatal = signal_set({ending.signal});
    std::signal(ending.signal, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    raise(ending.signal);
  }
  _exit(ending.status());
}

Captured run_captured(Launch launch, milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  const Fd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  Channel output = make_pipe();
  launch.redirects.insert(launch.redirects.end(), {{nothing.get(), STDIN_FILENO},
                                                   {output.write_end.get(), STDOUT_FILENO},
                                                   {output.write_end.get(), STDERR_FILENO}});
  launch.own_process_group = true;
  Process process(launch);
  output.write_end.close();

  Captured captured;
  std::array<char, 16384> buffer{};
  while (time_until(deadline) > milliseconds(0) && wait_readable(output.read_end.get(), time_until(deadline))) {
    const std::string_view piece = read_some(output.read_end.get(), buffer);
    if (piece.empty()) break;
    captured.output += piece;
  }
  captured.ending = process.wait_for(time_until(deadline));
  return captured;
}

std::optional<fs::path> find_program(std::string_view name) {
  if (contains(name, "/")) return is_runnable(name) ? std::optional<fs::path>(name) : std::nullopt;
  const char* path = getenv("PATH");
  for (const std::string_view directory : split(path != nullptr ? path : "/usr/bin:/bin", ':')) {
    if (fs::path candidate = fs::path(directory) / name; is_runnable(candidate)) return candidate;
  }
  return std::nullopt;
}

fs::path require_program(std::string_view name) {
  if (auto program = find_program(name)) return *program;
  const std::string shown = shell_quote(name);
  if (!contains(name, "/")) throw Error("cannot run {}: it is not in PATH; give its path, or install it", shown);
  if (!fs::exists(quiet_status(name))) throw Error("cannot run {}: no such file; check the path", shown);
  if (fs::is_directory(quiet_status(name)))
    throw Error("cannot run {}: it is a directory; name the program in it", shown);
  throw Error("cannot run {}: it is not executable; try chmod +x", shown);
}

}  // namespace mpirr
