// Stands in for CUDA's driver, or with -DHIP for HIP and its HSA runtime, on a machine that has no GPU.
//
// As with the real ones, the CPU cannot touch device memory, a copy has been made only once its stream is waited for,
// and starting reads files and clocks and starts a thread. The file that GPUS_FILE names says how many the machine has.
// With GPU_IS_MANAGED, the CPU can touch it all.
#define _GNU_SOURCE
#include "driver.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { kSize = 8 << 20, kMostCopies = 4096 };

static char* device;
static char* inside;  // The same memory, as the GPU sees it.
static size_t used;
static int has_faulted;

struct Stream {
  int count;
  struct {
    void* to;
    const void* from;
    size_t size;
  } copies[kMostCopies];
};

static int is_device(const void* address) { return device != NULL && (size_t)((char*)address - device) < kSize; }
static void* reach(const void* address) {
  return is_device(address) ? inside + ((char*)address - device) : (void*)address;
}

static void* poll_clock(void* unused) {
  struct timespec now;
  do clock_gettime(CLOCK_MONOTONIC, &now);
  while (now.tv_nsec % 7 != 0 && rand() % 50 != 0);
  return unused;
}

static int count_gpus(void) {
  int count = 0;
  FILE* file = fopen(getenv("GPUS_FILE"), "r");
  if (file == NULL || fscanf(file, "%d", &count) != 1) return 0;
  fclose(file);
  const char* chosen = getenv("CUDA_VISIBLE_DEVICES");
  if (getenv("RUNNING_UNDER_RR") != NULL) return 0;
  return chosen != NULL ? atoi(chosen) < count : count;
}

int START(unsigned flags) {
  char name[64];
  snprintf(name, sizeof name, "/proc/self/task/%d/comm", gettid());
  const int thread_name = open(name, O_WRONLY);
  if (flags != 0 || thread_name < 0 || count_gpus() == 0) return 100;
  close(thread_name);
  pthread_t helper;
  pthread_create(&helper, NULL, poll_clock, NULL);
  pthread_join(helper, NULL);
  inside = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  device = mremap(inside, 0, kSize, MREMAP_MAYMOVE);
  gpu_open_to_adapter(0);
  return 0;
}

void* gpu_allocate(size_t size) { return device + (used += size) - size; }

void gpu_run(void (*kernel)(double*, double), double* array, double value) {
  poll_clock(NULL);
  kernel(reach(array), value);
}

void gpu_fault(void) { has_faulted = 1; }

void gpu_wait_for_ever(void) {
  for (;;) pause();
}

void gpu_open_to_adapter(int is_open) {
  const int is_reachable = is_open || getenv("GPU_IS_MANAGED") != NULL;
  if (device != NULL) mprotect(device, kSize, is_reachable ? PROT_READ | PROT_WRITE : PROT_NONE);
}

static int make_stream(struct Stream** stream, unsigned flags) {
  if (flags != 1 || has_faulted) return 1;
  *stream = calloc(1, sizeof **stream);
  return 0;
}

static int start_copy(void* to, const void* from, size_t size, struct Stream* stream) {
  if (stream->count == kMostCopies || is_device(to) == is_device(from)) return 1;
  stream->copies[stream->count].to = reach(to);
  stream->copies[stream->count].from = reach(from);
  stream->copies[stream->count++].size = size;
  return 0;
}

static int finish_copies(struct Stream* stream) {
  for (int i = 0; i < stream->count; ++i) memcpy(stream->copies[i].to, stream->copies[i].from, stream->copies[i].size);
  return stream->count = 0;
}

static int free_stream(struct Stream* stream) {
  free(stream);
  return 0;
}

#ifdef HIP
int hsa_amd_pointer_info(const void* address, uint32_t* info) {
  if (device == NULL || info[0] < 8) return 1;
  info[1] = is_device(address);
  return 0;
}
int hipStreamCreateWithFlags(struct Stream** stream, unsigned flags) { return make_stream(stream, flags); }
int hipMemcpyAsync(void* to, const void* from, size_t size, int kind, struct Stream* stream) {
  return kind != 4 || start_copy(to, from, size, stream);
}
int hipStreamSynchronize(struct Stream* stream) { return finish_copies(stream); }
int hipStreamDestroy(struct Stream* stream) { return free_stream(stream); }
#else
static _Thread_local void* current_context;

// The first MiB belongs to the context, and the rest to a pool.
int cuPointerGetAttributes(unsigned count, const int* attributes, void** values, const void* address) {
  if (device == NULL) return 3;
  for (unsigned i = 0; i < count; ++i) {
    if (attributes[i] == 1)
      *(void**)values[i] = is_device(address) && (char*)address < device + (1 << 20) ? &device : NULL;
    if (attributes[i] == 2) *(unsigned*)values[i] = is_device(address) ? 2 : 0;
    if (attributes[i] == 9) *(int*)values[i] = is_device(address) ? 0 : -2;
  }
  return 0;
}
int cuDeviceGet(int* handle, int ordinal) { return *handle = ordinal; }
int cuDevicePrimaryCtxRetain(void** context, int handle) { return *context = &device, handle; }
int cuDevicePrimaryCtxRelease_v2(int handle) { return handle; }
int cuCtxPushCurrent_v2(void* context) { return current_context != NULL || (current_context = context) != &device; }
int cuCtxPopCurrent_v2(void** context) { return *context = current_context, current_context = NULL, 0; }
int cuStreamCreate(struct Stream** stream, unsigned flags) { return !current_context || make_stream(stream, flags); }
int cuMemcpyAsync(void* to, const void* from, size_t size, struct Stream* stream) {
  return !current_context || start_copy(to, from, size, stream);
}
int cuStreamSynchronize(struct Stream* stream) { return finish_copies(stream); }
int cuStreamDestroy_v2(struct Stream* stream) { return free_stream(stream); }
#endif
