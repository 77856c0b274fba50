#include "journal/mpi/describe/queries.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <string>

#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/misuse.h"
#include "journal/mpi/objects/stand_ins.h"

namespace mpirr::journal::mpi {
namespace {

MPI_Info environment_info = MPI_INFO_ENV;

// The attributes that describe the job.
constexpr std::array<int, 6> kJobKeys = {MPI_TAG_UB,          MPI_HOST,   MPI_IO,
                                         MPI_WTIME_IS_GLOBAL, MPI_APPNUM, MPI_UNIVERSE_SIZE};

MPI_Comm communicator_of(const Operation& op) { return handle_of<MPI_Comm>(op.context->handle); }

// `known` is what the library has to give, and matters only while recording.
void gives_some(Operation& op, int* values, int capacity, int known) {
  const int room = std::max(capacity, 0);
  clauses::gives(op, values, static_cast<int>(op.results.number(std::clamp(known, 0, room), room)));
}

void store_info(Operation& op, MPI_Info info) {
  int keys = 0;
  PMPI_Info_get_nkeys(info, &keys);
  op.results.number(keys);
  for (int i = 0; i < keys; ++i) {
    std::array<char, MPI_MAX_INFO_KEY + 1> key{};
    std::array<char, MPI_MAX_INFO_VAL + 1> value{};
    int found = 0;
    PMPI_Info_get_nthkey(info, i, key.data());
    PMPI_Info_get(info, key.data(), MPI_MAX_INFO_VAL, value.data(), &found);
    op.results.text(key.data());
    op.results.text(value.data());
  }
}

MPI_Info restore_info(Operation& op) {
  MPI_Info info = MPI_INFO_NULL;
  PMPI_Info_create(&info);
  for (uint64_t keys = op.results.number(0); keys > 0; --keys) {
    const std::string key(op.results.text({}));
    const std::string value(op.results.text({}));
    // Open MPI reports values that it does not accept.
    if (!kOpenMpi || (!value.empty() && value.size() < MPI_MAX_INFO_VAL))
      PMPI_Info_set(info, key.c_str(), value.c_str());
  }
  return info;
}

const Context* find_context(MPI_Comm comm) {
  const std::lock_guard lock(state().mutex);
  return state().contexts.find(key_of(comm));
}

bool is_added(std::string_view function) {
  return process_mode() == Mode::kReplay && is_added_call(format::CallEncoder().name(function).bytes());
}

void answer_without_record(Invocation& call, Word (*answer)(const Invocation&)) {
  call.leaves_record = false;
  call.replacement = answer;
}

}  // namespace

void exchange_environment_info(Operation& op) { clauses::gives_info(op, &environment_info); }

namespace clauses {

void depends_on_each(Operation& op, const void* integers, int count) {
  for (int i = 0; integers != nullptr && i < count; ++i) op.mix(static_cast<const int*>(integers)[i]);
}

void runs_in_replay(Operation& op) {
  op.local_work = [](Operation& replayed) { static_cast<void>(replayed.invocation->perform()); };
}

void gives_text(Operation& op, char* text, int capacity) {
  if (capacity <= 0) return;
  const std::string_view given = op.results.text({text, op.serves() ? 0 : strnlen(text, capacity - 1)});
  if (op.serves()) text[given.copy(text, capacity - 1)] = '\0';
}

void gives_info(Operation& op, MPI_Info* info) {
  if (op.steers() && *info != MPI_INFO_NULL && *info != MPI_INFO_ENV) PMPI_Info_free(info);
  if (op.results.number(op.stores() && *info != MPI_INFO_NULL) == 0) {
    *info = MPI_INFO_NULL;
  } else if (op.serves()) {
    *info = restore_info(op);
  } else {
    store_info(op, *info);
  }
}

void reads_info(Invocation& /*call*/, MPI_Info& info) {
  if (info == MPI_INFO_ENV) info = environment_info;
}

void gives_group(Operation& op, MPI_Group* group) {
  const bool empty = op.results.number(op.stores() && *group == MPI_GROUP_EMPTY) != 0;
  if (op.has_stand_ins()) *group = stand_in_group(empty);
  if (op.stores() && !empty) note_made(Handle::kGroup, key_of(*group), op.call->site());
}

void holds_attributes(Invocation& /*call*/, MPI_Comm& comm) { comm = attribute_holder(comm); }

void reads_job_attribute(Invocation& call, int key) {
  call.leaves_record = std::find(kJobKeys.begin(), kJobKeys.end(), key) != kJobKeys.end();
}

void reads_attribute(Invocation& call, MPI_Comm& comm, int key) {
  reads_job_attribute(call, key);
  if (!call.leaves_record) holds_attributes(call, comm);
}

// MPICH's predefined keys are one higher in Fortran.
void reads_fortran_attribute(Invocation& call, MPI_Comm& comm, int key) { reads_attribute(call, comm, key - 1); }

void gives_attribute(Operation& op, int key, void* value, int* flag) {
  gives(op, flag);
  if (*flag == 0) return;
  void*& pointer = *static_cast<void**>(value);
  // The pointer outlives any communicator but this one.
  if (op.serves()) pointer = &state().contexts.find(key_of(MPI_COMM_WORLD))->attributes[key];
  gives(op, static_cast<int*>(pointer));
}

void may_add_rank(Invocation& call, MPI_Comm comm) {
  if (!is_added("MPI_Comm_rank") || find_context(comm) == nullptr) return;
  answer_without_record(call, [](const Invocation& added) -> Word {
    *added.argument<int*>(1) = find_context(added.argument<MPI_Comm>(0))->rank;
    return MPI_SUCCESS;
  });
}

void may_add_size(Invocation& call, MPI_Comm comm) {
  if (!is_added("MPI_Comm_size") || find_context(comm) == nullptr) return;
  answer_without_record(call, [](const Invocation& added) -> Word {
    *added.argument<int*>(1) = find_context(added.argument<MPI_Comm>(0))->local.size();
    return MPI_SUCCESS;
  });
}

void may_add_time(Invocation& call) {
  if (is_added("MPI_Wtime")) answer_without_record(call, [](const Invocation&) -> Word { return state().last_time; });
}

void depends_on_coordinates(Operation& op, const int* coordinates) {
  depends_on_each(op, coordinates, op.context->sources / 2);
}

void gives_per_dimension(Operation& op, int* values, int capacity) {
  gives_some(op, values, capacity, op.context->sources / 2);
}

void gives_graph(Operation& op, int* index, int index_capacity, int* edges, int edge_capacity) {
  int node_count = 0;
  int edge_count = 0;
  if (op.is_live()) PMPI_Graphdims_get(communicator_of(op), &node_count, &edge_count);
  gives_some(op, index, index_capacity, node_count);
  gives_some(op, edges, edge_capacity, edge_count);
}

void gives_neighbors(Operation& op, int rank, int* neighbors, int capacity) {
  int count = 0;
  if (op.is_live()) PMPI_Graph_neighbors_count(communicator_of(op), rank, &count);
  gives_some(op, neighbors, capacity, count);
}

void gives_edges(Operation& op, bool incoming, int capacity, int* ranks, int* weights) {
  int sources = 0;
  int destinations = 0;
  int weighted = 0;
  if (op.is_live()) PMPI_Dist_graph_neighbors_count(communicator_of(op), &sources, &destinations, &weighted);
  const int count = incoming ? sources : destinations;
  const bool wants_weights = weights != nullptr && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
  gives_some(op, ranks, capacity, count);
  gives_some(op, weights, wants_weights ? capacity : 0, weighted != 0 ? count : 0);
}

}  // namespace clauses
}  // namespace mpirr::journal::mpi
