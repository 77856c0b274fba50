#include "debugger/native_machine.h"

#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "debugger/file_state.h"
#include "debugger/native_registers.h"
#include "debugger/packets.h"
#include "debugger/rank_output.h"
#include "debugger/tracee.h"
#include "replay/calls_replay.h"

namespace mpirr::debugger {
namespace {

// gdb then assumes the registers of native_registers.h.
constexpr std::string_view kTargetDescription =
    "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>";

struct NativeSnapshot : Snapshot {
  NativeSnapshot(std::unique_ptr<Tracee> copy, FileState state) : process(std::move(copy)), files(std::move(state)) {}

  std::unique_ptr<Tracee> process;
  FileState files;
};

Fd watch_children() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

class NativeMachine : public Machine {
 public:
  NativeMachine(const recording::RecordedRank& rank, ThreadId recorded_pid, Host& host)
      : host_(host),
        main_thread_(recorded_pid),
        replay_(rank, {}, replay::CallsStarter::Debugger),
        launch_(replay_.launch()),
        scratch_(launch_.environment.get(journal::kReplayVariable).value_or("")),
        output_(host, rank.start.terminal) {
    // A thread that spins for a stopped one would take the CPU from the one being stepped.
    launch_.environment.set("OMP_WAIT_POLICY", "passive");
    output_.attach(launch_);
    launch_.own_process_group = false;  // Ending the first process must not end its forks.
    launch_.before_exec = [earlier = std::move(launch_.before_exec)] {
      earlier();
      setpgid(0, 0);
      if (personality(ADDR_NO_RANDOMIZE) < 0) say("warning: addresses differ from run to run here");
      if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) throw system_error("cannot trace the rank");
    };
    NativeMachine::restart();
  }

  bool repeats_threads() const override { return false; }
  bool can_reverse() const override { return false; }
  int counter_signal() const override { return SIGSTOP; }

  Stop run(const Resume& resume) override {
    rank_->resume(resume);
    std::optional<Stop> stop;
    while (!(stop = rank_->poll())) {
      if (output_.wait(children_.get())) {
        signalfd_siginfo ignored{};
        static_cast<void>(::read(children_.get(), &ignored, sizeof ignored));
      } else if (host_.is_interrupted() || Clock::now() >= resume.pause_at) {
        rank_->pause();
      }
    }
    output_.drain();
    return *stop;
  }

  void restart() override { replace_rank(Tracee::start(launch_, main_thread_)); }

  std::unique_ptr<Snapshot> snapshot() override {
    std::optional<FileState> files = FileState::capture(rank_->pid(), scratch_);
    std::unique_ptr<Tracee> copy = files ? rank_->fork() : nullptr;
    return copy ? std::make_unique<NativeSnapshot>(std::move(copy), std::move(*files)) : nullptr;
  }

  void restore(const Snapshot& snapshot) override {
    const auto& own = static_cast<const NativeSnapshot&>(snapshot);
    std::unique_ptr<Tracee> copy = own.process->fork();
    if (!copy) throw Error("cannot fork a checkpoint of the rank; free some memory");
    replace_rank(std::move(copy));
    own.files.restore();
  }

  void set_aside() override {
    files_aside_ = FileState::capture(rank_->pid(), scratch_);
    keeps_rank_ = true;
  }

  void take_back() override {
    if (aside_) rank_ = std::move(aside_);
    keeps_rank_ = false;
    if (files_aside_) files_aside_->restore();
  }

  void drop_aside() override {
    aside_.reset();
    keeps_rank_ = false;
  }

  std::vector<ThreadId> threads() override { return rank_->threads(); }
  pid_t live_thread(ThreadId thread) override { return rank_->live_thread(thread); }
  Registers registers(ThreadId thread) override { return {to_hex(read_registers(live_thread(thread)))}; }
  std::string read(Address address, size_t size) override { return rank_->read(address, size); }
  fs::path executable() override { return launch_.program; }

  std::string answer(ThreadId thread, std::string_view packet) override {
    const auto verdict = [](bool succeeded) { return succeeded ? "OK" : "E01"; };
    const pid_t live = live_thread(thread);
    if (take_prefix(packet, "G")) return verdict(write_registers(live, from_hex(packet)));
    if (take_prefix(packet, "M")) {
      const Address address = take_number(packet);
      take_number(packet);
      return verdict(rank_->write(address, from_hex(packet)));
    }
    if (take_prefix(packet, "qXfer:features:read:target.xml:")) return transfer_reply(kTargetDescription, packet);
    if (take_prefix(packet, "qXfer:auxv:read::")) {
      return transfer_reply(read_system_file(fmt::format("/proc/{}/auxv", rank_->pid())).value_or(""), packet);
    }
    if (take_prefix(packet, "qXfer:siginfo:read::")) {
      siginfo_t info{};
      ptrace(PTRACE_GETSIGINFO, live, nullptr, &info);
      return transfer_reply({reinterpret_cast<const char*>(&info), sizeof info}, packet);
    }
    if (take_prefix(packet, "qXfer:siginfo:write::")) {
      take_number(packet);
      siginfo_t info{};
      unescape_binary(packet).copy(reinterpret_cast<char*>(&info), sizeof info);
      ptrace(PTRACE_SETSIGINFO, live, nullptr, &info);
      rank_->restore_signal(live, info.si_signo);
      return fmt::format("{:x}", sizeof info);
    }
    return "";
  }

 private:
  void replace_rank(std::unique_ptr<Tracee> next) {
    if (std::exchange(keeps_rank_, false)) aside_ = std::move(rank_);
    rank_ = std::move(next);
  }

  Host& host_;
  ThreadId main_thread_;
  replay::CallsReplay replay_;
  Launch& launch_;
  fs::path scratch_;
  RankOutput output_;
  Fd children_ = watch_children();
  std::unique_ptr<Tracee> rank_;
  std::unique_ptr<Tracee> aside_;
  bool keeps_rank_ = false;
  std::optional<FileState> files_aside_;
};

}  // namespace

std::unique_ptr<Machine> start_native_machine(const recording::RecordedRank& rank, ThreadId recorded_pid, Host& host) {
  return std::make_unique<NativeMachine>(rank, recorded_pid, host);
}

}  // namespace mpirr::debugger
