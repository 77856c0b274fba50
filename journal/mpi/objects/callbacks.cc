// The library is given a thunk in place of each of the program's functions. A thunk passes its arguments on as they
// are, so it need not know whether the function follows C's conventions or Fortran's.

#include "journal/mpi/objects/callbacks.h"

#include <algorithm>
#include <array>
#include <utility>

#include "journal/core/unrecorded_call.h"
#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/stand_ins.h"

namespace mpirr::journal::mpi {
namespace {

// The longest callback, a Fortran copy function, has seven parameters.
using CallbackFunction = Word (*)(Word, Word, Word, Word, Word, Word, Word);

struct Registered {
  void* function = nullptr;
  bool handles_errors = false;
};

constexpr size_t kMaxCallbacks = 128;
std::array<Registered, kMaxCallbacks> registered;

CommunicatorId whose_handler(const Operation& op, Word object) {
  if (op.names_file) return format::kNoCommunicator;
  // That fails for files, and for Open MPI's Fortran handles.
  if (const Context* named = state().contexts.find(key_of(*handle_of<const MPI_Comm*>(object)))) return named->id;
  if (op.context->id != format::kNoCommunicator) return op.context->id;
  for (const Request* request : op.requests) {
    if (request != nullptr && request->communicator != format::kNoCommunicator) return request->communicator;
  }
  return format::kWorld;
}

[[gnu::noinline]] Word run_callback(Word a, Word b, Word c, Word d, Word e, Word f, Word g, const Registered& callee) {
  struct Suspension {
    ~Suspension() { current_operation() = op; }
    Operation* op = std::exchange(current_operation(), nullptr);
  } const suspended;

  if (Operation* op = suspended.op; op != nullptr && op->stores()) {
    const std::lock_guard lock(state().mutex);
    if (callee.handles_errors) {
      op->outcome.handled_on = whose_handler(*op, a);
      op->handled_code = *handle_of<const int*>(b);
    } else {
      op->mark(Mark::kRanAttributeCallback);
    }
    note_callback(*op);
  } else if (op != nullptr && op->steers() && callee.handles_errors && op->outcome.handled_on) {
    *handle_of<int*>(b) = op->handled_code;  // A rerun waits for requests one by one, which gives other codes.
  }
  UnrecordedCall::withdraw_note();
  if (const auto comm = handle_of<MPI_Comm>(a); held_for(comm) != comm) a = key_of(held_for(comm));

  std::optional<Callback> in_program;
  if (suspended.op != nullptr) in_program.emplace();
  return reinterpret_cast<CallbackFunction>(callee.function)(a, b, c, d, e, f, g);
}

template <size_t kIndex>
Word thunk(Word a, Word b, Word c, Word d, Word e, Word f, Word g) {
  return run_callback(a, b, c, d, e, f, g, registered[kIndex]);
}

constexpr auto kThunks = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<CallbackFunction, kMaxCallbacks>{thunk<kIndex>...};
}
(std::make_index_sequence<kMaxCallbacks>());

void replace_by_thunk(void*& function, bool handles_errors) {
  if (function == nullptr || outside_program() || process_mode() == Mode::kPassive) return;
  const std::lock_guard lock(state().mutex);
  for (size_t index = 0; index < kMaxCallbacks; ++index) {
    Registered& place = registered[index];
    void* own = reinterpret_cast<void*>(kThunks[index]);
    if (function == own) return;
    if (place.function == nullptr) place = {function, handles_errors};
    if (place.function == function && place.handles_errors == handles_errors) {
      function = own;
      return;
    }
  }
  abandon_journal(
      fmt::format("the program has over {} different attribute callbacks and error handlers", kMaxCallbacks));
}

}  // namespace

void run_error_handler(CommunicatorId id, int code) {
  if (id == format::kNoCommunicator) return static_cast<void>(PMPI_File_call_errhandler(MPI_FILE_NULL, code));
  std::unique_lock lock(state().mutex);
  const auto& contexts = state().contexts.all();
  const auto found = std::find_if(contexts.begin(), contexts.end(), [&](auto& each) { return each.second->id == id; });
  if (found == contexts.end()) throw Error("an error handler ran on a communicator that does not exist");
  const HandleKey handle = found->first;
  const Context::Kind kind = found->second->kind;
  lock.unlock();
  switch (kind) {
    case Context::Kind::kCommunicator: PMPI_Comm_call_errhandler(handle_of<MPI_Comm>(handle), code); break;
    case Context::Kind::kWindow: PMPI_Win_call_errhandler(handle_of<MPI_Win>(handle), code); break;
    case Context::Kind::kFile: PMPI_File_call_errhandler(handle_of<MPI_File>(handle), code); break;
  }
}

namespace clauses {

void calls_back(Invocation& /*call*/, void*& function) { replace_by_thunk(function, false); }
void handles_errors(Invocation& /*call*/, void*& function) { replace_by_thunk(function, true); }

}  // namespace clauses
}  // namespace mpirr::journal::mpi
