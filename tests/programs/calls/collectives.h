// Collectives, and the communicators, groups and topologies that they run on.
#pragma once

#include "check.h"

// Runs the blocking or the nonblocking form.
#define EITHER(blocking, nonblocking, ...)   \
  do {                                       \
    MPI_Request request;                     \
    if (wait) {                              \
      nonblocking(__VA_ARGS__, &request);    \
      MPI_Wait(&request, MPI_STATUS_IGNORE); \
    } else {                                 \
      blocking(__VA_ARGS__);                 \
    }                                        \
  } while (0)

static int sum(int i) { return item(0, i) + item(1, i); }

static void collectives(int wait) {
  int out[8], in[8];
  const int ones[] = {1, 1}, counts[] = {1, 2}, apart[] = {5, 1}, bytes_apart[] = {5 * sizeof(int), sizeof(int)};
  const MPI_Datatype types[] = {MPI_INT, MPI_INT};
  mine(out, 8);
  EITHER(MPI_Barrier, MPI_Ibarrier, WORLD);
  EITHER(MPI_Bcast, MPI_Ibcast, mine(in, 2), 2, MPI_INT, 1, WORLD);
  EXPECT(in[1], item(1, 1));
  EITHER(MPI_Gather, MPI_Igather, out, 2, MPI_INT, me ? NULL : blank(in, 8), 2, MPI_INT, 0, WORLD);
  if (me == 0) EXPECT(in[3], item(1, 1));
  EITHER(MPI_Gatherv, MPI_Igatherv, out, counts[me], MPI_INT, blank(in, 8), me ? counts : NULL, apart, MPI_INT, 1,
         WORLD);
  if (me == 1) CHECK(in[5] == item(0, 0) && in[2] == item(1, 1) && in[3] == UNTOUCHED);
  EITHER(MPI_Scatter, MPI_Iscatter, out, 2, MPI_INT, blank(in, 8), 2, MPI_INT, 0, WORLD);
  EXPECT(in[1], item(0, 2 * me + 1));
  EITHER(MPI_Scatterv, MPI_Iscatterv, out, counts, apart, MPI_INT, blank(in, 8), counts[me], MPI_INT, 1, WORLD);
  EXPECT(in[0], item(1, apart[me]));
  EITHER(MPI_Allgather, MPI_Iallgather, out, 2, MPI_INT, blank(in, 8), 2, MPI_INT, WORLD);
  EXPECT(in[2 * peer], item(peer, 0));
  EITHER(MPI_Allgatherv, MPI_Iallgatherv, out, counts[me], MPI_INT, blank(in, 8), counts, apart, MPI_INT, WORLD);
  EXPECT(in[apart[peer]], item(peer, 0));
  EITHER(MPI_Alltoall, MPI_Ialltoall, out, 2, MPI_INT, blank(in, 8), 2, MPI_INT, WORLD);
  EXPECT(in[2 * peer], item(peer, 2 * me));
  EITHER(MPI_Alltoallv, MPI_Ialltoallv, out, ones, apart, MPI_INT, blank(in, 8), ones, apart, MPI_INT, WORLD);
  EXPECT(in[apart[peer]], item(peer, apart[me]));
  EITHER(MPI_Alltoallw, MPI_Ialltoallw, out, ones, bytes_apart, types, blank(in, 8), ones, bytes_apart, types, WORLD);
  EXPECT(in[apart[peer]], item(peer, apart[me]));
  EITHER(MPI_Reduce, MPI_Ireduce, out, blank(in, 8), 2, MPI_INT, MPI_SUM, 1, WORLD);
  EXPECT(in[1], me == 1 ? sum(1) : UNTOUCHED);
  EITHER(MPI_Allreduce, MPI_Iallreduce, out, blank(in, 8), 2, MPI_INT, MPI_MAX, WORLD);
  EXPECT(in[1], item(1, 1));
  EITHER(MPI_Allreduce, MPI_Iallreduce, out, blank(in, 8), 2, MPI_INT, MPI_MAX, MPI_COMM_SELF);
  EXPECT(in[1], item(me, 1));
  EITHER(MPI_Scan, MPI_Iscan, out, blank(in, 8), 1, MPI_INT, MPI_SUM, WORLD);
  EXPECT(in[0], me == 1 ? sum(0) : item(0, 0));
  EITHER(MPI_Exscan, MPI_Iexscan, out, blank(in, 8), 1, MPI_INT, MPI_SUM, WORLD);
  if (me == 1) EXPECT(in[0], item(0, 0));
  EITHER(MPI_Reduce_scatter, MPI_Ireduce_scatter, out, blank(in, 8), counts, MPI_INT, MPI_SUM, WORLD);
  EXPECT(in[me], sum(2 * me));
  EITHER(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, blank(in, 8), 2, MPI_INT, MPI_SUM, WORLD);
  EXPECT(in[1], sum(2 * me + 1));
  report(wait ? "nonblocking-collectives" : "collectives");
}

static void in_place(void) {
  int data[4];
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, mine(data, 4), 2, MPI_INT, WORLD);
  EXPECT(data[2 * peer], item(peer, 2 * peer));
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, mine(data, 4), 2, MPI_INT, WORLD);
  EXPECT(data[2 * peer], item(peer, 2 * me));
  mine(data, 4);
  MPI_Reduce(me ? data : MPI_IN_PLACE, me ? NULL : data, 4, MPI_INT, MPI_SUM, 0, WORLD);
  EXPECT(data[3], me ? item(1, 3) : sum(3));
  mine(data, 4);
  MPI_Gather(me ? data : MPI_IN_PLACE, 2, MPI_INT, data, 2, MPI_INT, 0, WORLD);
  EXPECT(data[2], item(1, me ? 2 : 0));
  mine(data, 4);
  MPI_Scatter(data, 2, MPI_INT, me ? data : MPI_IN_PLACE, 2, MPI_INT, 0, WORLD);
  EXPECT(data[0], item(0, 2 * me));
  MPI_Reduce_scatter_block(MPI_IN_PLACE, mine(data, 4), 2, MPI_INT, MPI_SUM, WORLD);
  EXPECT(data[0], sum(2 * me));
  int* addresses[2] = {data, data};
  MPI_Gather(me ? (void*)&digest : MPI_IN_PLACE, 8, MPI_BYTE, addresses, 8, MPI_BYTE, 0, WORLD);
  CHECK(addresses[0] == data);
  report("in-place");
}

// It calls MPI, but a replay does not run it inside a collective.
static void subtract(void* in, void* inout, int* count, MPI_Datatype* type) {
  int rank;
  MPI_Comm_rank(WORLD, &rank);
  for (int i = 0; *type == MPI_INT && i < *count; i++) ((int*)inout)[i] = 2 * ((int*)in)[i] - ((int*)inout)[i];
}

static void user_operations(void) {
  int out, in;
  MPI_Op op;
  MPI_Op_create(subtract, 0, &op);
  MPI_Allreduce(mine(&out, 1), &in, 1, MPI_INT, op, WORLD);
  EXPECT(in, 2 * item(0, 0) - item(1, 0));
  MPI_Reduce_local(&in, &out, 1, MPI_INT, op);
  EXPECT(out, 2 * in - item(me, 0));
  MPI_Op_free(&op);
  report("user-operations");
}

static int rank_in(MPI_Comm comm) {
  int rank;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

static void communicators(void) {
  MPI_Comm shuffled, copy, none;
  MPI_Request request;
  int value, relation;
  MPI_Comm_split(WORLD, 0, (me + salt) % 2, &shuffled);
  EXPECT(rank_in(shuffled), (me + salt) % 2);
  MPI_Comm_idup(shuffled, &copy, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Bcast(mine(&value, 1), 1, MPI_INT, 0, copy);
  EXPECT(value, item(salt % 2, 0));
  MPI_Comm_compare(copy, shuffled, &relation);
  EXPECT(relation, MPI_CONGRUENT);
  MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &none);
  CHECK(none == MPI_COMM_NULL);
  MPI_Comm_disconnect(&copy);
  CHECK(copy == MPI_COMM_NULL);
  char host[MPI_MAX_PROCESSOR_NAME];
  MPI_Get_processor_name(host, &value);
  EXPECT(strlen(host), value);
  report("communicators");

  MPI_Group world, group, chosen, empty;
  const int both[] = {0, 1}, one = salt % 2;
  int translated[2];
  MPI_Comm_group(WORLD, &world);
  MPI_Comm_group(shuffled, &group);
  MPI_Group_translate_ranks(group, 2, both, world, translated);
  EXPECT(translated[0], one);
  MPI_Group_incl(world, 1, &one, &chosen);
  MPI_Group_difference(chosen, world, &empty);
  MPI_Group_size(empty, &value);
  EXPECT(value, 0);
  MPI_Comm_create(WORLD, chosen, &copy);
  EXPECT(copy != MPI_COMM_NULL, me == one);
  if (me == one) MPI_Comm_free(&copy);
  MPI_Comm_create_group(WORLD, group, 3, &copy);
  MPI_Bcast(mine(&value, 1), 1, MPI_INT, 0, copy);
  EXPECT(value, item(one, 0));
  MPI_Group_free(&world), MPI_Group_free(&group), MPI_Group_free(&chosen);
  MPI_Comm_free(&copy), MPI_Comm_free(&shuffled);
  report("groups");
}

static void intercommunicators(void) {
  MPI_Comm bridge, merged;
  int out, in = UNTOUCHED, size;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, peer, 4, &bridge);
  MPI_Comm_remote_size(bridge, &size);
  EXPECT(size, 1);
  MPI_Gather(mine(&out, 1), 1, MPI_INT, &in, 1, MPI_INT, me ? MPI_ROOT : 0, bridge);
  EXPECT(in, me ? item(0, 0) : UNTOUCHED);
  MPI_Bcast(mine(&in, 1), 1, MPI_INT, me ? MPI_ROOT : 0, bridge);
  EXPECT(in, item(1, 0));
  MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, bridge);
  EXPECT(in, item(peer, 0));
  MPI_Intercomm_merge(bridge, me == 0, &merged);
  EXPECT(rank_in(merged), peer);
  MPI_Comm_free(&merged), MPI_Comm_free(&bridge);
  report("intercommunicators");
}

static void topologies(void) {
  MPI_Comm line, graph;
  const int two = 2, open = 0, weight = salt % 100, ones[] = {1, 1}, index[] = {1, 2}, edges[] = {1, 0};
  int out[2], in[2], dims[3], periods[3], coords[3], left, right;
  MPI_Cart_create(WORLD, 1, &two, &open, 0, &line);
  MPI_Cart_get(line, 3, dims, periods, blank(coords, 3));
  CHECK(dims[0] == 2 && coords[0] == me);
  MPI_Cart_shift(line, 0, 1, &left, &right);
  EXPECT(me ? right : left, MPI_PROC_NULL);
  MPI_Neighbor_alltoall(mine(out, 2), 1, MPI_INT, blank(in, 2), 1, MPI_INT, line);
  EXPECT(in[peer], item(peer, me));
  EXPECT(in[me], UNTOUCHED);
  int* addresses[2] = {in, in};
  MPI_Neighbor_allgather(&digest, 8, MPI_BYTE, addresses, 8, MPI_BYTE, line);
  CHECK(addresses[me] == in);
  MPI_Comm_free(&line);

  MPI_Graph_create(WORLD, 2, index, edges, 0, &graph);
  MPI_Graph_neighbors(graph, me, 1, &left);
  EXPECT(left, peer);
  MPI_Neighbor_allgather(out, 2, MPI_INT, blank(in, 2), 2, MPI_INT, graph);
  EXPECT(in[1], item(peer, 1));
  MPI_Comm_free(&graph);

  MPI_Request request;
  MPI_Dist_graph_create_adjacent(WORLD, 1, &peer, &weight, 1, &peer, &weight, MPI_INFO_NULL, 0, &graph);
  MPI_Dist_graph_neighbors(graph, 1, &left, &in[0], 1, &right, &in[1]);
  CHECK(left == peer && right == peer && in[0] == weight);
  MPI_Ineighbor_alltoallv(out, ones, ones, MPI_INT, blank(in, 2), ones, ones, MPI_INT, graph, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(in[0] == UNTOUCHED && in[1] == item(peer, 1));
  MPI_Comm_free(&graph);
  report("topologies");
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void persistent_collectives(void) {
  int out = 0, in;
  MPI_Request request;
  MPI_Allreduce_init(&out, &in, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
  for (int round = 0; round < 2; round++) {
    out = item(me, round);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(in, sum(round));
  }
  MPI_Request_free(&request);
  report("persistent-collectives");
}
#endif

#if MPI_VERSION >= 4
static void large_counts(void) {
  int out[2], in[8];
  const MPI_Count counts[] = {1, 2};
  const MPI_Aint apart[] = {5, 1};
  MPI_Allgatherv_c(mine(out, 2), counts[me], MPI_INT, blank(in, 8), counts, apart, MPI_INT, WORLD);
  CHECK(in[5] == item(0, 0) && in[2] == item(1, 1) && in[3] == UNTOUCHED);
  MPI_Sendrecv_c(out, 2, MPI_INT, peer, 0, in, 8, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
  EXPECT(in[1], item(peer, 1));
  report("large-counts");
}
#endif
