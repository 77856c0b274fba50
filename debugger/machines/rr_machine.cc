#include "debugger/machines/rr_machine.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "debugger/machines/hidden_switches.h"
#include "debugger/machines/hit_counter.h"
#include "debugger/machines/rr_link.h"
#include "format/layout.h"
#include "rr/events.h"

namespace mpirr::debugger {
namespace {

// rr pauses, and leaves its request to resume, at any packet. Ctrl-C would abort it if the trace had just ended.
constexpr std::string_view kPokePacket = "qC";

class RrSnapshot : public Snapshot {
 public:
  RrSnapshot(std::vector<int>& unwanted, int number, ThreadId stopped)
      : checkpoint(number), thread(stopped), unwanted_(unwanted) {}
  ~RrSnapshot() override { unwanted_.push_back(checkpoint); }

  const int checkpoint;
  const ThreadId thread;

 private:
  std::vector<int>& unwanted_;
};

class RrMachine : public Machine {
 public:
  RrMachine(const recording::RecordedRank& rank, Console& console)
      : console_(console), facts_(rank.end.value().trace.value()), link_(rank, console), start_(link_.checkpoint()) {
    forget_processes(facts_.pid);
  }

  bool repeats_threads() const override { return true; }
  bool can_reverse() const override { return facts_.counters; }

  Stop run(const Resume& resume) override {
    if (resume.is_backward && !can_reverse()) throw Error("rr cannot run backwards without hardware counters");
    arm(resume);
    const pid_t running = resume.step || resume.is_backward ? 0 : live_thread(stopped_);
    if (resume.is_backward) link_.ask("Hc" + thread_name(resume.step.value_or(stopped_)));
    // rr looks for packets only when the rank stops, so a poke must be there before the counter's signal.
    bool is_poked = resume.is_counting;
    link_.send(resume_packet(resume), is_poked ? std::optional(kPokePacket) : std::nullopt);
    std::optional<std::string> reply;
    while (!(reply = link_.await())) {
      if (!console_.is_interrupted() && Clock::now() < resume.pause_at) continue;
      if (!std::exchange(is_poked, true)) link_.send(kPokePacket);
      if (running != 0) syscall(SYS_tkill, running, SIGSTKFLT);  // rr takes it for a stray of its own.
    }
    selected_ = kAnyThread;
    if (resume.is_backward) live_.clear();  // rr has gone on in a copy of the rank.
    if (reply->starts_with("QC")) return {.kind = Stop::Kind::Paused, .thread = stopped_};
    if (is_poked) link_.receive();
    link_.drain_output();
    return decode_stop(*reply, resume);
  }

  void restart() override {
    link_.return_to(start_);
    forget_processes(facts_.pid);
    link_.settle();
  }

  std::unique_ptr<Snapshot> snapshot() override {
    if (cloneable_.empty()) cloneable_ = rr::cloneable_events(link_.trace(), facts_.counters);
    const uint64_t event = link_.event();
    // Elsewhere, rr would only note the registers, and later stop at the first moment that has the same.
    if (event >= cloneable_.size() || !cloneable_[event]) return nullptr;
    // It would take this for the earlier checkpoint, even a deleted one.
    if (!marks_.emplace(event, registers(stopped_).hex.substr(0, 2 * Registers::kFlags)).second) return nullptr;
    for (const int number : std::exchange(unwanted_, {})) link_.command("delete checkpoint", std::to_string(number));
    return std::make_unique<RrSnapshot>(unwanted_, link_.checkpoint(), stopped_);
  }

  bool restore(const Snapshot& snapshot) override {
    // Within one event and without counters, rr tells moments apart by their registers. From another it makes a copy.
    if (!facts_.counters) link_.return_to(start_);
    const auto& own = static_cast<const RrSnapshot&>(snapshot);
    link_.return_to(own.checkpoint);
    forget_processes(own.thread);
    link_.settle();
    return true;
  }

  std::vector<ThreadId> threads() override {
    std::vector<ThreadId> found;
    if (std::string reply = link_.ask("qfThreadInfo"); reply.starts_with('m')) {
      for (std::string_view name : split(std::string_view(reply).substr(1), ',')) found.push_back(thread_of(name));
    }
    std::stable_partition(found.begin(), found.end(), [&](ThreadId id) { return id == facts_.pid; });
    return found;
  }

  std::vector<Mapping> mappings() override { return mappings_of(live_thread(stopped_)); }

  std::unique_ptr<HitCounter> count_hits(ThreadId thread, Address address, uint64_t limit) override {
    // The shim explains the signal to rr.
    return facts_.counters ? nullptr : count_in_kernel(live_thread(thread), address, limit, SIGTRAP);
  }

  Registers registers(ThreadId thread) override { return {select(thread) ? link_.ask("g") : ""}; }

  std::string read(Address address, size_t size) override {
    if (selected_ == kAnyThread && !select(stopped_) && !select(facts_.pid)) return "";
    // The shim hides one kind of byte from reads of a single byte.
    const std::string reply = link_.ask(fmt::format("m{:x},{:x}", address, std::max<size_t>(size, 2)));
    return reply.size() % 2 != 0 ? "" : from_hex(reply).substr(0, size);
  }

  fs::path executable() override {
    const std::string reply = link_.ask(fmt::format("qXfer:exec-file:read:{:x}:0,1000", facts_.pid));
    return fs::weakly_canonical(unescape_binary(std::string_view(reply).substr(1)));
  }

  std::string answer(ThreadId thread, std::string_view packet) override {
    if (!select(thread)) return "E01";
    // Saving siginfo, as gdb does before it calls a function, moves rr into a copy of the rank until the call is over.
    if (packet.starts_with("qXfer:siginfo:read:")) live_thread(stopped_);  // Asking later would end that.
    if (!take_prefix(packet, "M")) {
      const std::string reply = link_.ask(packet);
      return reply.empty() ? "E01" : reply;
    }
    const size_t colon = packet.find(':');  // rr 5.6 writes memory only in binary.
    const std::string bytes = from_hex(packet.substr(colon + 1));
    const std::string escaped = transfer_reply(bytes, fmt::format("0,{:x}", bytes.size())).substr(1);
    return link_.ask(fmt::format("X{}:{}", packet.substr(0, colon), escaped));
  }

 private:
  // The kernel's id for a thread, or 0 if there is no such thread now.
  pid_t live_thread(ThreadId thread) {
    if (const auto known = live_.find(thread); known != live_.end()) return known->second;
    return select(thread) ? live_[thread] = link_.live_id(thread) : 0;
  }

  std::string resume_packet(const Resume& resume) const {
    if (resume.is_backward) return resume.step ? "bs" : "bc";
    return resume.step ? "vCont;s:" + thread_name(*resume.step) : "vCont;c";
  }

  std::string thread_name(ThreadId thread) const { return fmt::format("p{:x}.{:x}", facts_.pid, thread); }

  static ThreadId thread_of(std::string_view name) {
    name.remove_prefix(name.find('.') + 1);
    return static_cast<ThreadId>(take_number(name));
  }

  bool select(ThreadId thread) {
    if (thread != selected_ && link_.ask("Hg" + thread_name(thread)) != "OK") return false;
    selected_ = thread;
    return true;
  }

  // rr has dropped all breakpoints, and made new processes.
  void forget_processes(ThreadId thread) {
    armed_ = {};
    live_.clear();
    stopped_ = thread;
    selected_ = kAnyThread;
  }

  void arm(const Resume& resume) {
    if (armed_.breakpoints == resume.breakpoints && armed_.watches == resume.watches) return;
    if (!select(stopped_)) select(facts_.pid);
    const auto set_watch = [&](char verb, const Watch& watch) {
      return link_.ask(fmt::format("{}{},{:x},{:x}", verb, watch.reads ? 4 : 2, watch.address, watch.size)) == "OK";
    };
    std::erase_if(armed_.breakpoints, [&](Address address) {
      return !resume.breakpoints.contains(address) && link_.ask(fmt::format("z0,{:x},1", address)) == "OK";
    });
    std::erase_if(armed_.watches,
                  [&](const Watch& old) { return !resume.watches.contains(old) && set_watch('z', old); });
    for (const Address address : resume.breakpoints) {
      if (!armed_.breakpoints.contains(address) && link_.ask(fmt::format("Z0,{:x},1", address)) == "OK") {
        armed_.breakpoints.insert(address);
      }
    }
    for (const Watch& watch : resume.watches) {
      if (armed_.watches.contains(watch)) continue;
      if (!set_watch('Z', watch)) throw Error("rr has no debug register left to watch {:#x}", watch.address);
      armed_.watches.insert(watch);
    }
  }

  Stop decode_stop(std::string_view reply, const Resume& resume) {
    if (!reply.starts_with('T')) return {.kind = Stop::Kind::End, .thread = stopped_ = facts_.pid};
    const int signal = from_gdb_signal(parse_integer<int>(reply.substr(1, 2), 16).value_or(0));
    Stop stop;
    for (std::string_view field : split(reply.substr(3), ';')) {
      if (take_prefix(field, "thread:")) stop.thread = selected_ = stopped_ = thread_of(field);
      if (take_prefix(field, "watch:")) stop.watched = take_number(field);
    }
    // rr announces the start of the trace with no signal too, and the exit of a function that gdb calls as SIGKILL.
    if (signal == SIGKILL || (signal == 0 && (resume.is_backward || link_.is_at_end()))) {
      stop.kind = Stop::Kind::End;
    } else if (signal == 0) {
      stop.kind = Stop::Kind::Paused;
    } else if (signal != SIGTRAP) {
      stop.kind = Stop::Kind::Signal;
      stop.signal = signal;
    }
    return stop;
  }

  Console& console_;
  recording::TraceFacts facts_;
  RrLink link_;
  int start_;
  Resume armed_;
  ThreadId stopped_ = kAnyThread;
  ThreadId selected_ = kAnyThread;
  std::map<ThreadId, pid_t> live_;
  std::vector<bool> cloneable_;
  std::set<std::pair<uint64_t, std::string>> marks_;
  std::vector<int> unwanted_;
};

}  // namespace

std::unique_ptr<Machine> start_rr_machine(const recording::RecordedRank& rank, Console& console) {
  return hide_switches(std::make_unique<RrMachine>(rank, console),
                       [trace = rank.directory / format::kTraceName] { return rr::turning_points(trace); });
}

}  // namespace mpirr::debugger
