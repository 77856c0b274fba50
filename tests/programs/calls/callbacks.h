// Attributes and error handlers, whose callbacks make MPI calls of their own; and threads.
#pragma once

#include <pthread.h>

#include "check.h"

static int copy_attribute(MPI_Comm comm, int key, void* extra, void* in, void* out, int* keep) {
  (void)key, (void)extra;
  int total = (int)(intptr_t)in;
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, comm);
  *(intptr_t*)out = total;
  *keep = 1;
  return MPI_SUCCESS;
}

static int delete_attribute(MPI_Comm comm, int key, void* value, void* extra) {
  (void)key, (void)extra;
  int largest = (int)(intptr_t)value;
  MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_INT, MPI_MAX, WORLD);
  seen(largest);
  if (comm == MPI_COMM_SELF) report("finalize-callback");
  return MPI_SUCCESS;
}

static void attributes(void) {
  int key, flag, *bound;
  intptr_t value;
  MPI_Comm copy, split;
  MPI_Comm_create_keyval(copy_attribute, delete_attribute, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, (void*)(intptr_t)item(me, 1));
  MPI_Comm_set_attr(WORLD, key, (void*)(intptr_t)item(me, 0));
  MPI_Comm_dup(WORLD, &copy);
  MPI_Comm_get_attr(copy, key, &value, &flag);
  EXPECT(value, item(0, 0) + item(1, 0));
  MPI_Comm_split(WORLD, 0, 0, &split);
  MPI_Comm_get_attr(split, key, &value, &flag);
  CHECK(!flag);
  MPI_Comm_free(&copy), MPI_Comm_free(&split);
  MPI_Comm_delete_attr(WORLD, key);
  MPI_Comm_free_keyval(&key);

  MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag);
  CHECK(flag && seen(*bound) >= 32767);
  MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &bound, &flag);
  seen(flag ? *bound : 0);
  char text[MPI_MAX_INFO_VAL + 1] = "";
  MPI_Info_get(MPI_INFO_ENV, "maxprocs", MPI_MAX_INFO_VAL, text, &flag);
  seen_text(text);
  report("attributes");
}

static int class_of(int code) {
  MPI_Error_class(code, &code);
  return code;
}

static int errors_handled, last_error_class;

static void handle_error(MPI_Comm* comm, int* code, ...) {
  int size;
  MPI_Comm_size(*comm, &size);
  last_error_class = class_of(*code);
  errors_handled += size == 2;
}

static void errors(void) {
  int out[4], in[2], length;
  char text[MPI_MAX_ERROR_STRING];
  MPI_Comm comm, child;
  MPI_Errhandler handler;
  MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const int code = MPI_Send(out, 1, MPI_INT, 2 + salt % 1000, 0, comm);
  EXPECT(class_of(code), MPI_ERR_RANK);
  MPI_Error_string(code, text, &length);
  seen_text(text);
  EXPECT(class_of(MPI_Bcast(out, 1, MPI_DATATYPE_NULL, 0, comm)), MPI_ERR_TYPE);

  MPI_Request both[2];
  MPI_Status statuses[2];
  MPI_Irecv(in, 1, MPI_INT, peer, 0, comm, &both[0]);
  MPI_Isend(mine(out, 4), 4, MPI_INT, peer, 0, comm, &both[1]);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Wait(&both[1], MPI_STATUS_IGNORE);
  // With threads, Open MPI 4.1's MPI_Waitall hangs on a request that has already failed.
  int done = 0, failure = MPI_SUCCESS;
  while (!done && failure == MPI_SUCCESS) failure = MPI_Testall(2, both, &done, statuses);
  EXPECT(class_of(failure), MPI_ERR_IN_STATUS);
  EXPECT(class_of(statuses[0].MPI_ERROR), MPI_ERR_TRUNCATE);
  seen(both[0] == MPI_REQUEST_NULL);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);

  MPI_Comm_create_errhandler(handle_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Comm_split(comm, 0, 0, &child);
  seen(MPI_Recv(in, -1, MPI_INT, peer, 0, child, MPI_STATUS_IGNORE));
  if (me == 0) MPI_Send(mine(out, 4), 4, MPI_INT, 1, 0, comm);
  if (me == 1) seen(MPI_Recv(in, 2, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
  EXPECT(last_error_class, me ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT);
  EXPECT(errors_handled, 1 + me);
  seen(salt);
  MPI_Errhandler_free(&handler);
  MPI_Comm_free(&child), MPI_Comm_free(&comm);
  report("errors");
}

static void* exchange_on_tag(void* tag) {
  for (int round = 0; round < 20; round++) {
    int out = item(me, round), in, flag = 0;
    MPI_Request both[2];
    MPI_Irecv(&in, 1, MPI_INT, peer, (int)(intptr_t)tag, WORLD, &both[0]);
    MPI_Isend(&out, 1, MPI_INT, peer, (int)(intptr_t)tag, WORLD, &both[1]);
    MPI_Test(&both[0], &flag, MPI_STATUS_IGNORE);
    seen(flag);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    EXPECT(in, item(peer, round));
  }
  return (void*)digest;
}

static void threads(void) {
  pthread_t workers[2];
  for (intptr_t i = 0; i < 2; i++) pthread_create(&workers[i], NULL, exchange_on_tag, (void*)i);
  for (int i = 0; i < 2; i++) {
    void* result;
    pthread_join(workers[i], &result);
    seen((long)result);
  }
  report("threads");
}
