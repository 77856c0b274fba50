#include "debugger/machines/native_machine.h"

#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "debugger/arch/native_registers.h"
#include "debugger/machines/hit_counter.h"
#include "debugger/machines/rank_output.h"
#include "debugger/machines/shared_state.h"
#include "debugger/protocol/packets.h"
#include "journal/settings.h"

namespace mpirr::debugger {
namespace {

// gdb then assumes the registers of native_registers.h.
constexpr std::string_view kTargetDescription =
    "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>";

struct NativeSnapshot : Snapshot {
  NativeSnapshot(std::unique_ptr<Tracee> copy, SharedState::Saved saved)
      : process(std::move(copy)), shared(std::move(saved)) {}

  std::unique_ptr<Tracee> process;
  SharedState::Saved shared;
};

Fd watch_children() {
  const sigset_t signals = signal_set({SIGCHLD});
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

class NativeMachine : public Machine {
 public:
  NativeMachine(Launch launch, bool has_terminal, ThreadId recorded_pid, Console& console)
      : console_(console),
        main_thread_(recorded_pid),
        launch_(std::move(launch)),
        output_(console, has_terminal),
        shared_(journal::Settings::decode(launch_.environment).scratch) {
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

  Stop run(const Resume& resume) override {
    rank_->resume(resume);
    std::optional<Stop> stop;
    while (!(stop = rank_->poll())) {
      if (output_.wait(children_.get())) {
        signalfd_siginfo ignored{};
        static_cast<void>(::read(children_.get(), &ignored, sizeof ignored));
      } else if (console_.is_interrupted() || Clock::now() >= resume.pause_at) {
        rank_->pause();
      }
    }
    output_.drain();
    return *stop;
  }

  void restart() override {
    replace_rank(Tracee::start(launch_, main_thread_));
    shared_.clear();
  }

  std::unique_ptr<Snapshot> snapshot() override {
    std::optional<SharedState::Saved> saved = shared_.save(*rank_);
    std::unique_ptr<Tracee> copy = saved ? rank_->fork() : nullptr;
    return copy ? std::make_unique<NativeSnapshot>(std::move(copy), std::move(*saved)) : nullptr;
  }

  bool restore(const Snapshot& snapshot) override {
    const auto& own = static_cast<const NativeSnapshot&>(snapshot);
    std::unique_ptr<Tracee> copy = own.process->fork();
    if (!copy) throw Error("cannot fork a checkpoint of the rank; free some memory");
    replace_rank(std::move(copy));
    return shared_.restore(own.shared, *rank_);
  }

  bool set_aside() override {
    if (std::optional<SharedState::Saved> saved = shared_.save(*rank_)) aside_.emplace(nullptr, std::move(*saved));
    return aside_.has_value();
  }

  bool take_back() override {
    NativeSnapshot kept(std::move(aside_.value().process), std::move(aside_->shared));
    aside_.reset();
    if (kept.process) rank_ = std::move(kept.process);
    return shared_.restore(kept.shared, *rank_);
  }

  void drop_aside() override { aside_.reset(); }

  std::vector<ThreadId> threads() override { return rank_->threads(); }
  std::vector<Mapping> mappings() override { return mappings_of(rank_->pid()); }

  std::unique_ptr<HitCounter> count_hits(ThreadId thread, Address address, uint64_t limit) override {
    return count_in_kernel(rank_->live_thread(thread), address, limit, SIGSTOP);
  }

  Registers registers(ThreadId thread) override { return {to_hex(read_registers(rank_->live_thread(thread)))}; }
  std::string read(Address address, size_t size) override { return rank_->read(address, size); }
  fs::path executable() override { return launch_.program; }

  std::string answer(ThreadId thread, std::string_view packet) override {
    const auto verdict = [](bool succeeded) { return succeeded ? "OK" : "E01"; };
    const pid_t live = rank_->live_thread(thread);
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
    if (aside_ && !aside_->process) aside_->process = std::move(rank_);
    rank_ = std::move(next);
  }

  Console& console_;
  ThreadId main_thread_;
  Launch launch_;
  RankOutput output_;
  SharedState shared_;
  Fd children_ = watch_children();
  std::unique_ptr<Tracee> rank_;
  std::optional<NativeSnapshot> aside_;  // Its process is `rank_`, until another takes that place.
};

}  // namespace

std::unique_ptr<Machine> start_native_machine(Launch launch, bool has_terminal, ThreadId recorded_pid,
                                              Console& console) {
  return std::make_unique<NativeMachine>(std::move(launch), has_terminal, recorded_pid, console);
}

}  // namespace mpirr::debugger
