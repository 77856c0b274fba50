// Prints one line for each kind of input, before and after MPI_Init, and from threads.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <mpi.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstring>
#include <fstream>
#include <iostream>
#include <random>
#include <thread>

namespace {

void show(const char* what, const std::string& value) { std::cout << what << ": " << value << std::endl; }
void show(const char* what, long value) { show(what, std::to_string(value)); }

long now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

std::string first_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  return std::getline(file, line) ? line : strerror(errno);
}

void show_clocks() {
  timeval wall{};
  gettimeofday(&wall, nullptr);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  show("time", time(nullptr));
  show("gettimeofday", wall.tv_usec);
  show("clock", clock());
  show("getrusage", usage.ru_minflt);
  long readings = 0;
  for (const long start = now(); now() - start < 2'000'000;) ++readings;
  show("readings in 2 ms", readings);

  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable().wait_for(lock, std::chrono::milliseconds(5), [] { return false; });
  show("after a timed wait", now());
}

void show_identity() {
  utsname names{};
  uname(&names);
  char text[4096];
  gethostname(text, sizeof text);
  show("host", text + std::string(" ") + names.nodename);
  show("pid", getpid());
  show("parent", getppid());
  show("own stat", first_line("/proc/" + std::to_string(getpid()) + "/stat"));
  show("directory", getcwd(text, sizeof text));
  std::string environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment += *entry;
  show("environment", static_cast<long>(std::hash<std::string>()(environment)));
}

void show_random() {
  long value = 0;
  show("getrandom", getrandom(&value, sizeof value, 0) + value / 2);
  FILE* device = fopen("/dev/urandom", "r");
  show("urandom", static_cast<long>(fread(&value, sizeof value, 1, device)) + value / 2);
  fclose(device);
  show("random_device", std::random_device()());
  char name[] = "temporary-XXXXXX";
  close(mkstemp(name));
  unlink(name);
  show("mkstemp", name);
  char line[64];
  FILE* command = popen("date +%N", "r");
  show("popen", std::string(fgets(line, sizeof line, command), 9));
  pclose(command);
}

void show_files() {
  show("file", first_line("data/input.txt"));
  show("absent file", first_line("data/later.txt"));
  struct stat status {};
  stat("data/input.txt", &status);
  show("modified", status.st_mtim.tv_nsec);
  DIR* directory = opendir("data");
  while (const dirent* entry = readdir(directory)) show("entry", entry->d_name);
  closedir(directory);
  glob_t found{};
  glob("data/*.txt", 0, nullptr, &found);
  show("glob", static_cast<long>(found.gl_pathc));
  globfree(&found);
}

void show_threads() {
  long times[4] = {};
  const auto start_another = [](long* two) {
    two[0] = now();
    std::thread([=] { two[1] = now(); }).join();
  };
  std::thread first(start_another, times);
  std::thread second(start_another, times + 2);
  first.join();
  second.join();
  for (const long time : times) show("thread", time);
}

}  // namespace

int main(int argc, char** argv) {
  show("early clock", now());
  show("early file", first_line("data/early.txt"));
  show_identity();
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  show_clocks();
  show_random();
  show_files();
  show_threads();
  for (std::string line; rank == 0 && std::getline(std::cin, line);) show("stdin", line);
  MPI_Finalize();
}
