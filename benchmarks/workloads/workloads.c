// The benchmark's MPI workloads. Rank 0 prints the seconds that the measured part took.
//
//   stencil STEPS    512 x 512 points in all; two halo exchanges and an Allreduce per step
//   farm TASKS       tasks of 10 to 90 thousand dependent operations, 50 µs on average. Rank 0 hands them out as
//                    results come in from any source, and works on them itself between its probes
//   pingpong COUNT   8-byte round trips between ranks 0 and 1
//   echo COUNT       one rank sends 8 bytes to itself and receives them, and so never waits
//   stream COUNT     1 MiB messages from rank 0 to rank 1
//   wait SECONDS     rank 0 waits in MPI_Recv for a sleeping rank 1
//   poll SECONDS     the same, in a loop of MPI_Test and MPI_Wtime
//   ring STEPS       each rank passes 8 bytes to the next
//   table STEPS      look-ups in a shared table of 1 GiB, which rank 0 has filled before; an exchange and two
//                    collectives per step
//
// With "-" for the number, it reads one number after another from standard input, and times a block for each.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kSide = 512, kMiB = 1 << 20, kTableLength = 1 << 27, kLookUps = 6 << 20 };
enum { kTaskTag, kStopTag, kResultLength = 64, kTasksInFlight = 2 };

static int rank, size;

static void exchange(const void* out, int to, void* in, int from, int count) {
  MPI_Sendrecv(out, count, MPI_DOUBLE, to, 0, in, count, MPI_DOUBLE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void stencil(int steps) {
  const int rows = kSide / size;
  const int up = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int down = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
  static double(*now)[kSide], (*next)[kSide];
  if (now == NULL) {
    now = calloc(rows + 2, sizeof *now);
    next = calloc(rows + 2, sizeof *next);
    for (int i = 1; i <= rows; ++i) {
      for (int j = 1; j < kSide - 1; ++j) now[i][j] = 1 + (i * 31 + j * 17) % 97;
    }
  }
  for (int step = 0; step < steps; ++step) {
    exchange(now[1], up, now[rows + 1], down, kSide);
    exchange(now[rows], down, now[0], up, kSide);
    double change = 0, total;
    for (int i = 1; i <= rows; ++i) {
      for (int j = 1; j < kSide - 1; ++j) {
        next[i][j] = 0.25 * (now[i - 1][j] + now[i + 1][j] + now[i][j - 1] + now[i][j + 1]);
        change += (next[i][j] - now[i][j]) * (next[i][j] - now[i][j]);
      }
    }
    MPI_Allreduce(&change, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    double(*swap)[kSide] = now;
    now = next;
    next = swap;
  }
}

static void solve(unsigned task, double* result) {
  unsigned long state = task;
  const unsigned length = 5000 + task * 2654435761U % 40000;
  for (unsigned i = 0; i < length; ++i) state = state * 6364136223846793005UL + 1;
  for (int i = 0; i < kResultLength; ++i) result[i] += state >> i;
}

static void work_on_farm(double* result) {
  for (;;) {
    int task;
    MPI_Status status;
    MPI_Recv(&task, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (status.MPI_TAG == kStopTag) return;
    solve(task, result);
    MPI_Send(result, kResultLength, MPI_DOUBLE, 0, kTaskTag, MPI_COMM_WORLD);
  }
}

static void run_farm(int tasks, double* result) {
  int next = 0, out = 0;
  for (; out < kTasksInFlight * (size - 1) && next < tasks; ++out, ++next) {
    MPI_Send(&next, 1, MPI_INT, 1 + out % (size - 1), kTaskTag, MPI_COMM_WORLD);
  }
  while (out > 0 || next < tasks) {
    int has_result = 1;
    MPI_Status status;
    if (next < tasks) MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &has_result, &status);
    if (!has_result) {
      solve(next++, result);
      continue;
    }
    MPI_Recv(result, kResultLength, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (next < tasks) {
      MPI_Send(&next, 1, MPI_INT, status.MPI_SOURCE, kTaskTag, MPI_COMM_WORLD);
      ++next;
    } else {
      --out;
    }
  }
  for (int worker = 1; worker < size; ++worker) MPI_Send(&next, 1, MPI_INT, worker, kStopTag, MPI_COMM_WORLD);
}

// Ranks have read every page once by the time it returns.
static const double* shared_table(void) {
  double* table;
  MPI_Win window;
  MPI_Aint bytes = rank == 0 ? kTableLength * sizeof *table : 0;
  int unit;
  MPI_Win_allocate_shared(bytes, sizeof *table, MPI_INFO_NULL, MPI_COMM_WORLD, &table, &window);
  MPI_Win_shared_query(window, 0, &bytes, &unit, &table);
  for (int i = 0; rank == 0 && i < kTableLength; ++i) table[i] = 1.0 / (i + 1);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < kTableLength; i += 512) (void)*(volatile double*)&table[i];
  return table;
}

static void look_up(const double* table, int steps, double* buffer) {
  unsigned place = rank;
  for (int step = 0; step < steps; ++step) {
    double sum = 0;
    for (int i = 0; i < kLookUps; ++i) sum += table[(place = place * 1664525 + 1013904223) >> 5];
    exchange(buffer, (rank + 1) % size, buffer + kSide, (rank + size - 1) % size, kSide);
    MPI_Allreduce(&sum, buffer, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

static void transfer(void* bytes, int count, int from) {
  if (rank == from) {
    MPI_Send(bytes, count, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(bytes, count, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

// The standard lets a plain send to oneself block.
static void echo(int count, double* value) {
  static char room[1024];
  MPI_Buffer_attach(room, sizeof room);
  for (int i = 0; i < count; ++i) {
    *value += 0.1;
    MPI_Bsend(value, 8, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
    MPI_Recv(value, 8, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void poll_for(double* value) {
  MPI_Request request;
  MPI_Irecv(value, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
  for (int done = 0; !done; MPI_Wtime()) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void time_block(const char* name, int count, const double* table, double* buffer) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  if (strcmp(name, "stencil") == 0) {
    stencil(count);
  } else if (strcmp(name, "farm") == 0) {
    rank == 0 ? run_farm(count, buffer) : work_on_farm(buffer);
  } else if (table != NULL) {
    look_up(table, count, buffer);
  } else if (strcmp(name, "pingpong") == 0) {
    for (int i = 0; i < 2 * count; ++i, *buffer += 0.1) transfer(buffer, 8, i % 2);  // Each has another digest.
  } else if (strcmp(name, "echo") == 0) {
    echo(count, buffer);
  } else if (strcmp(name, "stream") == 0) {
    for (int i = 0; i < count; ++i) transfer(buffer, kMiB, 0);
  } else if (strcmp(name, "wait") == 0 || strcmp(name, "poll") == 0) {
    if (rank == 1) sleep(count);
    rank == 0 && strcmp(name, "poll") == 0 ? poll_for(buffer) : transfer(buffer, 8, 1);
  } else {
    for (int i = 0; i < count; ++i) exchange(buffer, (rank + 1) % size, buffer + 1, (rank + size - 1) % size, 1);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("Loop time of %.6f\n", MPI_Wtime() - start);
  fflush(stdout);
}

// 0 at the end of the input.
static int read_count(void) {
  int count = 0;
  if (rank == 0 && scanf("%d", &count) != 1) count = 0;
  MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return count;
}

int main(int argc, char** argv) {
  static double buffer[kMiB / sizeof(double)];
  const char* name = argv[1];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  // Numbers as a simulation has them, which hardly compress.
  for (size_t i = 0; strcmp(name, "stream") == 0 && i < sizeof buffer / sizeof *buffer; ++i) buffer[i] = drand48();
  const double* table = strcmp(name, "table") == 0 ? shared_table() : NULL;

  if (strcmp(argv[2], "-") != 0) {
    time_block(name, atoi(argv[2]), table, buffer);
  } else {
    for (int count; (count = read_count()) > 0;) time_block(name, count, table, buffer);
  }
  MPI_Finalize();
  return 0;
}
