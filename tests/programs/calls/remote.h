// One-sided calls and MPI-IO.
#pragma once

#include "check.h"

static void active_target(void) {
  enum { kSize = 30000 };
  int *memory, *base, out[2], in[2], flag;
  MPI_Win win;
  MPI_Alloc_mem(kSize * sizeof(int), MPI_INFO_NULL, &memory);
  MPI_Win_create(blank(memory, kSize), kSize * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
  MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &flag);
  CHECK(flag && base == memory);
  // In the second round the peer restores what the rank has overwritten, so the window ends up unchanged.
  for (int round = 0; round < 2; round++) {
    memory[20000] = UNTOUCHED;
    memory[0] = item(me, 5);
    MPI_Win_fence(0, win);
    MPI_Put(mine(out, 2), 1, MPI_INT, peer, 20000, 1, MPI_INT, win);
    MPI_Get(blank(in, 1), 1, MPI_INT, peer, 0, 1, MPI_INT, win);
    MPI_Win_fence(round ? MPI_MODE_NOSUCCEED : 0, win);
    EXPECT(memory[20000], item(peer, 0));
    EXPECT(in[0], item(peer, 5));
  }

  MPI_Group world, other;
  MPI_Comm_group(WORLD, &world);
  MPI_Group_incl(world, 1, &peer, &other);
  MPI_Win_post(other, 0, win);
  MPI_Win_start(other, 0, win);
  MPI_Accumulate(out, 2, MPI_INT, peer, kSize - 2, 2, MPI_INT, MPI_SUM, win);
  MPI_Win_complete(win);
  for (flag = 0; !flag; seen(flag)) MPI_Win_test(win, &flag);
  EXPECT(memory[kSize - 1], UNTOUCHED + item(peer, 1));
  MPI_Group_free(&world), MPI_Group_free(&other);
  MPI_Win_free(&win);
  MPI_Free_mem(memory);
  report("active-target");
}

static void passive_target(void) {
  int *memory, out[2], old, in;
  MPI_Win win;
  MPI_Request request;
  MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &win);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, win);
  mine(memory, 4);
  MPI_Win_unlock(me, win);
  MPI_Barrier(WORLD);

  MPI_Win_lock_all(0, win);
  MPI_Fetch_and_op(mine(out, 2), &old, MPI_INT, peer, 0, MPI_REPLACE, win);
  MPI_Win_flush(peer, win);
  EXPECT(old, item(peer, 0));
  MPI_Rget(&in, 1, MPI_INT, peer, 3, 1, MPI_INT, win, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(in, item(peer, 3));
  in = item(peer, 1);
  MPI_Compare_and_swap(out, &in, &old, MPI_INT, peer, 1, win);
  MPI_Win_unlock_all(win);
  EXPECT(old, item(peer, 1));
  // Only a message says that the data is there.
  MPI_Sendrecv(NULL, 0, MPI_INT, peer, 0, NULL, 0, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
  EXPECT(memory[0], item(peer, 0));
  EXPECT(memory[1], item(peer, 0));
  MPI_Win_free(&win);
  report("passive-target");
}

static void dynamic_window(void) {
  static _Alignas(64) int memory[16];
  int out;
  MPI_Win win;
  MPI_Aint address;
  MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
  MPI_Win_attach(win, blank(memory, 16), sizeof memory);
  MPI_Get_address(memory, &address);
  MPI_Sendrecv_replace(&address, 1, MPI_AINT, peer, 0, peer, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Win_fence(0, win);
  MPI_Put(mine(&out, 1), 1, MPI_INT, peer, address, 1, MPI_INT, win);
  MPI_Win_fence(0, win);
  EXPECT(memory[0], item(peer, 0));
  MPI_Win_detach(win, memory);
  MPI_Win_free(&win);
  report("dynamic-window");
}

static void files(void) {
  int out[4], in[16];
  MPI_File file;
  MPI_Status status;
  MPI_Request request;
  MPI_Offset size;
  CHECK(MPI_File_open(WORLD, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS);
  MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
  MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  MPI_File_write_at_all(file, 4 * me, mine(out, 4), 4, MPI_INT, &status);
  EXPECT(count_of(&status, MPI_INT), 4);
  MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
  MPI_File_get_size(file, &size);
  EXPECT(size, 8 * (long)sizeof(int));

  MPI_File_read(file, blank(in, 16), 16, MPI_INT, &status);
  EXPECT(count_of(&status, MPI_INT), 8);
  CHECK(in[4 * peer] == item(peer, 0) && in[8] == UNTOUCHED);
  MPI_File_iread_at(file, 4 * peer, blank(in, 16), 2, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(in[1], item(peer, 1));
  MPI_File_read_at_all_begin(file, 4 * peer, blank(in, 16), 4, MPI_INT);
  MPI_File_read_at_all_end(file, in, &status);
  EXPECT(in[3], item(peer, 3));

  MPI_Datatype element, whole;
  char representation[MPI_MAX_DATAREP_STRING];
  MPI_File_get_view(file, &size, &element, &whole, representation);
  CHECK(size == 0 && strcmp(representation, "native") == 0);
  MPI_Info hints;
  MPI_File_get_info(file, &hints);
  MPI_Info_get_nkeys(hints, &in[0]);
  seen(in[0]);
  MPI_Info_free(&hints);
  MPI_File_close(&file);
  CHECK(file == MPI_FILE_NULL);
  report("files");
}
