#include "debugger/debug.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/installation.h"
#include "base/process.h"
#include "base/text.h"
#include "debugger/protocol/listener.h"
#include "debugger/server.h"
#include "replay/edits.h"
#include "replay/replay.h"

namespace mpirr::debugger {
namespace {

// The script's path is an argument of its own. Nothing that was recorded is part of a command.
std::vector<std::string> gdb_command(const std::string& address) {
  return {"gdb", "-q", "-x", installed_part("gdb/mpirr_gdb.py"), "-ex", "mpirr attach " + address};
}

// Editors own gdb's standard output, and read it as gdb/MI.
bool names_an_interpreter(const std::vector<std::string>& arguments) {
  return std::ranges::any_of(arguments, [](std::string_view word) {
    take_prefix(word, "-");
    take_prefix(word, "-");
    return word == "i" || word.starts_with("i=") || word.starts_with("interpreter");
  });
}

// Calls `announce` once gdb can connect.
int serve(const recording::Recording& recording, const recording::RecordedRank& rank, const DebugRequest& request,
          const std::function<void(const std::string& address)>& announce) try {
  User user(request.port || names_an_interpreter(request.gdb_arguments));
  const Listener listener(request.port);
  std::optional<Session> session;
  {
    const User::Waiting waiting(user, nullptr, User::Waiting::For::Search);
    session.emplace(recording, rank, request.replay, user);
    if (session->rank().go(request.at).kind == MoveResult::Kind::End) say_line(session->rank().describe_end());
    // A plain gdb does not ask where it is.
    for (const std::string& departure :
         request.port ? session->rank().describe_departures() : std::vector<std::string>())
      say("warning: {}", departure);
  }
  listener.open_up();
  announce(listener.address());
  for (;;) {
    user.wait_for(listener.fd());
    Fd connection = listener.accept();
    if (connection && Server(*session, user, std::move(connection)).serve() && request.port) return 0;
  }
} catch (const UserLeft&) {
  return 0;
}

}  // namespace

int debug(const recording::Recording& recording, const recording::RecordedRank& rank, const DebugRequest& request) {
  replay::require_data(rank, request.replay);
  DebuggedRank::check(rank, request.at);
  if (const auto edits = replay::describe_ignored_edits(recording, rank, request.replay, "debug"); !edits.empty())
    say_line(edits);
  if (request.port) {
    return serve(recording, rank, request, [&](const std::string& address) {
      say("rank {} waits on {}; attach with: {}", rank.start.rank, address, shell_command(gdb_command(address)));
    });
  }

  const fs::path gdb = require_program("gdb");
  Channel ready = make_pipe();
  const pid_t parent = getpid();
  const pid_t server = fork();
  if (server < 0) throw system_error("cannot start the gdb server");
  if (server == 0) {
    setsid();  // Ctrl-C is for gdb to pass on.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) return 0;
    return serve(recording, rank, request, [&](const std::string& address) {
      write_all(ready.write_end.get(), address);
      ready.write_end.close();
    });
  }
  ready.write_end.close();
  const std::string address = read_to_end(ready.read_end.get());
  if (address.empty()) {  // The server says why, and cleans up.
    waitpid(server, nullptr, 0);
    _exit(kFailureStatus);
  }
  Launch launch{.arguments = gdb_command(address), .program = gdb};
  launch.arguments.insert(launch.arguments.end(), request.gdb_arguments.begin(), request.gdb_arguments.end());
  execute(launch);
}

}  // namespace mpirr::debugger
