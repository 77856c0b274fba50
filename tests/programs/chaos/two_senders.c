// 2 ranks. Two threads of rank 0 send with one tag, and the second is first only if the other is held up in its call.
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_int has_begun;
static char data[2];

static void* send_second(void* unused) {
  while (!has_begun) usleep(100);
  usleep(2000);
  MPI_Send(data, 2, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  return unused;
}

int main(void) {
  int rank, provided, length;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    pthread_t second;
    pthread_create(&second, NULL, send_second, NULL);
    has_begun = 1;
    MPI_Send(data, 1, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    pthread_join(second, NULL);
  }
  for (int left = 2; rank == 1 && left > 0; --left) {
    MPI_Status status;
    MPI_Recv(data, 2, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_CHAR, &length);
    printf("%d ", length);
  }
  printf("in process %d\n", getpid());
  return MPI_Finalize();
}
