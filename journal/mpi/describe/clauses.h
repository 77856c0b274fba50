// The vocabulary of functions.table. A clause that takes an Invocation is marked with "!" there, and runs in every
// mode. The others run with the state locked, before the call or after it, both while recording and in a replay.
// Those before the call must survive arguments that the library will reject.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// An array of counts or displacements, of either width.
class Numbers {
 public:
  Numbers() = default;
  template <typename Integer>
  Numbers(const Integer* values) : values_(values), wide_(sizeof(Integer) == sizeof(int64_t)) {}

  explicit operator bool() const { return values_ != nullptr; }
  int64_t operator[](int index) const {
    if (values_ == nullptr) return 0;
    return wide_ ? static_cast<const int64_t*>(values_)[index] : static_cast<const int*>(values_)[index];
  }

 private:
  const void* values_ = nullptr;
  bool wide_ = false;
};

// A buffer with one block per peer: equal blocks, or as in the v or the w form of a collective.
struct Blocks {
  Blocks(const void* start, int64_t each, MPI_Datatype of) : buffer(start), count(each), type(of) {}
  Blocks(const void* start, Numbers each, Numbers at, MPI_Datatype of)
      : buffer(start), counts(each), displacements(at), type(of), equal(false) {}
  Blocks(const void* start, Numbers each, Numbers at, const MPI_Datatype* of)
      : buffer(start), counts(each), displacements(at), types(of), equal(false) {}

  Data operator[](int peer) const;

  const void* buffer;
  int64_t count = 0;
  Numbers counts;
  Numbers displacements;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  const MPI_Datatype* types = nullptr;
  const MPI_Fint* fortran_types = nullptr;  // If set, these stand for `types`.
  bool equal = true;
};

inline constexpr int kEveryTarget = INT32_MIN;

namespace clauses {

// Any call (queries.cc).

template <typename... Values>
void depends_on(Operation& op, Values... values) {
  (op.mix(static_cast<uint64_t>(values)), ...);
}
void depends_on_each(Operation& op, const void* integers, int count);
inline void polls(Operation& op, int* flag, int* index = nullptr) {
  op.poll_flag = flag;
  op.poll_index = index;
}
inline void unsupported(Operation& op) { op.cannot_replay(op.head.function); }
void runs_in_replay(Operation& op);

template <typename Integer>
void gives(Operation& op, Integer* values, int count = 1) {
  for (int i = 0; i < count; ++i) op.results.exchange(values[i]);
}
void gives_text(Operation& op, char* text, int capacity);
inline void has_room(Operation& op, const int* length) { op.room = length != nullptr ? *length : 0; }
void gives_info(Operation& op, MPI_Info* info);
void gives_group(Operation& op, MPI_Group* group);
void gives_attribute(Operation& op, int key, void* value, int* flag);
void reads_attribute(Invocation& call, MPI_Comm& comm, int key);
template <typename Integer>
void gives_fortran_attribute(Operation& op, Integer* value, int* flag) {
  gives(op, flag);
  gives(op, value, *flag != 0 ? 1 : 0);
}
void reads_job_attribute(Invocation& call, int key);
void reads_fortran_attribute(Invocation& call, MPI_Comm& comm, int key);
void holds_attributes(Invocation& call, MPI_Comm& comm);
void reads_info(Invocation& call, MPI_Info& info);

// Added prints ask these three, so a rebuilt program gets an answer without a record.
void may_add_rank(Invocation& call, MPI_Comm comm);
void may_add_size(Invocation& call, MPI_Comm comm);
void may_add_time(Invocation& call);
inline void reads_clock(Operation& op) { op.reads_clock = true; }
inline void keeps_time(Operation& op) { state().last_time = op.result; }

void depends_on_coordinates(Operation& op, const int* coordinates);
void gives_per_dimension(Operation& op, int* values, int capacity);
void gives_graph(Operation& op, int* index, int index_capacity, int* edges, int edge_capacity);
void gives_neighbors(Operation& op, int rank, int* neighbors, int capacity);
void gives_edges(Operation& op, bool incoming, int capacity, int* ranks, int* weights);

// After an error. table.py adds these for the parameters that are outputs, which may be what was wrong.

template <typename Output>
bool is_there(Operation& op, const Output* output) {
  return op.results.number(op.stores() && output != nullptr && can_read(output)) != 0;
}
template <typename Integer>
void leaves(Operation& op, Integer* value) {
  if (is_there(op, value)) gives(op, value);
}
template <typename Handle>
void may_clear(Operation& op, Handle* handle, std::type_identity_t<Handle> null) {
  if (is_there(op, handle) && op.results.number(*handle == null) != 0 && op.serves()) *handle = null;
}

// Starting and ending (lifecycle.cc).

void initializes(Invocation& call);
void initializes_session(Invocation& call);
void joins_world(Operation& op);
void joins_session(Operation& op, const MPI_Session* session);
void finalizes(Invocation& call);
void finalizes_session(Invocation& call);
void leaves_session(Operation& op, const MPI_Session* session);
void asks_if_initialized(Invocation& call);
void asks_if_finalized(Invocation& call);
void never_returns(Invocation& call);
inline void aborts(Operation& op, int code) { op.head.abort_code = code; }
void splits_by_hardware(Invocation& call);
void shares_memory(Invocation& call);
void finds_shared_memory(Invocation& call);

// The program's own functions (callbacks.cc).

void calls_back(Invocation& call, void*& function);
void handles_errors(Invocation& call, void*& function);

// Communicators, and what windows and files have in common with them (contexts.cc).

void on_key(Operation& op, HandleKey handle);
template <typename Handle>
void on(Operation& op, Handle handle) {
  on_key(op, key_of(handle));
}
void makes(Operation& op, MPI_Comm* made, MPI_Errhandler handler = MPI_ERRHANDLER_NULL);
void splits_as_recorded(Operation& op);
void duplicates(Operation& op);
void makes_duplicate(Operation& op, MPI_Comm* made);
void gives_parent(Operation& op, MPI_Comm* parent);
template <typename Handle>
void frees(Operation& op, const Handle* handle) {
  if (handle != nullptr) on(op, *handle);
  runs_in_replay(op);
}
void freed(Operation& op);

// Messages (transfers.cc).

void sends(Operation& op, const Data& data, int destination, int tag);
void receives(Operation& op, const Data& data, int& source, int& tag);
inline void overwrites_input(Operation& op) { op.overwrites_input = true; }
void in_partitions(Operation& op, int partitions);
void probes(Operation& op, int& source, int& tag);
void takes_message(Operation& op, MPI_Message* message);
void receives_message(Operation& op, const Data& data);
void ends_message(Operation& op, MPI_Message* message);
void frees_datatype(Invocation& call, const MPI_Datatype* type);
inline void defers(Operation& op, int target) { op.fetches_from = target; }

// MPI-IO (files.cc).

void finds_file(Invocation& call);
void opens_file(Operation& op);
void makes_file(Operation& op, MPI_File* made);
void closes_file(Operation& op);
void deletes_file(Operation& op, const char* name);
void resizes_file(Operation& op, MPI_Offset size);
void reads_file(Operation& op, const Data& data);
void writes_file(Operation& op, const Data& data);

// Requests (requests.cc). A call that inspects them leaves them alive; one that awaits them may free them.

void inspects(Operation& op, MPI_Request* handles, int count);
void awaits(Operation& op, MPI_Request* handles, int count);
inline void reports_each(Operation& op) { op.status_count = op.requests.size(); }
void completes(Operation& op, int position, int status = 0);
void completes_all(Operation& op);
void completes_one(Operation& op, int* index);
void completes_some(Operation& op, int* count, int* indices);
void starts(Operation& op, MPI_Request* handles, int count);
void started(Operation& op);
void polls_partition(Operation& op, int partition);
void partition_arrives(Operation& op, int partition);
void cancels(Operation& op);

// Requests that are freed (orphans.cc).

void abandons(Operation& op, MPI_Request* handle);
void abandoned(Operation& op);
void ends_orphans(Operation& op);

// Collectives (collectives.cc).

void applies(Operation& op, MPI_Op operation);
void passes_fortran_types(Invocation& call, const MPI_Fint* sent, const MPI_Fint* received);
// A member may leave it before all have come, unless chaos holds it back.
void may_meet(Invocation& call, const MPI_Comm& comm);
void broadcasts(Operation& op, const Data& data, int root);
void gathers(Operation& op, const Data& sent, const Blocks& received, int root);
void scatters(Operation& op, const Blocks& sent, const Data& received, int root);
void all_gather(Operation& op, const Data& sent, const Blocks& received);
void all_exchange(Operation& op, Blocks sent, Blocks received);
void reduces(Operation& op, const void* sent, const Data& result, int root);
void all_reduce(Operation& op, const void* sent, const Data& result);
void scans_exclusively(Operation& op, const void* sent, const Data& result);
void reduces_and_scatters(Operation& op, const void* sent, const Blocks& shares);
void neighbors_gather(Operation& op, const Data& sent, const Blocks& received);
void neighbors_exchange(Operation& op, const Blocks& sent, const Blocks& received);

// One-sided communication (windows.cc).

void lends_memory(Operation& op, MPI_Aint size);
void makes_window(Operation& op, MPI_Win* made, void* base, MPI_Aint size, MPI_Aint unit);
void makes_dynamic_window(Operation& op, MPI_Win* made);
void reads_window_attribute(Invocation& call, int key);
void gives_window_attribute(Operation& op, int key, void* value, int* flag);
void attaches(Operation& op, void* base, MPI_Aint size);
void detaches(Operation& op, const void* base);
void addresses(Operation& op, int target);
void puts(Operation& op, const Data& data, int target, MPI_Aint displacement);
void gets(Operation& op, const Data& data, int target, MPI_Aint displacement);
void synchronizes(Operation& op, int target);
void fetched(Operation& op, int target);
inline void orders_all_windows(Operation& op) { op.orders_all_windows = true; }

// For `check` and `why` (misuse.cc).
void commits_datatype(Invocation& call, const MPI_Datatype* type);
void frees_group(Invocation& call, const MPI_Group* group);
void gives_up(Invocation& call, int code);
void reports_leaks(Operation& op);
void names_key(HandleKey handle, const char* name);
template <typename Handle>
void names(Invocation& /*call*/, Handle handle, const char* name) {
  names_key(key_of(handle), name);
}
void expects_equal(Operation& op, const Data& sent, const Data& received);
void reaches(Operation& op, const Data& origin, const Data& target, MPI_Aint displacement);
inline void sizes_window(Operation& op, MPI_Aint size, MPI_Aint unit) {
  depends_on(op, size, unit);
  op.details.extent = size;
  op.details.displacement = unit;
}

// Memory that the library allocates (allocated_windows.cc, library_memory.cc).

void may_follow_peers(Operation& op);
void allocates_window(Operation& op, MPI_Win* made, void* base_pointer, MPI_Aint size, MPI_Aint unit, bool shared);
void seeks_segment(Operation& op);
bool gives_segment_place(Operation& op, MPI_Aint* size, void* base);  // False if the record has no results.
template <typename Unit>
void gives_segment(Operation& op, MPI_Aint* size, Unit* unit, void* base) {
  op.each_way([&] {
    if (gives_segment_place(op, size, base)) gives(op, unit);
  });
}
void frees_window(Operation& op, const MPI_Win* window);
void frees_window_memory(Operation& op);
void allocates_memory(Invocation& call);
void frees_memory(Invocation& call);

}  // namespace clauses
}  // namespace mpirr::journal::mpi
