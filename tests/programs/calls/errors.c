// Calls that fail. The argument names the case; those that return print what the calls left in their outputs.

#include "check.h"

static int refuse_copy(MPI_Comm comm, int key, void* extra, void* in, void* out, int* flag) {
  (void)comm, (void)key, (void)extra, (void)in, (void)out;
  *flag = 0;
  return MPI_ERR_OTHER;
}

static void report_and_exit(MPI_Comm* comm, int* code, ...) {
  (void)comm, (void)code;
  printf("handler %d\n", salt);
  exit(7);
}

static void outputs(void) {
  MPI_Comm copy = MPI_COMM_SELF;
  int key;
  MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
  MPI_Comm_set_attr(WORLD, key, NULL);
  int error = MPI_Comm_dup(WORLD, &copy);
  printf("dup %d %d\n", error != MPI_SUCCESS, copy == MPI_COMM_NULL);
  MPI_Comm_delete_attr(WORLD, key);

  MPI_File file;
  memset(&file, 1, sizeof file);
  error = MPI_File_open(WORLD, "no/such/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  printf("open %d %d\n", error != MPI_SUCCESS, file == MPI_FILE_NULL);

  printf("null %d\n", MPI_Comm_rank(WORLD, NULL) != MPI_SUCCESS);

  // MPICH takes the root's two numbers, and then finds that they are too few.
  int data[6];
  MPI_Request request;
  MPI_Status status = {0};
  MPI_Ibcast(me == 0 ? mine(data, 6) : blank(data, 6), me == 0 ? 2 : 6, MPI_INT, 0, WORLD, &request);
  error = MPI_Wait(&request, &status);
  printf("request %d %d %d %d\n", error != MPI_SUCCESS, request == MPI_REQUEST_NULL, data[1], data[2]);
  error = MPI_Bcast(me == 0 ? mine(data, 6) : blank(data, 6), me == 0 ? 2 : 6, MPI_INT, 0, WORLD);
  printf("broadcast %d %d %d\n", error != MPI_SUCCESS, data[1], data[2]);

  // The library must find the error, in the program's own call and on its communicator.
  MPI_Comm_dup(WORLD, &copy);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
  printf("type %d\n", MPI_Send(data, 1, (MPI_Datatype)0, peer, 0, copy) != MPI_SUCCESS);
}

static void truncate_in_poll(int idle_requests) {
  int data[8] = {0}, done = 0, index, spare;
  if (me == 1) MPI_Send(data, 8, MPI_INT, 0, 0, WORLD);
  if (me == 1) return;
  MPI_Request requests[1000];
  MPI_Irecv(data, 2, MPI_INT, 1, 0, WORLD, requests);
  for (int i = 1; i <= idle_requests; i++) MPI_Irecv(&spare, 1, MPI_INT, 1, 1, WORLD, &requests[i]);
  while (!done) MPI_Testany(1 + idle_requests, requests, &index, &done, MPI_STATUS_IGNORE);  // @poll
}

static void make_types(void) {
  for (int rows = 3; me == 0; rows--) {
    MPI_Datatype column;
    MPI_Type_vector(rows, 1, 8, MPI_INT, &column);  // @unjournalled
    MPI_Type_free(&column);
    printf("rows %d\n", rows);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  setvbuf(stdout, NULL, _IOLBF, 0);
  begin_checks();
  printf("salt %d\n", salt);
  if (strcmp(argv[1], "outputs") == 0) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    outputs();
  }
  if (strcmp(argv[1], "poll") == 0) truncate_in_poll(0);
  if (strcmp(argv[1], "long-poll") == 0) truncate_in_poll(999);
  int coordinates[2];
  if (strcmp(argv[1], "local") == 0 && me == 0) MPI_Cart_coords(WORLD, 0, 2, coordinates);  // @local
  if (strcmp(argv[1], "handled") == 0) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(report_and_exit, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    make_types();
  }
  if (strcmp(argv[1], "unjournalled") == 0) make_types();
  if (strcmp(argv[1], "fault") == 0 && me == 0) {
    int position = 0;
    MPI_Pack((void*)8, 1, MPI_INT, coordinates, sizeof coordinates, &position, WORLD);  // @fault
  }
  MPI_Barrier(WORLD);
  MPI_Finalize();
  return 0;
}
