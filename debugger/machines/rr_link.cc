#include "debugger/machines/rr_link.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/text.h"
#include "format/layout.h"
#include "replay/rr_replay.h"
#include "rr/events.h"
#include "rr/protocol.h"

namespace mpirr::debugger {
namespace {

using namespace std::chrono_literals;

constexpr const char* kStillCounter = "/dev/zero";

uint64_t first_number_in(std::string_view text) {
  constexpr std::string_view kDecimal = "0123456789";
  const std::string_view rest = text.substr(std::min(text.find_first_of(kDecimal), text.size()));
  const auto number = parse_integer<uint64_t>(rest.substr(0, rest.find_first_not_of(kDecimal)));
  if (!number) throw Error("rr answered '{}' in place of a number", printable(text));
  return *number;
}

}  // namespace

RrLink::RrLink(const recording::RecordedRank& rank, Console& console)
    : output_(console, false), rr_(prepare(rank)), stream_(connect_to_rr(console)) {
  send("QStartNoAckMode");
  receive();
  stream_.stop_acknowledging();
  ask("qSupported:multiprocess+");
  names_are_plain_ = !contains(command("when"), "not found");  // rr 5.6 wants them in hex, and no thread.
}

fs::path RrLink::trace() const { return directory_.path() / "rank" / format::kTraceName; }

// All but the events are links. A trace names files beside its own directory too.
uint64_t RrLink::mirror_trace(const recording::RecordedRank& rank) const {
  const fs::path recorded = fs::absolute(rank.directory) / format::kTraceName;
  const auto link_all = [](const fs::path& from, const fs::path& to, const fs::path& except) {
    for (const auto& entry : fs::directory_iterator(from)) {
      if (entry.path().filename() != except) fs::create_symlink(entry.path(), to / entry.path().filename());
    }
  };
  fs::create_directories(trace());
  link_all(recorded.parent_path(), trace().parent_path(), format::kTraceName);
  link_all(recorded, trace(), "events");
  return rr::copy_events_with_barrier(recorded, rank.end.value().trace.value().pid, trace() / "events");
}

Launch RrLink::prepare(const recording::RecordedRank& rank) {
  const recording::TraceFacts& facts = rank.end.value().trace.value();
  Launch launch =
      replay::prepare_rr_replay(rank, {"--dbghost=127.0.0.1", "--dbgport=0", "--onprocess", std::to_string(facts.pid),
                                       "--goto", std::to_string(facts.exec_event)});
  end_event_ = mirror_trace(rank);
  launch.arguments.back() = trace();
  if (!facts.counters) {
    launch.environment.set(rr::kShimVariable,
                           launch.environment.get(rr::kShimVariable).value_or("") + rr::kCureDebugging);
    launch.environment.set(rr::kCounterVariable, (directory_.path() / "counter").string());
  }
  const std::vector<uint64_t> ones(64, 1);
  replace_file(directory_.path() / "ones", {reinterpret_cast<const char*>(ones.data()), ones.size() * sizeof ones[0]});
  choose_counter(kStillCounter);
  output_.attach(launch);
  return launch;
}

// rr picks a port, and prints the gdb command that would attach to it.
Fd RrLink::connect_to_rr(Console& console) {
  constexpr std::string_view kAnnouncement = "127.0.0.1:";
  const std::string& said = output_.recent_errors();
  while (said.find('\n', said.rfind(kAnnouncement)) == std::string::npos) {
    output_.wait(-1);
    if (console.is_interrupted()) throw Error("interrupted while rr started");
    if (rr_.wait_for(0ms)) fail();
  }
  const auto port = first_number_in(said.substr(said.rfind(kAnnouncement) + kAnnouncement.size()));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  Fd connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw system_error("cannot connect to rr on port {}", port);
  }
  return connection;
}

void RrLink::fail() {
  output_.drain();
  std::string_view cause;
  for (const std::string_view line : split(output_.recent_errors(), '\n')) {
    if (contains(line, "FATAL") || contains(line, "Assertion")) cause = line;
  }
  const Ending ending = rr_.wait();
  throw Error("rr has ended with {}{}{}; start again, or try --engine calls", ending.describe(),
              cause.empty() ? "" : ": ", printable(trim(cause)));
}

std::optional<std::string> RrLink::await() {
  if (auto packet = stream_.take()) return packet;
  if (stream_.is_closed()) fail();
  if (!output_.wait(stream_.fd())) return std::nullopt;
  stream_.fill();
  // rr holds a second reply back until the first is acknowledged, which Linux would delay by 40 ms.
  const int yes = 1;
  setsockopt(stream_.fd(), IPPROTO_TCP, TCP_QUICKACK, &yes, sizeof yes);
  return stream_.take();
}

std::string RrLink::receive() {
  for (;;) {
    if (auto packet = await()) return *packet;
  }
}

std::string RrLink::ask(std::string_view packet) {
  send(packet);
  return receive();
}

std::string RrLink::command(std::string_view name, std::string_view argument, ThreadId thread) {
  const std::string head = names_are_plain_ ? fmt::format("{}:{}", name, thread) : to_hex(name);
  return from_hex(ask(fmt::format("qRRCmd:{}{}{}", head, argument.empty() ? "" : ":", to_hex(argument))));
}

uint64_t RrLink::event() {
  const std::string reply = command("when");
  return first_number_in(reply) + (reply.starts_with("Completed") ? 1 : 0);  // From rr 5.8, it names the one before.
}

pid_t RrLink::live_id(ThreadId thread) { return static_cast<pid_t>(first_number_in(command("when-tid", "", thread))); }

void RrLink::choose_counter(const fs::path& file) const {
  fs::remove(directory_.path() / "counter");
  fs::create_symlink(file, directory_.path() / "counter");
}

// To sort a checkpoint among others of its event, rr steps a copy of the rank until its counter moves. A still counter
// would have it step to the next event, which may be billions of instructions away. Only that copy opens a counter now.
int RrLink::checkpoint() {
  choose_counter("ones");
  const std::string reply = command("checkpoint", "mpirr");
  choose_counter(kStillCounter);
  return static_cast<int>(first_number_in(reply));
}

void RrLink::return_to(int checkpoint) { ask("vRun;;" + to_hex(fmt::format("c{}", checkpoint))); }

// After a restart, rr answers the first request to resume without moving.
void RrLink::settle() { ask("vCont;c"); }

}  // namespace mpirr::debugger
