// Correct calls at the edges of what a library does. The argument names the case.

#include <complex.h>
#include <stddef.h>

#include "../unseen.h"
#include "check.h"

static void leak(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm made, last = MPI_COMM_NULL;
  int count = 0;
  for (; count < 3000; count++, last = made) {
    if ((count % 2 ? MPI_Comm_dup(MPI_COMM_SELF, &made) : MPI_Comm_split(MPI_COMM_SELF, 0, 0, &made)) != 0) break;
  }
  printf("communicators %d\n", count);
  MPI_Comm_free(&last);
  MPI_Win window;
  CHECK(MPI_Win_create(&count, sizeof count, 1, MPI_INFO_NULL, WORLD, &window) == MPI_SUCCESS);
  MPI_Win_free(&window);

  // More than MPICH has requests for: these all get one handle.
  MPI_Request request;
  for (count = 0; count < 270000; count++) MPI_Isend(&salt, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(request == MPI_REQUEST_NULL);
}

static void empty_groups(void) {
  MPI_Group all, none;
  MPI_Comm_group(WORLD, &all);
  for (int round = 0; round < 5; round++) {
    MPI_Group_difference(all, all, &none);
    CHECK(none == MPI_GROUP_EMPTY);
    MPI_Group_free(&none);
  }
  MPI_Group_free(&all);
}

// A later message on the same channel says that the earlier ones have come.
static void freed_receives(void) {
  static int arrived[8], never;
  int data[4];
  MPI_Request request;
  MPI_Datatype alternate;
  MPI_Type_vector(4, 1, 2, MPI_INT, &alternate);
  MPI_Type_commit(&alternate);
  MPI_Irecv(blank(arrived, 8), 1, alternate, MPI_ANY_SOURCE, 1, WORLD, &request);
  MPI_Request_free(&request);
  CHECK(request == MPI_REQUEST_NULL);
  MPI_Type_free(&alternate);
  MPI_Irecv(&never, 1, MPI_INT, peer, 2, WORLD, &request);
  MPI_Request_free(&request);
  MPI_Barrier(WORLD);
  MPI_Send(mine(data, 4), 4, MPI_INT, peer, 1, WORLD);
  MPI_Sendrecv(NULL, 0, MPI_INT, peer, 3, NULL, 0, MPI_INT, peer, 3, WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < 8; i++) EXPECT(arrived[i], i % 2 ? UNTOUCHED : item(peer, i / 2));
  report("freed");
}

struct particle {
  int id;
  long double place[2];
  long double complex charge;
};

// Fills memory with what differs in every replay.
static void* soiled(void* memory, size_t size) { return memset(memory, (int)(unseen_time() % 251 + 1), size); }

// Each store writes the ten bytes of a value and no more.
static void padding(int change) {
  long double numbers[3], sums[3];
  soiled(numbers, sizeof numbers);
  for (int i = 0; i < 3; i++) numbers[i] = salt + i;
  MPI_Allreduce(numbers, sums, 3, MPI_LONG_DOUBLE, MPI_SUM, WORLD);

  struct particle sent[4], received[4];
  MPI_Datatype pair, one, two;
  MPI_Type_contiguous(2, MPI_LONG_DOUBLE, &pair);
  MPI_Type_create_struct(3, (int[]){1, 1, 1},
                         (MPI_Aint[]){offsetof(struct particle, charge), 0, offsetof(struct particle, place)},
                         (MPI_Datatype[]){MPI_C_LONG_DOUBLE_COMPLEX, MPI_INT, pair}, &one);
#if MPI_VERSION >= 4
  MPI_Type_contiguous_c(2, one, &two);
#else
  MPI_Type_contiguous(2, one, &two);
#endif
  MPI_Type_commit(&two);
  soiled(sent, sizeof sent);
  for (int i = 0; i < 4; i++) {
    sent[i].id = i;
    sent[i].place[0] = salt;
    sent[i].place[1] = i == 3 && change ? -salt : salt;
    __real__ sent[i].charge = i;
    __imag__ sent[i].charge = -i;
  }
  MPI_Sendrecv(sent, 2, two, peer, 0, received, 2, two, peer, 0, WORLD, MPI_STATUS_IGNORE);
  printf("sum %.0Lf\n", sums[2]);
}

#ifndef CHANGE
#define CHANGE 0
#endif

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  begin_checks();
  if (strcmp(argv[1], "leak") == 0) leak();
  if (strcmp(argv[1], "empty-groups") == 0) empty_groups();
  if (strcmp(argv[1], "freed-receives") == 0) freed_receives();
  if (strcmp(argv[1], "padding") == 0) padding(CHANGE);
  printf("salt %d\n", salt);
  MPI_Finalize();
  return 0;
}
