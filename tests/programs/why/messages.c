// A sound job of four ranks that passes messages in many ways. Each message holds the place
// of its send, so a receiver can print "LINE_OF_RECEIVE SENDER LINE_OF_SEND" without mpirr's help.
#include <mpi.h>
#include <stdio.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
// A message's first three arguments, for a send on this line.
#define FROM_HERE(buffer) stamp(buffer, __LINE__), 2, MPI_INT
#define GOT(buffer) printf("%d %d %d\n", __LINE__, (buffer)[0], (buffer)[1])

static int rank;

static int* stamp(int* buffer, int line) {
  buffer[0] = rank;
  buffer[1] = line;
  return buffer;
}

static void wildcards(MPI_Comm comm) {
  int me;
  int size;
  int data[2];
  MPI_Comm_rank(comm, &me);
  MPI_Comm_size(comm, &size);
  if (me != 0) {
    MPI_Send(FROM_HERE(data), 0, 1, comm);
    MPI_Send(FROM_HERE(data), 0, 2, comm);
    MPI_Ssend(FROM_HERE(data), 0, 1, comm);
  }
  for (int i = 0; me == 0 && i < 3 * (size - 1); ++i) {
    MPI_Recv(data, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, IGNORE), GOT(data);
  }
}

// Messages with equal envelopes on two communicators, completed in the opposite order.
static void crossed(MPI_Comm first, MPI_Comm second) {
  int out[3][2];
  int in[3][2];
  MPI_Request sends[3];
  MPI_Request receives[3];
  MPI_Isend(FROM_HERE(out[0]), rank ^ 1, 0, first, &sends[0]);
  MPI_Isend(FROM_HERE(out[1]), rank ^ 1, 0, second, &sends[1]);
  MPI_Isend(FROM_HERE(out[2]), rank ^ 1, 0, second, &sends[2]);
  MPI_Irecv(in[0], 2, MPI_INT, MPI_ANY_SOURCE, 0, second, &receives[0]);
  MPI_Irecv(in[1], 2, MPI_INT, rank ^ 1, MPI_ANY_TAG, second, &receives[1]);
  MPI_Irecv(in[2], 2, MPI_INT, rank ^ 1, 0, first, &receives[2]);
  MPI_Wait(&receives[2], IGNORE), GOT(in[2]);
  for (int done = 0; !done;) MPI_Test(&receives[1], &done, IGNORE), (void)(done && GOT(in[1]));
  MPI_Wait(&receives[0], IGNORE), GOT(in[0]);
  MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
}

static void persistent_and_probed(MPI_Comm comm, int peer) {
  int out[2] = {0};
  int in[2];
  MPI_Request send;
  MPI_Request receive;
  MPI_Message message;
  MPI_Send_init(out, 2, MPI_INT, peer, 4, comm, &send);
  MPI_Recv_init(in, 2, MPI_INT, peer, 4, comm, &receive);
  MPI_Start(&receive);
  stamp(out, __LINE__), MPI_Start(&send);
  MPI_Wait(&receive, IGNORE), GOT(in);
  MPI_Wait(&send, IGNORE);
  stamp(out, __LINE__), MPI_Start(&send);
  MPI_Mprobe(MPI_ANY_SOURCE, 4, comm, &message, IGNORE), MPI_Mrecv(in, 2, MPI_INT, &message, IGNORE), GOT(in);
  MPI_Wait(&send, IGNORE);
  MPI_Request_free(&send);
  MPI_Request_free(&receive);
  MPI_Sendrecv(FROM_HERE(out), peer, 5, in, 2, MPI_INT, peer, 5, comm, IGNORE), GOT(in);
}

// Their arguments differ between ranks, as MPI allows.
static void uneven_collectives(MPI_Comm between) {
  int data[10] = {0};
  const int counts[] = {1, 2, 3, 4};
  const int places[] = {0, 1, 3, 6};
  MPI_Gatherv(rank == 0 ? MPI_IN_PLACE : data, rank + 1, MPI_INT, data, counts, places, MPI_INT, 0, WORLD);
  MPI_Gather(rank == 0 ? MPI_IN_PLACE : data, rank == 0 ? 0 : 2, MPI_INT, data, rank == 0 ? 2 : 0, MPI_INT, 0, WORLD);
  MPI_Scatter(data, rank == 0 ? 2 : 0, MPI_INT, rank == 0 ? MPI_IN_PLACE : data, rank == 0 ? 0 : 2, MPI_INT, 0, WORLD);
  MPI_Bcast(data, 1, MPI_INT, rank == 2 ? MPI_ROOT : rank == 0 ? MPI_PROC_NULL : 0, between);
}

int main(int argc, char** argv) {
  MPI_Comm reversed_half;
  MPI_Comm copies[2];
  MPI_Comm between;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_split(WORLD, rank % 2, -rank, &reversed_half);
  MPI_Comm_dup(WORLD, &copies[0]);
  MPI_Comm_dup(WORLD, &copies[1]);
  MPI_Intercomm_create(reversed_half, 0, copies[0], 3 - rank % 2, 9, &between);
  wildcards(WORLD);
  wildcards(reversed_half);
  crossed(copies[0], copies[1]);
  persistent_and_probed(between, rank / 2);
  uneven_collectives(between);
  MPI_Finalize();
}
