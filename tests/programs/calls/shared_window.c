// Ranks that share a table. The arguments are the table's length in ints, and the cases to run.

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

#ifndef ALLOCATIONS
#define ALLOCATIONS 3
#endif

static MPI_Comm node;
static MPI_Win win;
static int ranks, length;
static int* table;

// As Docker's does, and as good as a kernel before 6.7.
static void refuse_userfaultfd(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
}

static void make_table(void) {
  MPI_Aint size;
  int unit;
  MPI_Win_allocate_shared(me == 0 ? length * sizeof(int) : 0, sizeof(int), MPI_INFO_NULL, node, &table, &win);
  MPI_Win_shared_query(win, 0, &size, &unit, &table);
  CHECK(size == length * (MPI_Aint)sizeof(int) && unit == sizeof(int));
}

static void read_table(void) {
  for (int i = 0; i < length; i++) seen(table[i]);
}

// Each of these lets the other ranks know that `writer` has got here.

static void by_fence(int writer) { (void)writer, MPI_Win_fence(0, win); }
static void by_barrier(int writer) { (void)writer, MPI_Barrier(node); }
static void by_broadcast(int writer) { MPI_Bcast(&writer, 1, MPI_INT, writer, node); }
static void by_reduction(int writer) { MPI_Allreduce(MPI_IN_PLACE, &writer, 1, MPI_INT, MPI_SUM, node); }

static void by_sync(int writer) {
  MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
  MPI_Win_sync(win), by_barrier(writer), MPI_Win_sync(win);
  MPI_Win_unlock_all(win);
}

static void by_message(int writer) {
  if (me != writer) MPI_Recv(NULL, 0, MPI_INT, (me + ranks - 1) % ranks, 0, node, MPI_STATUS_IGNORE);
  if ((me + 1) % ranks != writer) MPI_Send(NULL, 0, MPI_INT, (me + 1) % ranks, 0, node);
}

static void by_polling(int writer) {
  MPI_Request request;
  MPI_Ibcast(&writer, 1, MPI_INT, writer, node, &request);
  for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

// A replay makes the rank's own additions again.
static void ways(void) {
  void (*const all[])(int) = {by_fence, by_sync, by_barrier, by_broadcast, by_reduction, by_message, by_polling};
  for (int round = 0; round < 14; round++) {
    const int writer = round % ranks;
    for (int i = round; me == writer && i < length; i += length / 5) table[i] += item(me, round);
    all[round % 7](writer);
    if (round % 7 == 0) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    read_table();
    MPI_Barrier(node);
  }
}

// Each rank sees another part of the sum in each run.
static void locked(void) {
  for (int round = 0; round < 20; round++) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    seen(table[length / 3] += me + 1);
    MPI_Win_sync(win);
    MPI_Win_unlock(0, win);
  }
}

// In each block, ranks write the next step's half while others still look at this step's.
static void neighbours(void) {
  for (int step = 0; step < 40; step++) {
    for (int at = 0; at + 2 * ranks <= length; at += length / 4) {
      const int* before = table + at + step % 2 * ranks;
      table[at + (step + 1) % 2 * ranks + me] += (seen(before[(me + 1) % ranks]) + item(me, step)) % 1000;
    }
    MPI_Barrier(node);
  }
}

// A peer puts back what the rank has overwritten, so that the table looks unchanged.
static void undone(void) {
  const int before = table[length / 2];
  MPI_Barrier(node);
  if (me == 0) {
    table[length / 2] = UNTOUCHED;
    MPI_Sendrecv(NULL, 0, MPI_INT, 1, 0, NULL, 0, MPI_INT, 1, 0, node, MPI_STATUS_IGNORE);
    EXPECT(table[length / 2], before);
  } else if (me == 1) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, node, MPI_STATUS_IGNORE);
    table[length / 2] = before;
    MPI_Send(NULL, 0, MPI_INT, 0, 0, node);
  }
}

static void expect_filled(int by) {
  MPI_Barrier(node);
  for (int i = 0; i < length; i++) EXPECT(table[i], item(by, i));
  MPI_Barrier(node);
}

// By the kernel, and by the library.
static void filled(void) {
  int* own = mine(malloc(length * sizeof(int)), length);
  if (me == 0) {
    FILE* file = fopen("table", "w+");
    CHECK(fwrite(own, sizeof(int), length, file) == (size_t)length && fclose(file) == 0);
    file = fopen("table", "r");
    CHECK(fread(table, sizeof(int), length, file) == (size_t)length && fclose(file) == 0);
  }
  expect_filled(0);
  for (int sender = 1; sender >= 0; sender--) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (me == sender) MPI_Send(own, length, MPI_INT, 1 - sender, 0, node);
    if (me == 0 && sender == 1) MPI_Recv(table, length, MPI_INT, sender, 0, node, MPI_STATUS_IGNORE);
    if (me == 1 && sender == 0) MPI_Irecv(table, length, MPI_INT, sender, 0, node, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled(sender);
  }
  free(own);
}

static void put(void) {
  int value = item(me, 0);
  MPI_Win_fence(0, win);
  MPI_Put(&value, 1, MPI_INT, 0, me, 1, MPI_INT, win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  MPI_Barrier(node);
  for (int rank = 0; rank < ranks; rank++) EXPECT(table[rank], item(rank, 0));
}

// Rank 0 has no segment, and the others have one each.
static void segments(void) {
  for (int apart = 0; apart < 2; apart++) {
    MPI_Info info;
    MPI_Win parts;
    MPI_Aint size;
    int *own, *found, unit;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", apart ? "true" : "false");
#if MPI_VERSION >= 4
    MPI_Aint wide_unit = -1;
    MPI_Win_allocate_shared_c(me * length * sizeof(int), sizeof(int), info, node, &own, &parts);
    MPI_Win_shared_query_c(parts, 1, &size, &wide_unit, &found);
    EXPECT(wide_unit, sizeof(int));
#else
    MPI_Win_allocate_shared(me * length * sizeof(int), sizeof(int), info, node, &own, &parts);
#endif
    mine(own, me * length);
    MPI_Barrier(node);
    for (int rank = 0; rank < ranks; rank++) {
      MPI_Win_shared_query(parts, rank, &size, &unit, &found);
      CHECK(seen(size) >= rank * length * (long)sizeof(int));  // Open MPI counts the padding in.
      if (rank > 0) EXPECT(found[rank * length - 1], item(rank, rank * length - 1));
      if (rank > 0 && me > 0) seen(found - own);
    }
    MPI_Win_shared_query(parts, MPI_PROC_NULL, &size, &unit, &found);
    EXPECT(found[0], item(1, 0));
    MPI_Win_free(&parts);
    MPI_Win_allocate_shared(0, 1, info, node, &own, &parts);
    MPI_Win_shared_query(parts, MPI_PROC_NULL, &size, &unit, &found);
    EXPECT(size, 0);
    MPI_Win_free(&parts);
    MPI_Info_free(&info);
  }
}

static void written_once(void) {
  MPI_Barrier(node);  // A rank that is still allocating would store what there is so far, in pieces of its own.
  if (me == 0) mine(table, length);
  for (int step = 0; step < 20; step++) {
    MPI_Barrier(node);
    EXPECT(table[step * (length / 20)], item(0, step * (length / 20)));
  }
  read_table();
}

static void written_in_pieces(void) {
  for (int at = 0; at < length; at += 1 << 18) {
    for (int i = at; me == 0 && i < at + (1 << 18) && i < length; i++) table[i] = item(0, i);
    MPI_Barrier(node);
  }
  read_table();
}

// Readers have a guard page, and may only read the rest.
static void protected(void) {
  char* first = (char*)(((uintptr_t)table + 4095) & -4096);
  const size_t size = ((char*)(table + length) - first) & -4096;
  if (me > 0) CHECK(mprotect(first, size, PROT_READ) == 0 && mprotect(first, 4096, PROT_NONE) == 0);
  for (int round = 0; round < 2; round++) {
    MPI_Barrier(node);
    for (int i = 0; me == 0 && i < length; i++) table[i] = item(round, i);
    MPI_Barrier(node);
    EXPECT(table[length / 2], item(round, length / 2));
  }
  CHECK(mprotect(first, size, PROT_READ | PROT_WRITE) == 0);
  read_table();
}

static void* count_up(void* unused) {
  for (int i = 0; i < 200; i++) ++*(volatile int*)table, usleep(500);
  return unused;
}

// A thread of rank 1 counts in the first block, while rank 0 fills nearly all others.
static void counted(void) {
  pthread_t counter;
  if (me == 1) CHECK(pthread_create(&counter, NULL, count_up, NULL) == 0);
  if (me == 0) mine(table + 4096, length - 4096);
  MPI_Barrier(node);
  if (me == 1) CHECK(pthread_join(counter, NULL) == 0);
  MPI_Barrier(node);
  EXPECT(table[0], 200);
}

// The receiver overwrites the data, often before the send has returned.
static void acknowledged(void) {
  for (int round = 0, got; round < 50; round++) {
    if (me == 1) table[0] = item(1, round);
    MPI_Barrier(node);
    if (me == 0) MPI_Ssend(table, 1, MPI_INT, 1, 0, node);
    if (me == 1) MPI_Recv(&got, 1, MPI_INT, 0, 0, node, MPI_STATUS_IGNORE), table[0] = -seen(got);
    MPI_Barrier(node);
  }
}

// Rank 1 has received a table's worth by then. The window is never freed.
static void abandoned(void) {
  MPI_Bcast(mine(calloc(length, sizeof(int)), length), length, MPI_INT, 0, node);
  make_table();
  ways();
  report("abandoned");
  MPI_Finalize();
  exit(0);
}

// No call lies between the write and the read.
static void spinning(void) {
  volatile int* flags = table;
  if (me == 0) flags[0] = 1;
  while (me < 2 && !flags[1 - me]) usleep(1000);
  if (me == 1) flags[1] = 1;
}

static void divided(void) {
  if (me == 0) table[0] = table[1] = salt;
  MPI_Win_fence(0, win);
  printf("%d\n", salt / table[me]);  // divides
}

static void addresses(void) {
  int *plain, *exposed;
  MPI_Win other;
  MPI_Win_allocate(length * sizeof(int), 1, MPI_INFO_NULL, node, &exposed, &other);
  for (int round = 0; round < ALLOCATIONS; round++) {
    MPI_Alloc_mem(length * sizeof(int), MPI_INFO_NULL, &plain);
    printf("%p %p %p %d %d\n", (void*)table, (void*)exposed, (void*)plain, exposed[round], plain[length / 2]);
    MPI_Free_mem(mine(plain, length));
  }
  MPI_Win_free(&other);
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {{"ways", ways},
               {"neighbours", neighbours},
               {"undone", undone},
               {"filled", filled},
               {"put", put},
               {"segments", segments},
               {"once", written_once},
               {"spinning", spinning},
               {"divided", divided},
               {"addresses", addresses},
               {"locked", locked},
               {"pieces", written_in_pieces},
               {"protected", protected},
               {"counted", counted},
               {"acknowledged", acknowledged},
               {"abandoned", abandoned}};
  MPI_Init(&argc, &argv);
  setvbuf(stdout, NULL, _IOLBF, 0);
  begin_checks();
  printf("salt %d\n", salt);
  MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &me);
  MPI_Comm_size(node, &ranks);
  if (getenv("UNTRACKED_RANK") && me == atoi(getenv("UNTRACKED_RANK"))) refuse_userfaultfd();
  length = atoi(argv[1]);
  make_table();
  for (int i = 2; i < argc; i++) {
    for (size_t each = 0; each < sizeof cases / sizeof *cases; each++) {
      if (strcmp(argv[i], cases[each].name) == 0) cases[each].run();
    }
    report(argv[i]);
    MPI_Barrier(WORLD);
  }
  MPI_Win_free(&win);
  MPI_Finalize();
  return 0;
}
