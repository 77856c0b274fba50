// Point-to-point calls, requests and datatypes.
#pragma once

#include "check.h"

static void wildcards(void) {
  int out[4], in[8];
  MPI_Status status;
  MPI_Sendrecv(mine(out, 4), 4, MPI_INT, peer, salt % 1000, blank(in, 8), 8, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
               WORLD, &status);
  EXPECT(status.MPI_SOURCE, peer);
  EXPECT(status.MPI_TAG, salt % 1000);
  EXPECT(count_of(&status, MPI_INT), 4);
  EXPECT(in[3], item(peer, 3));
  EXPECT(in[4], UNTOUCHED);
  MPI_Sendrecv_replace(out, 4, MPI_INT, peer, 0, peer, 0, WORLD, MPI_STATUS_IGNORE);
  EXPECT(out[2], item(peer, 2));
  MPI_Recv(blank(in, 1), 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
  EXPECT(status.MPI_SOURCE, MPI_PROC_NULL);
  EXPECT(in[0], UNTOUCHED);

  char space[256 + MPI_BSEND_OVERHEAD], *returned;
  int size;
  MPI_Buffer_attach(space, sizeof space);
  MPI_Bsend(mine(out, 4), 4, MPI_INT, peer, 1, WORLD);
  MPI_Recv(in, 4, MPI_INT, peer, 1, WORLD, MPI_STATUS_IGNORE);
  MPI_Buffer_detach(&returned, &size);
  CHECK(returned == space);
  EXPECT(in[1], item(peer, 1));
  report("wildcards");
}

static void probes(void) {
  int out[3], in[3], flag = 0;
  MPI_Request sends[3], request;
  MPI_Status status;
  MPI_Message message;
  for (int i = 0; i < 3; i++) MPI_Issend(i ? out : mine(out, 3), i + 1, MPI_INT, peer, i, WORLD, &sends[i]);
  for (; !flag; seen(flag)) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, &status);
  MPI_Probe(peer, MPI_ANY_TAG, WORLD, &status);
  MPI_Recv(in, count_of(&status, MPI_INT), MPI_INT, peer, status.MPI_TAG, WORLD, MPI_STATUS_IGNORE);
  EXPECT(in[0], item(peer, 0));

  MPI_Mprobe(peer, 1, WORLD, &message, &status);
  MPI_Mrecv(blank(in, 3), 3, MPI_INT, &message, &status);
  CHECK(message == MPI_MESSAGE_NULL && in[2] == UNTOUCHED);
  EXPECT(in[1], item(peer, 1));
  for (flag = 0; !flag; seen(flag)) MPI_Improbe(peer, 2, WORLD, &flag, &message, MPI_STATUS_IGNORE);
  MPI_Imrecv(in, 3, MPI_INT, &message, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(in[2], item(peer, 2));
  MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status);
  CHECK(message == MPI_MESSAGE_NO_PROC);
  MPI_Mrecv(in, 3, MPI_INT, &message, &status);
  MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
  report("probes");
}

// Each way of completing requests gets four receives and four sends, and goes on until none is left.
static void requests(void) {
  for (int way = 0; way < 6; way++) {
    int out[4], in[4], indices[8], index = 0, count = 0, flag = 0;
    MPI_Request all[8];
    MPI_Status statuses[8];
    mine(out, 4), blank(in, 4);
    for (int i = 0; i < 4; i++) MPI_Irecv(&in[i], 1, MPI_INT, peer, i, WORLD, &all[i]);
    for (int i = 3; i >= 0; i--) MPI_Isend(&out[i], 1, MPI_INT, peer, i, WORLD, &all[4 + i]);
    for (; way == 0 && index != MPI_UNDEFINED; seen(index)) MPI_Waitany(8, all, &index, statuses);
    for (; way == 1 && !(flag && index == MPI_UNDEFINED); seen(index)) MPI_Testany(8, all, &index, &flag, statuses);
    for (; way == 2 && count != MPI_UNDEFINED; seen(count)) MPI_Waitsome(8, all, &count, indices, statuses);
    for (; way == 3 && count != MPI_UNDEFINED; seen(count)) MPI_Testsome(8, all, &count, indices, MPI_STATUSES_IGNORE);
    for (; way == 4 && !flag; seen(flag)) MPI_Testall(8, all, &flag, statuses);
    if (way == 4) EXPECT(statuses[2].MPI_TAG, 2);
    for (int i = 0; way == 5 && i < 8; i++) {
      for (flag = 0; !flag; seen(flag)) MPI_Request_get_status(all[i], &flag, statuses);
      if (i < 4) EXPECT(in[i], item(peer, i));
      MPI_Test(&all[i], &flag, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 8; i++) CHECK(all[i] == MPI_REQUEST_NULL);
    for (int i = 0; i < 4; i++) EXPECT(in[i], item(peer, i));
  }
  report("requests");
}

static void cancellation(void) {
  int in = UNTOUCHED, cancelled;
  MPI_Request request;
  MPI_Status status;
  MPI_Irecv(&in, 1, MPI_INT, peer, 99, WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &cancelled);
  CHECK(cancelled && in == UNTOUCHED);

  static int out;
  MPI_Isend(mine(&out, 1), 1, MPI_INT, peer, 98, WORLD, &request);
  MPI_Request_free(&request);
  CHECK(request == MPI_REQUEST_NULL);
  MPI_Recv(&in, 1, MPI_INT, peer, 98, WORLD, &status);
  EXPECT(in, item(peer, 0));
  report("cancel");
}

static void persistent(void) {
  int out, in;
  MPI_Request both[2];
  MPI_Recv_init(&in, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &both[0]);
  char space[4 * (sizeof out + MPI_BSEND_OVERHEAD)], *returned;
  MPI_Buffer_attach(space, sizeof space);
  MPI_Bsend_init(&out, 1, MPI_INT, peer, 5, WORLD, &both[1]);
  for (int round = 0; round < 3; round++) {
    out = item(me, round);
    MPI_Startall(2, both);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    EXPECT(in, item(peer, round));
  }
  in = UNTOUCHED;
  MPI_Wait(&both[0], MPI_STATUS_IGNORE);
  CHECK(in == UNTOUCHED && both[0] != MPI_REQUEST_NULL);
  for (int i = 0; i < 2; i++) MPI_Request_free(&both[i]);
  MPI_Buffer_detach(&returned, &in);
  report("persistent");
}

static int query_generalized(void* state, MPI_Status* status) {
  status->MPI_TAG = *(int*)state % 1000;
  MPI_Status_set_cancelled(status, 0);
  return MPI_Status_set_elements(status, MPI_INT, 1);
}
static int free_generalized(void* state) { return *(int*)state = 0; }
static int cancel_generalized(void* state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

static void generalized(void) {
  int state = salt;
  MPI_Request request;
  MPI_Status status;
  MPI_Grequest_start(query_generalized, free_generalized, cancel_generalized, &state, &request);
  MPI_Grequest_complete(request);
  MPI_Wait(&request, &status);
  CHECK(request == MPI_REQUEST_NULL && state == 0);
  EXPECT(status.MPI_TAG, salt % 1000);
  seen(salt);
  report("generalized");
}

static MPI_Datatype committed(MPI_Datatype* type) {
  MPI_Type_commit(type);
  return *type;
}

static void datatypes(void) {
  // The gaps hold an address, which a replay that overwrote them would get wrong.
  const int gap = (int)(uintptr_t)&salt;
  enum { kLong = 200000 };
  static int out[kLong], in[2 * kLong];
  MPI_Datatype type;
  MPI_Request request;
  MPI_Status status;
  for (int i = 0; i < 2 * kLong; i++) in[i] = gap;

  // Five elements' room, a message that ends inside the second, and a type that is freed before it arrives.
  MPI_Type_vector(3, 1, 2, MPI_INT, &type);
  MPI_Irecv(in, 5, committed(&type), peer, 0, WORLD, &request);
  MPI_Type_free(&type);
  MPI_Type_contiguous(7, MPI_CHAR, &type);
  MPI_Send(mine(out, kLong), 5, MPI_INT, peer, 0, WORLD);
  MPI_Wait(&request, &status);
  MPI_Type_free(&type);
  const int places[] = {0, 2, 4, 5, 7};
  for (int i = 0; i < 5; i++) EXPECT(in[places[i]], item(peer, i));
  CHECK(in[1] == gap && in[6] == gap && in[9] == gap);
  in[5] = in[7] = gap;

  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
  MPI_Sendrecv(out, kLong, MPI_INT, peer, 0, in, kLong, committed(&type), peer, 0, WORLD, &status);
  for (int i = 0; i < kLong; i++) CHECK(in[2 * i] == item(peer, i) && in[2 * i + 1] == gap);
  MPI_Type_free(&type);

  // An element that lies in one piece, but in another order, and not at the start of its buffer.
  MPI_Type_create_indexed_block(3, 1, (int[]){4, 2, 3}, MPI_INT, &type);
  MPI_Sendrecv(out, 3, MPI_INT, peer, 0, in, 1, committed(&type), peer, 0, WORLD, &status);
  CHECK(in[4] == item(peer, 0) && in[3] == item(peer, 2) && in[1] == gap && in[5] == gap);
  in[2] = in[3] = in[4] = gap;
  MPI_Sendrecv(out, 1, MPI_INT, peer, 0, in, 1, type, peer, 0, WORLD, &status);
  CHECK(in[4] == item(peer, 0) && in[2] == gap && in[3] == gap);
  MPI_Type_free(&type);

  int on_stack = 0;
  MPI_Aint addresses[2];
  MPI_Get_address(&on_stack, &addresses[0]);
  MPI_Get_address(&in[1], &addresses[1]);
  MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
  MPI_Sendrecv(out, 2, MPI_INT, peer, 0, MPI_BOTTOM, 1, committed(&type), peer, 0, WORLD, &status);
  EXPECT(*(volatile int*)&on_stack, item(peer, 0));
  EXPECT(in[1], item(peer, 1));
  MPI_Type_free(&type);
  report("datatypes");
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void partitioned(void) {
  int buffer[6] = {0}, flag = 0;
  MPI_Request request;
  if (me == 0) {
    MPI_Psend_init(buffer, 3, 2, MPI_INT, peer, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    mine(buffer, 6);
    MPI_Pready(2, request);
    MPI_Pready_range(0, 1, request);
  } else {
    MPI_Precv_init(blank(buffer, 6), 3, 2, MPI_INT, peer, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    for (; !flag; seen(flag)) MPI_Parrived(request, 2, &flag);
    EXPECT(buffer[5], item(0, 5));
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(buffer[1], item(0, 1));
  MPI_Request_free(&request);
  report("partitioned");

  int in[2];
  MPI_Isendrecv(mine(buffer, 2), 2, MPI_INT, peer, 0, in, 2, MPI_INT, peer, 0, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(in[1], item(peer, 1));
  report("isendrecv");
}
#endif
