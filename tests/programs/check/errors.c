// For `mpirr check`, on 3 ranks: each argument names a misuse that libraries let pass, or a sound thing that looks like
// one.
#include <mpi.h>
#include <stddef.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, in[8], out[8], large[1 << 18];
static MPI_Request requests[2];

static void both_send(void) {
  MPI_Send(out, 1, MPI_INT, (rank + 1) % 3, 0, WORLD);  // @both_send
  MPI_Recv(in, 1, MPI_INT, (rank + 2) % 3, 0, WORLD, IGNORE);
}

static void both_wait(void) {
  MPI_Isend(out, 1, MPI_INT, (rank + 1) % 3, 0, WORLD, requests);  // @both_wait
  MPI_Wait(requests, IGNORE);
  MPI_Recv(in, 1, MPI_INT, (rank + 2) % 3, 0, WORLD, IGNORE);
}

static void early_root(void) {
  if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, IGNORE);
  MPI_Bcast(out, 1, MPI_INT, 0, WORLD);
  if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
}

static void skipped(void) {
  if (rank != 0) MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD);  // @skipped
}

static void operations(void) {
  MPI_Allreduce(out, in, 1, MPI_INT, rank == 2 ? MPI_MAX : MPI_SUM, WORLD);  // @operations
}

static void root_type(void) {
  MPI_Bcast(out, 2, rank == 0 ? MPI_INT : MPI_FLOAT, 0, WORLD);  // @root_type
}

static void shares(void) {
  const int counts[] = {1, 2, 1}, places[] = {0, 2, 4};
  MPI_Gatherv(out, 1, MPI_INT, in, counts, places, MPI_INT, 0, WORLD);  // @shares
}

static MPI_Datatype record_of(MPI_Datatype first, MPI_Datatype second) {
  MPI_Datatype made;
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){first, second}, &made);
  MPI_Type_commit(&made);  // @leaked_type
  return made;
}

static void types(void) {
  MPI_Datatype type = rank == 0 ? record_of(MPI_INT, MPI_FLOAT) : record_of(MPI_FLOAT, MPI_INT);
  if (rank == 0) MPI_Send(out, 2, type, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(in, 2, type, 0, 0, WORLD, IGNORE);  // @types
  MPI_Type_free(&type);
}

static void change(int count) {
  if (rank == 1) MPI_Recv(large, count, MPI_INT, 0, 0, WORLD, IGNORE);
  if (rank != 0) return;
  MPI_Isend(large, count, MPI_INT, 1, 0, WORLD, requests);  // @changed
  ++large[count - 1];
  MPI_Wait(requests, IGNORE);
}
static void changed_small(void) { change(1); }
static void changed_large(void) { change(1 << 18); }

static void overlap(void) {
  if (rank != 0) return (void)MPI_Send(out, 4, MPI_INT, 0, 0, WORLD);
  MPI_Irecv(in, 4, MPI_INT, 1, 0, WORLD, requests);
  MPI_Irecv(in + 3, 4, MPI_INT, 2, 0, WORLD, requests + 1);  // @overlap
  MPI_Waitall(2, requests, (MPI_Status[2]){0});
}

static void overrun(void) {
  int few[2];
  if (rank == 0) MPI_Send(out, 2, MPI_INT, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(few, 32, MPI_INT, 0, 0, WORLD, IGNORE);  // @overrun
}

static void unreceived(void) {
  if (rank == 2) MPI_Send(out, 1, MPI_INT, 0, 9, WORLD);  // @unreceived
  MPI_Barrier(WORLD);
}

static void unwaited(void) {
  if (rank == 0) MPI_Isend(out, 1, MPI_INT, 1, 0, WORLD, requests);  // @unwaited
  if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, IGNORE);
  MPI_Barrier(WORLD);
}

static void put(int has_last_fence, int displacement) {
  MPI_Win window;
  int* memory;
  MPI_Win_allocate(2 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &window);
  MPI_Win_fence(0, window);
  if (rank == 0) MPI_Put(out, 1, MPI_INT, 1, displacement, 1, MPI_INT, window);  // @put
  if (has_last_fence) MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}
static void unfenced(void) { put(0, 1); }
static void outside(void) { put(1, 2); }

// The rest are sound.

static void leaks(void) {
  MPI_Comm copy;
  for (int i = 0; i < 3; ++i) MPI_Comm_dup(WORLD, &copy);  // @leaked_communicator
  record_of(MPI_INT, MPI_INT);
  put(1, 1);
}

static void rivals(void) {
  if (rank != 0) MPI_Send(out, 1, MPI_INT, 0, 0, WORLD);
  for (int i = 0; rank == 0 && i < 2; ++i) MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);  // @rivals
}

static void any_of_two(void) {
  if (rank != 0) return (void)MPI_Send(out, 1, MPI_INT, 0, 0, WORLD);
  for (int i = 0; i < 2; ++i) MPI_Irecv(in + i, 1, MPI_INT, i + 1, 0, WORLD, requests + i);
  for (int i = 0, index; i < 2; ++i) MPI_Waitany(2, requests, &index, IGNORE);  // @any_of_two
}

// The second message is sent only once the first has been taken: by an answer, by a barrier, by MPI_Ssend.
static void in_turn(void) {
  for (int way = 0; way < 3; ++way) {
    if (rank == 0) MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, way, WORLD, IGNORE);
    if (rank == 1) (way == 2 ? MPI_Ssend : MPI_Send)(out, 1, MPI_INT, 0, way, WORLD);
    if (way == 1) MPI_Barrier(WORLD);
    if (way != 1 && rank == way / 2) MPI_Send(out, 1, MPI_INT, 2, 9, WORLD);
    if (way != 1 && rank == 2) MPI_Recv(in, 1, MPI_INT, way / 2, 9, WORLD, IGNORE);
    if (rank == 0) MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, way, WORLD, IGNORE);
    if (rank == 2) MPI_Send(out, 1, MPI_INT, 0, way, WORLD);
  }
}

// Without buffering, the first wildcard would just take the other message.
static void detour(void) {
  if (rank == 1) MPI_Send(out, 1, MPI_INT, 0, 0, WORLD), MPI_Send(out, 1, MPI_INT, 2, 0, WORLD);
  if (rank == 2) MPI_Recv(in, 1, MPI_INT, 1, 0, WORLD, IGNORE), MPI_Send(out, 1, MPI_INT, 0, 1, WORLD);
  for (int i = 0; rank == 0 && i < 2; ++i) MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
}

static void alike(void) {
  MPI_Datatype pair = record_of(MPI_INT, MPI_INT), mixed = record_of(MPI_INT, MPI_FLOAT);
  const int next = (rank + 1) % 3, previous = (rank + 2) % 3;
  MPI_Sendrecv(out, 2, pair, next, 0, in, 8, MPI_INT32_T, previous, 0, WORLD, IGNORE);
  MPI_Sendrecv(out, 1, MPI_INT, next, 0, in, 1, mixed, previous, 0, WORLD, IGNORE);
  // A buffer is the program's again after its own wait, though another request is open.
  for (int i = 0; i < 2; ++i) MPI_Isend(out + i, 1, MPI_INT, next, i, WORLD, requests + i);
  for (int i = 0; i < 2; ++i) MPI_Recv(in, 1, MPI_INT, previous, i, WORLD, IGNORE);
  for (int i = 1; i >= 0; --i) MPI_Wait(requests + i, IGNORE), ++out[i];
  MPI_Type_free(&pair);
  MPI_Type_free(&mixed);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
#define CASE(name) \
  if (strcmp(argv[1], #name) == 0) name();
  CASE(both_send) CASE(both_wait) CASE(early_root) CASE(skipped) CASE(operations) CASE(root_type) CASE(shares);
  CASE(types) CASE(changed_small) CASE(changed_large) CASE(overlap) CASE(unreceived) CASE(unwaited) CASE(unfenced);
  CASE(outside) CASE(leaks) CASE(rivals) CASE(any_of_two) CASE(in_turn) CASE(detour) CASE(alike) CASE(overrun);
  MPI_Finalize();
}
