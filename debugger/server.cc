// The packets that ask and set. Those that move the rank are in server_moves.cc.
#include "debugger/server.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace mpirr::debugger {
namespace {

constexpr const char* kFeatures =
    "PacketSize=4000;QStartNoAckMode+;QPassSignals+;multiprocess+;swbreak+;hwbreak+;exec-events+;"
    "ConditionalBreakpoints+;ReverseContinue+;ReverseStep+;qXfer:features:read+;qXfer:auxv:read+;"
    "qXfer:exec-file:read+;qXfer:libraries-svr4:read+;qXfer:siginfo:read+;qXfer:siginfo:write+";
constexpr uint64_t kLongestRead = 0x2000;
constexpr const char* kRefused = "E01";

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    escaped +=
        contains("&<>\"\t\n\r", {&letter, 1}) ? fmt::format("&#{};", static_cast<int>(letter)) : std::string{letter};
  }
  return escaped;
}

}  // namespace

Server::Server(Session& session, User& user, Fd connection)
    : session_(session), user_(user), gdb_(std::move(connection)), pid_(cursor().main_thread()) {}

bool Server::serve() {
  for (bool has_spoken = false;;) {
    const std::optional<std::string> packet = gdb_.take();
    if (!packet) {
      if (gdb_.is_closed()) return has_spoken;
      user_.wait_for(gdb_.fd());
      gdb_.fill();
      continue;
    }
    has_spoken = true;
    try {
      if (const std::optional<std::string> reply = answer(*packet)) gdb_.send(*reply);
    } catch (const Error& error) {
      user_.tell(error.what());
      gdb_.send(kRefused);
    }
  }
}

std::optional<std::string> Server::answer(std::string_view packet) {
  if (packet == "?")
    return has_exited_ ? "W00"
                       : stop_reply({cursor().stop().kind == Stop::Kind::Signal ? MoveResult::Kind::Signal
                                                                                : MoveResult::Kind::Trap});
  if (packet == "vCont?") return "vCont;c;C;s;S";
  if (take_prefix(packet, "vCont;")) return resume_as_told(packet);
  if (packet == "bc") return resume(true, std::nullopt);
  if (packet == "bs") return resume(true, or_stopped(resumed_));
  if (packet.starts_with("vRun;")) {
    const User::Waiting waiting(user_, nullptr, User::Waiting::For::Search);
    cursor().go_to_start();
    has_exited_ = has_heard_of_end_ = false;
    breakpoints_ = {.passed_signals = breakpoints_.passed_signals};
    return stop_reply({MoveResult::Kind::Trap});
  }
  if (packet == "k" || packet.starts_with("vKill;") || packet.starts_with('D')) {
    has_exited_ = true;
    return packet == "k" ? std::nullopt : std::optional("OK");
  }
  if (packet == "!") return "OK";
  if (packet.starts_with("Hg") || packet.starts_with("Hc")) {
    (packet[1] == 'g' ? queried_ : resumed_) = parse_thread(packet.substr(2));
    return "OK";
  }
  if (take_prefix(packet, "T")) {
    const ThreadId thread = parse_thread(packet);
    return thread == or_stopped(kAnyThread) || std::ranges::count(threads(), thread) > 0 ? "OK" : kRefused;
  }
  if (packet == "g") {
    std::string hex = cursor().registers(or_stopped(queried_)).hex;
    if (hex.empty()) return kRefused;
    if (!reads_descriptions_) hex.resize(2 * Registers::kUndescribedSize);
    return shows_no_pc_ ? hex.replace(2 * Registers::kRip, 16, 16, '0') : hex;
  }
  if (take_prefix(packet, "m")) {
    const Address address = take_number(packet);
    const std::string bytes = cursor().read(address, std::min(take_number(packet), kLongestRead));
    return bytes.empty() ? kRefused : to_hex(bytes);
  }
  if (packet.starts_with('M') || packet.starts_with('P') || packet.starts_with('G')) {
    return cursor().answer(or_stopped(queried_), packet);
  }
  if (packet.starts_with('Z') || packet.starts_with('z')) return set_breakpoint(packet.substr(1), packet[0] == 'Z');
  if (packet == "QStartNoAckMode") {
    gdb_.stop_acknowledging();
    return "OK";
  }
  if (take_prefix(packet, "QPassSignals:")) {
    breakpoints_.passed_signals.clear();
    while (!packet.empty()) breakpoints_.passed_signals.insert(from_gdb_signal(static_cast<int>(take_number(packet))));
    return "OK";
  }
  return answer_query(packet);
}

std::string Server::answer_query(std::string_view packet) {
  if (packet.starts_with("qSupported")) {
    follows_exec_ = contains(packet, "exec-events+");
    reads_descriptions_ = contains(packet, "xmlRegisters=");
    return kFeatures;
  }
  if (packet.starts_with("qXfer:")) return answer_transfer(packet);
  if (take_prefix(packet, "qRcmd,")) return answer_monitor(from_hex(packet));
  if (packet.starts_with("qAttached")) return "0";
  if (packet == "qC") return "QC" + thread_name(or_stopped(kAnyThread));
  if (packet == "qsThreadInfo" || (packet == "qfThreadInfo" && has_exited_)) return "l";
  if (packet == "qfThreadInfo") {
    std::vector<std::string> names;
    for (const ThreadId thread : threads()) names.push_back(thread_name(thread));
    return "m" + join(names, ",");
  }
  if (take_prefix(packet, "qGetTLSAddr:")) {
    const ThreadId thread = parse_thread(packet.substr(0, packet.find(',')));
    packet.remove_prefix(packet.find(',') + 1);
    const uint64_t offset = take_number(packet);
    const Address pointer = cursor().registers(or_stopped(thread)).word(Registers::kFsBase);
    const Address address = cursor().runner().image().thread_local_address(pointer, take_number(packet), offset);
    return address != 0 ? fmt::format("{:x}", address) : kRefused;
  }
  return "";
}

std::vector<ThreadId> Server::threads() {
  const User::Waiting waiting(user_, nullptr, User::Waiting::For::Search);
  try {
    if (!cursor().is_lost()) return cursor().runner().machine().threads();
  } catch (const Error& error) {
    user_.tell(error.what());  // gdb would take a refusal for the end of all threads.
  }
  return {or_stopped(kAnyThread)};
}

std::string Server::answer_transfer(std::string_view packet) {
  const std::string_view range = packet.substr(packet.rfind(':') + 1);
  if (packet.starts_with("qXfer:exec-file:read:")) return transfer_reply(session_.rank().executable().native(), range);
  if (packet.starts_with("qXfer:libraries-svr4:read:")) {
    if (range.starts_with("0,")) libraries_ = list_libraries();
    return transfer_reply(libraries_, range);
  }
  for (const char* object : {"qXfer:features:read:", "qXfer:auxv:read:", "qXfer:siginfo:"}) {
    if (packet.starts_with(object)) return cursor().answer(or_stopped(queried_), packet);
  }
  return "";
}

std::string Server::list_libraries() {
  const std::vector<LoadedModule> modules = session_.rank().modules();
  std::string list = fmt::format(R"(<library-list-svr4 version="1.0" main-lm="{:#x}">)", modules.front().link_map);
  for (const LoadedModule& module : modules) {
    if (!contains(module.name, "/")) continue;  // The program, and the vDSO.
    list += fmt::format(R"(<library name="{}" lm="{:#x}" l_addr="{:#x}" l_ld="{:#x}" lmid="0x0"/>)",
                        xml_text(module.name), module.link_map, module.bias, module.dynamic);
  }
  return list + "</library-list-svr4>";
}

std::string Server::answer_monitor(std::string_view line) {
  if (line == "cancel") after_exec_.reset();
  std::string text;
  try {
    text = session_.command(line);
  } catch (const Error& error) {
    text = fmt::format("mpirr: {}", error.what());
  }
  if (!text.empty()) print_in_gdb(gdb_, text + '\n');
  return "OK";
}

// "0,ADDRESS,KIND;XSIZE,BYTECODE..." for code, and "2,ADDRESS,SIZE" for writes. x86 cannot watch reads alone.
std::string Server::set_breakpoint(std::string_view packet, bool is_added) {
  const uint64_t type = take_number(packet);
  const Address address = take_number(packet);
  const auto size = static_cast<uint32_t>(take_number(packet));
  if (type <= 1) {
    breakpoints_.code.erase(address);
    if (!is_added) return "OK";
    std::vector<std::string>& conditions = breakpoints_.code[address];
    while (take_prefix(packet, "X")) {
      const size_t digits = std::min<size_t>(2 * take_number(packet), packet.size());
      conditions.push_back(from_hex(packet.substr(0, digits)));
      packet.remove_prefix(digits);
    }
    return "OK";
  }
  if (type != 2 && type != 4) return "";
  const Watch watch{address, size, type == 4};
  if (is_added) breakpoints_.watches.insert(watch);
  const bool fits = debug_registers_for(breakpoints_.tallies()) <= kDebugRegisters;
  if (!is_added || !fits) breakpoints_.watches.erase(watch);
  return fits ? "OK" : kRefused;
}

// The main thread of every rank has the id that the first rank's had.
std::string Server::thread_name(ThreadId thread) {
  const ThreadId main = cursor().main_thread();
  return fmt::format("p{:x}.{:x}", pid_, thread == main ? pid_ : thread == pid_ ? main : thread);
}

ThreadId Server::parse_thread(std::string_view name) {
  if (name.starts_with('p') && !contains(name, ".")) return kAnyThread;
  const ThreadId thread = parse_integer<ThreadId>(name.substr(name.find('.') + 1), 16).value_or(kAnyThread);
  const ThreadId main = cursor().main_thread();
  return thread <= 0 ? kAnyThread : thread == pid_ ? main : thread == main ? pid_ : thread;
}

ThreadId Server::or_stopped(ThreadId thread) { return thread != kAnyThread ? thread : cursor().stop().thread; }

}  // namespace mpirr::debugger
