// The smallest MPI program, for the first of the named libraries that loads. Its two calls are alike in every ABI.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

int main(int argc, char** argv) {
  void* library = nullptr;
  for (int i = 1; i < argc && library == nullptr; ++i) library = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) {
    fprintf(stderr, "no MPI library: %s\n", dlerror());
    return 1;
  }
  // Not from `library`, which would pass the journal by.
  const auto initialize = reinterpret_cast<int (*)(int*, char***)>(dlsym(RTLD_DEFAULT, "MPI_Init"));
  const auto finalize = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPI_Finalize"));
  if (initialize == nullptr || finalize == nullptr || initialize(nullptr, nullptr) != 0) return 1;
  printf("%d\n", getpid());
  return finalize();
}
