// addresses look: prints where its memory lies, and what it finds in memory that it has not written.
// addresses BUG: has a memory bug, whose outcome hangs on such things and on the pid.
#include <dlfcn.h>
#include <malloc.h>
#include <mpi.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>
#include <thread>
#include <unordered_set>
#include <vector>

namespace {

int rank;
int size;
bool is_first_pass = true;

uint64_t checksum(const volatile void* memory, size_t bytes) {
  uint64_t sum = 0;
  for (size_t i = 0; i < bytes / 8; ++i) sum = sum * 31 + static_cast<const volatile uint64_t*>(memory)[i];
  return sum;
}

// The compiler does not know that the pointer is the same.
template <typename T>
T* hidden(T* pointer) {
  __asm__("" : "+r"(pointer));
  return pointer;
}

[[gnu::noinline]] uint64_t stale_stack() {
  std::array<uint64_t, 2048> unset;
  __asm__("" : "=m"(unset));
  if (!is_first_pass) return checksum(unset.data(), sizeof unset);
  // Binding a function saves the CPU's extended state, which CPUs do in ways of their own. So only pointers count that
  // lie between the program's heap and its mappings, as those of the MPI library do.
  for (uint64_t& word : unset) word = word >> 40 >= 0x60 && word >> 40 < 0x74 ? word : 0;
  return checksum(unset.data(), sizeof unset);
}

[[gnu::noinline]] void end_first_pass() {
  std::array<char, 1 << 16> stack;
  explicit_bzero(stack.data(), stack.size());
  is_first_pass = false;
}

// The library allocates for each of these, and for more of them in a job than alone.
void communicate(int bytes) {
  static MPI_Comm comm;  // A handle is another in a replay, so it stays off the stack.
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  std::vector<char> out(bytes, 7);
  std::vector<char> in(bytes);
  MPI_Sendrecv(out.data(), bytes, MPI_CHAR, (rank + 1) % size, 0, in.data(), bytes, MPI_CHAR, MPI_ANY_SOURCE, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Allreduce(out.data(), in.data(), bytes, MPI_SIGNED_CHAR, MPI_MAX, MPI_COMM_WORLD);
  MPI_Comm_free(&comm);
}

void show(const char* what, const void* address) {
  const uint64_t stack = stale_stack();
  printf("%s at %p, stack %lx\n", what, address, stack);
}

void look_at_blocks() {
  // The sizes, and so the addresses, differ from run to run.
  const size_t some = static_cast<size_t>(getpid() % 64) * 16;
  for (const size_t bytes : {size_t{24}, 1000 + some, 200000 + some * 256, size_t{40} << 20}) {
    void* block = hidden(malloc(bytes));
    printf("unset %lx\n", checksum(block, std::min<size_t>(bytes, 4096)));
    show("a block", block);
    memset(block, 1, std::min<size_t>(bytes, 4096));
    communicate(300000);
    block = realloc(block, 3 * bytes);
    show("the grown block", block);
    const void* const freed = hidden(block);
    free(block);
    communicate(100);
    if (bytes < 4096) printf("freed %lx\n", checksum(freed, bytes));
  }
  show("an aligned block", aligned_alloc(2 << 20, 64 << 20));
  show("zeros", calloc(50 << 20, 1));
  void* const mapping = mmap(nullptr, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  show("a mapping", mapping);
  show("the grown mapping", mremap(mapping, 1 << 20, 8 << 20, MREMAP_MAYMOVE));
}

void look_after_inputs() {
  show("no stream", fopen("/no/such/file", "r"));
  FILE* const stream = fopen("/proc/self/stat", "r");
  char* line = nullptr;
  size_t room = 0;
  show("a line", getline(&line, &room, stream) > 0 ? line : nullptr);
  fclose(stream);
  show("the directory", getcwd(nullptr, 0));
  const time_t now = time(nullptr);
  localtime(&now);
  setenv("ADDED", "1", 1);
  MPI_Wtime();
  show("a copy", strdup("text"));
}

void look(char** arguments) {
  show("the stack", &arguments);
  show("an argument", arguments[1]);
  show("code", reinterpret_cast<void*>(&look));
  show("libc", reinterpret_cast<void*>(&puts));
  look_at_blocks();
  look_after_inputs();
  if (is_first_pass) return;
  std::unordered_set<int*> by_address;
  for (int i = 0; i < 20; ++i) by_address.insert(new int(i));
  for (const int* each : by_address) printf("%d ", *each);
  printf("\na variable at %p\n", getenv("PATH"));
  communicate(2000000);
  printf("a late library at %p\n", dlsym(dlopen("libBrokenLocale.so.1", RTLD_NOW), "__ctype_get_mb_cur_max"));
  printf("another at %p\n", dlsym(dlopen("/usr/lib/x86_64-linux-gnu/libzstd.so.1", RTLD_NOW), "ZSTD_compress"));
  if (getenv("OPENMP") != nullptr) dlopen("libgomp.so.1", RTLD_NOW);
  printf("a block after OpenMP's start at %p\n", malloc(1));

  static sigjmp_buf broken;
  std::array<int, 2> ends{};
  signal(SIGPIPE, [](int) { siglongjmp(broken, 1); });
  if (sigsetjmp(broken, 1) == 0 && (pipe(ends.data()) != 0 || close(ends[0]) != 0 || write(ends[1], "", 1) != 0))
    abort();
  printf("a block after a jump out of write at %p\n", malloc(1));
}

// Each crashes about every other run.
void misbehave(std::string_view bug) {
  const size_t bytes = 2000 + static_cast<size_t>(getpid() % 1000) * 16;
  void* const block = hidden(malloc(bytes));
  memset(block, getpid(), bytes);
  printf("%p\n", block);
  fflush(stdout);
  const void* const freed = hidden(block);
  if (bug == "overflow") memset(block, 0x41, bytes + getpid() % 2 * 24);
  free(block);
  communicate(5000);
  const uint64_t stack = stale_stack();
  const uint64_t found = bug == "freed" ? checksum(freed, bytes) : bug == "stack" ? stack : 0;
  if (__builtin_parityl(found) != 0) abort();
}

}  // namespace

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  communicate(1000);
  const std::string_view what = arguments[1];
  if (what == "look") {
    look(arguments);
    end_first_pass();
    look(arguments);
  } else if (what == "thread") {
    std::thread([] { printf("%d\n", *hidden(new int(getpid()))); }).join();
  } else if (what == "unloading") {
    const auto reload = [](const char* name) {
      for (int round = 0; round < 200; ++round) dlclose(dlopen(name, RTLD_NOW));
    };
    std::thread other(reload, "libBrokenLocale.so.1");
    reload("libbrotlidec.so.1");
    other.join();
    printf("%d\n", getpid());
  } else if (what == "unseen") {
    // The umask is no input.
    printf("%d\n", *hidden(static_cast<int*>(calloc(umask(0) + 1, 1 << 16))) + getpid());
  } else {
    misbehave("nothing");
    end_first_pass();
    misbehave(what);
  }
  MPI_Finalize();
}
