#include "debugger/travel/stop_record.h"

#include "base/error.h"

namespace mpirr::debugger {
namespace {

constexpr Address kCacheLine = 64;  // gdb reads the stack in these.
constexpr Address kRedZone = 128;
constexpr size_t kTopFrames = 1024, kFrameHead = 256;
constexpr size_t kMostComparedData = 1 << 20;

constexpr const char* kRaceRemedy = "the calls engine does not repeat the order of threads; record with --engine rr";

// A second run of a program has the same addresses, but libraries may hold its pid or the time anywhere.
std::string native_fingerprint(TrapRunner& runner) {
  const Registers& registers = runner.registers();
  const Span data = runner.image().program_data();
  std::string fingerprint = fmt::format("{} {}", registers.pc(), registers.sp());
  if (registers.pc() < data.begin) {  // In the program itself, which lies below its libraries.
    for (const size_t offset : {Registers::kRbx, Registers::kRbp}) fingerprint += registers.hex.substr(2 * offset, 16);
    fingerprint += registers.hex.substr(2 * Registers::kR12, 2 * (Registers::kRip - Registers::kR12));
  }
  if (may_race(runner, runner.progress())) {
    fingerprint += runner.machine().read(data.begin, std::min(data.size(), kMostComparedData));
  }
  return fingerprint;
}

}  // namespace

StopRecord::StopRecord(TrapRunner& runner, std::optional<Position> where)
    : position(std::move(where)), stop(runner.stop()), registers(runner.registers()), progress(runner.progress()) {
  const Address top = (registers.sp() - kRedZone) / kCacheLine * kCacheLine;
  const Address frame = registers.word(Registers::kRbp) / kCacheLine * kCacheLine;
  stack_[top] = runner.machine().read(top, kTopFrames);
  if (frame > top + kTopFrames - kFrameHead) stack_[frame] = runner.machine().read(frame, kFrameHead);
  if (const Mapping* mapping = runner.code_at(registers.pc())) code_ = *mapping;
  const std::string fingerprint = runner.machine().repeats_threads()
                                      ? registers.hex.substr(0, 2 * Registers::kFlags) + stack_[top]
                                      : native_fingerprint(runner);
  fingerprint_ = std::hash<std::string>()(fingerprint);
}

void StopRecord::verify(TrapRunner& runner) const {
  const StopRecord found(runner, std::nullopt);
  if (found.fingerprint_ == fingerprint_ && found.progress.call == progress.call) return;
  if (may_race(runner, progress))
    throw Error("the program's variables differ from run to run here, and {}", kRaceRemedy);
  throw Error("running the rank again did not lead to the same place (call {}, {:#x}); mpirr goto N starts afresh",
              progress.call, registers.pc());
}

std::optional<std::string> StopRecord::read(Address address, size_t size) const {
  for (const auto& [start, bytes] : stack_) {
    if (address >= start && address - start + size <= bytes.size()) return bytes.substr(address - start, size);
  }
  return std::nullopt;
}

// Data can be executable too: gfortran asks that of the stack, for an internal procedure that is passed on.
bool StopRecord::shares_code(TrapRunner& runner, Address address, size_t size) const {
  const Mapping* mapping = runner.code_at(address);
  if (mapping == nullptr || mapping->is_writable || mapping->is_shared || !mapping->span.holds(address + size - 1))
    return false;
  return runner.is_from_start(*mapping) || (mapping->inode != 0 && *mapping == code_);
}

bool may_race(TrapRunner& runner, const TrapRunner::Progress& progress) {
  return !runner.machine().repeats_threads() && progress.threads > 0;
}

void require_repeatable(TrapRunner& runner, const Stop& stop) {
  if (runner.machine().repeats_threads() || stop.thread == runner.main_thread()) return;
  throw Error("that takes a stop in a second thread, and {}", kRaceRemedy);
}

}  // namespace mpirr::debugger
