#include "debugger/machines/hidden_switches.h"

#include <map>

#include "rr/protocol.h"

namespace mpirr::debugger {
namespace {

// The threads that are in the handler, as the signal found them.
using SetAside = std::map<ThreadId, Registers>;

struct SwitchSnapshot : Snapshot {
  SwitchSnapshot(std::unique_ptr<Snapshot> taken, SetAside threads)
      : inner(std::move(taken)), aside(std::move(threads)) {}

  std::unique_ptr<Snapshot> inner;
  SetAside aside;
};

// The kernel counts an instruction once more when a thread comes back to it from the handler.
class CounterWithoutReturns : public HitCounter {
 public:
  CounterWithoutReturns(std::unique_ptr<HitCounter> counter, const uint64_t& returns)
      : counter_(std::move(counter)), returns_(&returns), earlier_returns_(returns) {}

  uint64_t count() const override { return counter_->count() - (*returns_ - earlier_returns_); }

 private:
  std::unique_ptr<HitCounter> counter_;
  const uint64_t* returns_;
  uint64_t earlier_returns_;
};

class SwitchHider : public Machine {
 public:
  SwitchHider(std::unique_ptr<Machine> machine, std::function<std::set<Address>()> turning_points)
      : machine_(std::move(machine)), find_turning_points_(std::move(turning_points)) {}

  Stop run(const Resume& resume) override {
    for (;;) {
      Stop stop = machine_->run(with_handlers(resume));
      if (stop.kind == Stop::Kind::Trap && !stop.watched && aside_.contains(stop.thread)) {
        stop = go_on_in_handler(resume, stop.thread);
        const bool is_out = !aside_.contains(stop.thread);
        if (stop.kind == Stop::Kind::Trap && !stop.watched &&
            !(is_out &&
              (resume.step == stop.thread || resume.breakpoints.contains(machine_->registers(stop.thread).pc()))))
          continue;
      }
      if (stop.kind != Stop::Kind::Signal || stop.signal != rr::kSwitchSignal || resume.is_backward) return stop;
      enter_handler(stop.thread);
    }
  }

  Registers registers(ThreadId thread) override {
    const auto found = aside_.find(thread);
    return found != aside_.end() ? found->second : machine_->registers(thread);
  }

  void restart() override {
    aside_.clear();
    machine_->restart();
  }

  std::unique_ptr<Snapshot> snapshot() override {
    std::unique_ptr<Snapshot> inner = machine_->snapshot();
    return inner ? std::make_unique<SwitchSnapshot>(std::move(inner), aside_) : nullptr;
  }

  bool restore(const Snapshot& snapshot) override {
    const auto& own = static_cast<const SwitchSnapshot&>(snapshot);
    aside_ = own.aside;
    return machine_->restore(*own.inner);
  }

  std::unique_ptr<HitCounter> count_hits(ThreadId thread, Address address, uint64_t limit) override {
    if (!turning_points_) turning_points_ = find_turning_points_();
    auto counter = turning_points_->contains(address) ? nullptr : machine_->count_hits(thread, address, limit);
    return counter ? std::make_unique<CounterWithoutReturns>(std::move(counter), returns_[{thread, address}]) : nullptr;
  }

  bool repeats_threads() const override { return machine_->repeats_threads(); }
  bool can_reverse() const override { return machine_->can_reverse(); }
  std::vector<ThreadId> threads() override { return machine_->threads(); }
  std::vector<Mapping> mappings() override { return machine_->mappings(); }
  std::string read(Address address, size_t size) override { return machine_->read(address, size); }
  fs::path executable() override { return machine_->executable(); }
  std::string answer(ThreadId thread, std::string_view packet) override { return machine_->answer(thread, packet); }

 private:
  // A thread that is to step must first come back.
  [[nodiscard]] Resume with_handlers(Resume resume) const {
    if (aside_.empty() || resume.is_backward) return resume;
    resume.breakpoints.insert(restorer_);
    if (resume.step && aside_.contains(*resume.step)) resume.step.reset();
    return resume;
  }

  void enter_handler(ThreadId thread) {
    aside_[thread] = machine_->registers(thread);
    machine_->run({.step = thread});
    restorer_ = machine_->read_value(machine_->registers(thread).sp());
  }

  // From a breakpoint in the handler, or its end. In that case the thread then runs the instruction at which it was
  // seen, and its arrival there is not told again.
  Stop go_on_in_handler(Resume resume, ThreadId thread) {
    const Address here = machine_->registers(thread).pc();
    resume.step = thread;
    if (here != restorer_) {
      resume.breakpoints.erase(here);
      if (aside_.size() > 1) resume.breakpoints.insert(restorer_);
      return machine_->run(resume);
    }
    machine_->run({.step = thread});  // To the system call.
    const Address met_at = aside_.extract(thread).mapped().pc();
    ++returns_[{thread, met_at}];
    resume.breakpoints.erase(met_at);
    // rr 5.6 takes the next instruction in the same step.
    const Stop stop = machine_->run(resume);
    return stop.kind == Stop::Kind::Trap && machine_->registers(thread).pc() == met_at ? machine_->run(resume) : stop;
  }

  std::unique_ptr<Machine> machine_;
  std::function<std::set<Address>()> find_turning_points_;
  std::optional<std::set<Address>> turning_points_;
  SetAside aside_;
  Address restorer_ = 0;  // Where every handler returns to.
  std::map<std::pair<ThreadId, Address>, uint64_t> returns_;
};

}  // namespace

std::unique_ptr<Machine> hide_switches(std::unique_ptr<Machine> machine,
                                       std::function<std::set<Address>()> turning_points) {
  return std::make_unique<SwitchHider>(std::move(machine), std::move(turning_points));
}

}  // namespace mpirr::debugger
