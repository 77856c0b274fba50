#include "journal/mpi/objects/contexts.h"

#include <algorithm>
#include <numeric>

#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/stand_ins.h"

namespace mpirr::journal::mpi {
namespace {

using format::Communicator;
using format::Members;

MPI_Group world_group() {
  MPI_Group world = MPI_GROUP_NULL;
  if (state().has_world) {
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
  } else {
    PMPI_Group_from_session_pset(state().sessions.front(), "mpi://WORLD", &world);
  }
  return world;
}

Members members_of(MPI_Comm comm, int (*get_group)(MPI_Comm, MPI_Group*)) {
  MPI_Group world = world_group();
  MPI_Group group = MPI_GROUP_NULL;
  get_group(comm, &group);
  const int size = number_of(PMPI_Group_size, group);
  std::vector<int> ranks(size);
  std::vector<int> world_ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  PMPI_Group_translate_ranks(group, size, ranks.data(), world, world_ranks.data());
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);

  Members members;
  for (const int rank : world_ranks) members.push_back(rank == MPI_UNDEFINED ? Members::kOutsider : rank);
  return members;
}

Communicator inspect_communicator(MPI_Comm comm, CommunicatorId parent) {
  Communicator found{.id = ++state().last_communicator, .parent = parent, .local = members_of(comm, PMPI_Comm_group)};
  PMPI_Comm_rank(comm, &found.rank);
  if (number_of(PMPI_Comm_test_inter, comm) != 0) found.remote = members_of(comm, PMPI_Comm_remote_group);
  return found;
}

void count_neighbors(MPI_Comm comm, Context& context) {
  const int topology = number_of(PMPI_Topo_test, comm);
  int weighted = 0;
  if (topology == MPI_CART) {
    context.destinations = context.sources = 2 * number_of(PMPI_Cartdim_get, comm);
    for (int neighbor = 0; neighbor < std::min(context.sources, 64); neighbor += 2) {
      int below = 0;
      int above = 0;
      PMPI_Cart_shift(comm, neighbor / 2, 1, &below, &above);
      if (below == MPI_PROC_NULL) context.absent_neighbors |= uint64_t{1} << neighbor;
      if (above == MPI_PROC_NULL) context.absent_neighbors |= uint64_t{2} << neighbor;
    }
  } else if (topology == MPI_GRAPH) {
    PMPI_Graph_neighbors_count(comm, context.rank, &context.sources);
    context.destinations = context.sources;
  } else if (topology == MPI_DIST_GRAPH) {
    PMPI_Dist_graph_neighbors_count(comm, &context.sources, &context.destinations, &weighted);
  }
}

// Registers one of the outcome's new communicators.
Context& add_context(Operation& op, size_t index, HandleKey handle) {
  if (index >= op.outcome.new_communicators.size()) throw Error("a call lacks the communicator that it made");
  Context& context = state().contexts.put(handle, new Context);
  static_cast<Communicator&>(context) = op.outcome.new_communicators[index];
  context.handle = handle;
  return context;
}

// The arguments were the recorded ones, so it is the library that has chosen otherwise.
void expect_recorded_members(Operation& op, MPI_Comm made) {
  const std::vector<Communicator>& recorded = op.outcome.new_communicators;
  if (made == MPI_COMM_NULL && recorded.empty()) return;
  if (made != MPI_COMM_NULL && !recorded.empty()) {
    const Communicator found = inspect_communicator(made, format::kNoCommunicator);
    if (found.local == recorded.front().local && found.remote == recorded.front().remote) return;
  }
  op.diverge("a communicator with the recorded members", "others, as when the library orders ranks by their nodes");
}

void inherit_error_handler(const Context& parent, MPI_Comm child) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  PMPI_Comm_get_errhandler(handle_of<MPI_Comm>(parent.handle), &handler);
  PMPI_Comm_set_errhandler(child, handler);
  PMPI_Errhandler_free(&handler);
}

}  // namespace

void add_predefined_contexts(Operation& op) {
  if (!state().contexts.all().empty()) return;
  if (op.is_live()) {
    MPI_Group world = world_group();
    const int rank = number_of(PMPI_Group_rank, world);
    const int size = number_of(PMPI_Group_size, world);
    PMPI_Group_free(&world);
    Members self;
    self.push_back(rank);
    const std::vector<Communicator> found = {{.id = format::kWorld, .rank = rank, .local = Members::all(size)},
                                             {.id = format::kSelf, .local = self}};
    if (op.steers() && found != op.outcome.new_communicators) {
      op.diverge("the recorded rank and size",
                 fmt::format("rank {} of {}; use the launcher of the program's own MPI library", rank, size));
    }
    op.outcome.new_communicators = found;
  }
  add_context(op, 0, key_of(MPI_COMM_WORLD));
  add_context(op, 1, key_of(MPI_COMM_SELF));
}

Context& add_context_like_parent(Operation& op, Context::Kind kind, HandleKey handle) {
  if (op.context->id == format::kNoCommunicator) return *op.context;
  if (op.stores()) {
    Communicator& made = op.outcome.new_communicators.emplace_back(*op.context);
    made.id = ++state().last_communicator;
    made.parent = op.context->id;
    made.kind = kind;
  }
  return add_context(op, 0, handle);
}

namespace clauses {

void on_key(Operation& op, HandleKey handle) {
  Context* context = state().contexts.find(handle);
  if (context == nullptr) return op.cannot_replay(kForeignHandle);
  op.head.communicator = context->id;
  op.context = context;
  if (op.kept_context != context) op.kept_context = context;
}

void makes(Operation& op, MPI_Comm* made, MPI_Errhandler handler) {
  if (op.has_stand_ins()) {
    *made = op.outcome.new_communicators.empty() ? MPI_COMM_NULL : stand_in_communicator();
  } else if (op.steers()) {
    expect_recorded_members(op, *made);
  } else if (*made != MPI_COMM_NULL) {
    op.outcome.new_communicators.push_back(inspect_communicator(*made, op.context->id));
  }
  if (*made == MPI_COMM_NULL) return;

  Context& context = add_context(op, 0, key_of(*made));
  if (op.is_live()) {
    if (context.remote.empty()) count_neighbors(*made, context);
  } else if (handler != MPI_ERRHANDLER_NULL) {
    PMPI_Comm_set_errhandler(*made, handler);
  } else if (op.context->id != format::kNoCommunicator) {
    inherit_error_handler(*op.context, *made);
  }
  op.results.exchange(context.sources);
  op.results.exchange(context.destinations);
  if (context.sources > 0) op.results.exchange(context.absent_neighbors);
}

// The ranks may lie on other nodes now. Every member does the same here.
void splits_as_recorded(Operation& op) {
  op.steering.perform = [](Operation& steered) -> Word {
    if (steered.outcome.error != MPI_SUCCESS) return steered.invocation->perform();
    const std::vector<Communicator>& made = steered.outcome.new_communicators;
    return PMPI_Comm_split(steered.argument<MPI_Comm>(0), made.empty() ? MPI_UNDEFINED : made[0].local.world_rank(0),
                           made.empty() ? 0 : made[0].rank, steered.last_argument<MPI_Comm*>());
  };
}

// The library copies the attributes, and runs their callbacks.
void duplicates(Operation& op) {
  op.local_work = [](Operation& replayed) {
    const auto original = handle_of<MPI_Comm>(replayed.context->handle);
    auto holder = replays_startup() ? attribute_holder(original) : existing_holder(original);
    if (!replayed.is_marked(Mark::kRanAttributeCallback)) {
      replayed.duplicate = stand_in_duplicate(holder);
      return;
    }
    // A callback may fail, which is for the program's error handler.
    if (holder != original) inherit_error_handler(*replayed.context, holder);
    PMPI_Comm_dup(holder, &replayed.duplicate);
  };
}

// After MPI_Comm_idup the new communicator cannot be asked anything yet.
void makes_duplicate(Operation& op, MPI_Comm* made) {
  if (op.has_stand_ins()) {
    *made = op.duplicate;
    inherit_error_handler(*op.context, *made);
  }
  Context& context = add_context_like_parent(op, Context::Kind::kCommunicator, key_of(*made));
  context.sources = op.context->sources;
  context.destinations = op.context->destinations;
  context.absent_neighbors = op.context->absent_neighbors;
}

void gives_parent(Operation& op, MPI_Comm* parent) {
  if (op.has_stand_ins()) *parent = MPI_COMM_NULL;
  if (*parent != MPI_COMM_NULL) op.cannot_replay("a process that was spawned");
}

void freed(Operation& op) {
  std::erase(state().windows, op.context);
  // Another thread may have been given the handle already.
  if (state().contexts.find(op.context->handle) == op.context) state().contexts.erase(op.context->handle);
}

}  // namespace clauses
}  // namespace mpirr::journal::mpi
