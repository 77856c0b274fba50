// 3 ranks. A correct program that leans on all that MPI promises about order and progress, and on nothing else.
// It prints the choices that it was given.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))
#define WORLD MPI_COMM_WORLD

enum { kEach = 6, kWorkers = 2 };
static int rank;

// One sender's messages keep their order, whatever their modes and tags.
static void send_in_order(void) {
  int values[kEach];
  MPI_Request requests[kEach];
  for (int i = 0; i < kEach; ++i) {
    values[i] = i;
    requests[i] = MPI_REQUEST_NULL;
    if (i % 3 == 0) MPI_Isend(&values[i], 1, MPI_INT, 0, i % 2, WORLD, &requests[i]);
    if (i % 3 == 1) MPI_Isend(&values[i], 1, MPI_INT, 0, i % 2, WORLD, &requests[i]);
    if (i % 3 == 2) MPI_Send(&values[i], 1, MPI_INT, 0, i % 2, WORLD);
  }
  MPI_Waitall(kEach, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; i < kEach; ++i) REQUIRE(requests[i] == MPI_REQUEST_NULL);
}

static int take_any(int way, MPI_Status* status) {
  int value = -1, found = 0;
  MPI_Status seen;
  MPI_Request request;
  MPI_Message message;
  if (way == 0) MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, status);
  if (way == 1) {
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    while (!found) MPI_Test(&request, &found, status);
  }
  if (way == 2) {
    while (!found) MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &message, status);
    MPI_Mrecv(&value, 1, MPI_INT, &message, status);
  }
  if (way == 3) {  // What a probe has shown is there for the next, and for the receive.
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &seen);
    MPI_Iprobe(seen.MPI_SOURCE, seen.MPI_TAG, WORLD, &found, status);
    REQUIRE(found);
    MPI_Recv(&value, 1, MPI_INT, seen.MPI_SOURCE, seen.MPI_TAG, WORLD, status);
  }
  if (way == 4) {  // A wildcard may take another message, but leaves the one that was shown.
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &seen);
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, status);
    if (status->MPI_SOURCE != seen.MPI_SOURCE) MPI_Probe(seen.MPI_SOURCE, seen.MPI_TAG, WORLD, &seen);
  }
  if (way == 5)
    MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, &value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, status);
  return value;
}

static void wildcards(int way) {
  if (rank != 0) send_in_order();
  for (int left = kWorkers * kEach, next[3] = {0}; rank == 0 && left > 0; --left) {
    MPI_Status status;
    const int value = take_any(way, &status);
    REQUIRE(value == next[status.MPI_SOURCE]++ && status.MPI_TAG == value % 2);
    printf("%d", status.MPI_SOURCE);
  }
  MPI_Barrier(WORLD);
}

// Each request is reported once, null and inactive ones never, and a poll of only those succeeds at once.
static void completions(int way, int is_persistent) {
  enum { kSlots = 4 };
  int values[kSlots] = {0}, found = 0, count = 0, places[kSlots];
  MPI_Request requests[kSlots] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  if (rank != 0) {
    MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
    return;
  }
  MPI_Irecv(&values[1], 1, MPI_INT, 1, 0, WORLD, &requests[1]);
  (is_persistent ? MPI_Recv_init : MPI_Irecv)(&values[2], 1, MPI_INT, 2, 0, WORLD, &requests[2]);
  MPI_Recv_init(&values[3], 1, MPI_INT, 2, 1, WORLD, &requests[3]);
  if (is_persistent) MPI_Start(&requests[2]);
  for (int left = kWorkers; left > 0; left -= count) {
    if (way == 0) count = (MPI_Waitany(kSlots, requests, places, MPI_STATUS_IGNORE), 1);
    if (way == 1) MPI_Testany(kSlots, requests, places, &count, MPI_STATUS_IGNORE);
    if (way == 2) MPI_Waitsome(kSlots, requests, &count, places, MPI_STATUSES_IGNORE);
    if (way == 3) MPI_Testsome(kSlots, requests, &count, places, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; ++i) {
      REQUIRE(places[i] > 0 && values[places[i]] == places[i]);
      values[places[i]] = -1;
      printf("%d", places[i]);
    }
  }
  MPI_Testany(kSlots, requests, places, &found, MPI_STATUS_IGNORE);
  REQUIRE(found && places[0] == MPI_UNDEFINED && requests[1] == MPI_REQUEST_NULL);
  if (is_persistent) MPI_Request_free(&requests[2]);
  MPI_Request_free(&requests[3]);
}

static void sends_among_receives(void) {
  int in[2], place;
  MPI_Request requests[4];
  for (int i = 0; i < 2; ++i) {
    MPI_Irecv(&in[i], 1, MPI_INT, (rank + 2) % 3, 5 + i, WORLD, &requests[i]);
    MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % 3, 5 + i, WORLD, &requests[2 + i]);
  }
  for (int i = 0; i < 4; ++i) MPI_Waitany(4, requests, &place, MPI_STATUS_IGNORE);
  for (int i = 0; i < 4; ++i) REQUIRE(requests[i] == MPI_REQUEST_NULL);
}

// One line polls communicators of different sizes.
static void polls_in_turn(void) {
  const MPI_Comm comms[] = {WORLD, MPI_COMM_SELF};
  if (rank == 2) MPI_Send(NULL, 0, MPI_INT, 0, 8, WORLD);
  for (int i = 0, found = rank != 0; !found; i = 1 - i)
    MPI_Iprobe(MPI_ANY_SOURCE, 8, comms[i], &found, MPI_STATUS_IGNORE);
  if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 2, 8, WORLD, MPI_STATUS_IGNORE);
}

// A request that is known to be complete must be found so, though another never will be.
static void known_complete(void) {
  int values[2], found = 0, place = -1;
  MPI_Request requests[2];
  if (rank == 1) {
    MPI_Isend(&rank, 1, MPI_INT, 0, 0, WORLD, requests);
    while (!found) MPI_Request_get_status(requests[0], &found, MPI_STATUS_IGNORE);
    MPI_Waitany(1, requests, &place, MPI_STATUS_IGNORE);
    REQUIRE(place == 0 && requests[0] == MPI_REQUEST_NULL);
  }
  if (rank != 0) return;
  MPI_Irecv(&values[0], 1, MPI_INT, 2, 9, WORLD, &requests[0]);
  MPI_Irecv(&values[1], 1, MPI_INT, 1, 0, WORLD, &requests[1]);
  while (!found) MPI_Request_get_status(requests[1], &found, MPI_STATUS_IGNORE);
  MPI_Testany(2, requests, &place, &found, MPI_STATUS_IGNORE);
  REQUIRE(found && place == 1);
  MPI_Cancel(&requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
  MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &found, MPI_STATUS_IGNORE);
  REQUIRE(found);
}

// A send goes on though its type and its request are freed, and a short message leaves the rest of a buffer alone.
static void freed_send(void) {
  static int sent[3] = {7, -1, 8};
  int got[3] = {0, 0, 99};
  MPI_Datatype pair;
  MPI_Request request;
  MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Isend(sent, 1, pair, (rank + 1) % 3, 0, WORLD, &request);
  MPI_Type_free(&pair);
  MPI_Request_free(&request);
  MPI_Irecv(got, 3, MPI_INT, (rank + 2) % 3, 0, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  REQUIRE(got[0] == 7 && got[1] == 8 && got[2] == 99);
}

// Members reach one collective from different lines, and some have more of them in a communicator of their own.
static void collectives(void) {
  MPI_Comm half, bridge;
  int value = rank, sum = 0;
  MPI_Comm_split(WORLD, rank == 0, rank, &half);
  MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &bridge);
  for (int i = 0; rank != 0 && i < 3; ++i) MPI_Scan(&rank, &sum, 1, MPI_INT, MPI_SUM, half);
  if (rank == 0) MPI_Bcast(&value, 1, MPI_INT, MPI_ROOT, bridge);
  if (rank != 0) MPI_Bcast(&value, 1, MPI_INT, 0, bridge);
  MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
  REQUIRE(value == 0 && (rank != 0 || sum == 0));
  MPI_Comm_free(&bridge);
  MPI_Comm_free(&half);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  for (int way = 0; way < 6; ++way) wildcards(way);
  for (int way = 0; way < 8; ++way) completions(way % 4, way / 4);
  sends_among_receives();
  polls_in_turn();
  known_complete();
  MPI_Barrier(WORLD);
  freed_send();
  collectives();
  printf(" in process %d\n", getpid());
  return MPI_Finalize();
}
