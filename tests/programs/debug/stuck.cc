// A second thread hangs, while the first has made a later call and waits for it.
#include <mpi.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

extern "C" long weigh(long number);

std::vector<long> weights;
std::atomic<bool> is_receiving;

static void listen_for_ever() {
  int message = 0;
  MPI_Request request;
  MPI_Irecv(&message, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  is_receiving = true;
  pause();
}

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  weights = {weigh(1), weigh(getpid())};
  std::thread listener(listen_for_ever);
  while (!is_receiving) usleep(1000);
  MPI_Barrier(MPI_COMM_WORLD);
  std::fprintf(stderr, "stuck as pid %d\n", getpid());
  listener.join();
}
