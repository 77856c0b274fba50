// Takes every kind of input that the journal knows, on one rank, and prints what each gave. It also makes the kinds of
// record that small programs lack, and then crashes, or with an argument aborts. Recorded here: it may never change.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <mpi.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>
#include <thread>

namespace {

struct Shown {
  template <typename Value>
  Shown(const Value& value) : text((std::ostringstream() << value).str()) {}
  std::string text;
};

// Unlike arguments, a list is evaluated in order.
void show(const char* what, std::initializer_list<Shown> values) {
  std::cout << what << ':';
  for (const Shown& value : values) std::cout << ' ' << value.text;
  std::cout << std::endl;
}

long nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_nsec;
}

std::string first_line(const char* path) {
  std::string line;
  std::ifstream file(path);
  return std::getline(file, line) ? line : strerror(errno);
}

void clocks() {
  timeval wall{};
  timespec standard{};
  rusage usage{};
  tms ticks{};
  gettimeofday(&wall, nullptr);
  timespec_get(&standard, TIME_UTC);
  getrusage(RUSAGE_SELF, &usage);
  show("clocks", {wall.tv_usec, standard.tv_nsec, time(nullptr), MPI_Wtick(), MPI_Wtime()});
  show("usage", {usage.ru_minflt, times(&ticks), clock(), mallinfo2().uordblks});
}

void machine() {
  char host[64];
  utsname names{};
  struct sysinfo facts {};
  double load = 0;
  gethostname(host, sizeof host);
  uname(&names);
  sysinfo(&facts);
  getloadavg(&load, 1);
  show("machine", {host, names.nodename, facts.freeram, load, sysconf(_SC_AVPHYS_PAGES), get_nprocs(), sched_getcpu()});
  show("process", {getpid(), getppid(), gettid(), getenv("SAMPLE")});
}

void randomness() {
  unsigned values[4] = {};
  const int device = open("/dev/urandom", O_RDONLY);
  if (getrandom(values, 4, 0) + getentropy(values + 1, 4) + read(device, values + 2, 4) != 8) abort();
  arc4random_buf(values + 3, 4);
  show("random", {values[0], values[1], values[2], values[3], arc4random(), std::random_device()()});
  char file[] = "file-XXXXXX";
  char directory[] = "directory-XXXXXX";
  close(mkstemp(file));
  show("temporary", {file, mkdtemp(directory)});
  show("removed", {unlink(file), rmdir(directory)});
}

void reading() {
  show("file", {first_line("data/input"), first_line("data/absent")});
  show("proc", {first_line("/proc/uptime")});
  std::string typed;
  std::getline(std::cin, typed);
  show("stdin", {typed, isatty(0)});
  char line[16] = {};
  FILE* command = popen("date +%N", "r");
  show("popen", {fread(line, 1, 9, command), line});
  show("pclose", {pclose(command)});
  const int input = open("data/input", O_RDONLY);
  show("mapped", {*static_cast<const char*>(mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, input, 0))});

  // It grows while it is open.
  const int growing = open("data/growing", O_RDWR | O_APPEND);
  if (system("date +%N >> data/growing") != 0) abort();
  MPI_Barrier(MPI_COMM_WORLD);
  show("growing", {lseek(growing, 0, SEEK_END), pread(growing, line, 9, 0), line});
}

void looking_up() {
  struct stat status {};
  struct statvfs disk {};
  char path[4096] = {};
  stat("data/input", &status);
  statvfs(".", &disk);
  show("stat", {status.st_mtim.tv_nsec, disk.f_bfree, access("data/input", R_OK), access("data/absent", R_OK)});
  show("link", {readlink("data/link", path, sizeof path), path});
  show("realpath", {realpath("data/link", path)});
  show("directory", {getcwd(path, sizeof path)});
  DIR* directory = opendir("data");
  while (const dirent* entry = readdir(directory)) show("entry", {entry->d_name});
  closedir(directory);
  glob_t found{};
  dirent** entries = nullptr;
  glob("data/*n*", 0, nullptr, &found);
  show("listings", {found.gl_pathc, scandir("data", &entries, nullptr, alphasort)});
}

void changing() {
  show("mkdir", {mkdir("data", 0700), mkdir("out", 0700)});
  std::ofstream("out/first") << nanoseconds() << '\n';
  show("rename", {rename("out/first", "out/second"), chmod("out/second", 0600), symlink("second", "out/third")});
  show("written", {first_line("out/third")});
}

void threads() {
  long times[2] = {};
  std::thread([&] {
    times[0] = nanoseconds();
    std::thread([&] { times[1] = nanoseconds(); }).join();
  }).join();
  show("threads", {times[0], times[1]});
}

// A loop over polls is folded, and a call with many requests does not fit the slot for an unfinished one.
void unusual_records() {
  int found = 0;
  for (int round = 0; round < 1000; ++round) {
    MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    found += access("data/absent", R_OK);
  }
  constexpr int kMany = 300;
  static MPI_Request requests[kMany];
  for (MPI_Request& request : requests) MPI_Recv_init(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, &request);
  MPI_Startall(kMany, requests);
  show("many", {found, MPI_Waitall(kMany, requests, MPI_STATUSES_IGNORE)});
}

}  // namespace

int main(int argc, char** argv) {
  show("early", {nanoseconds(), first_line("data/input")});
  MPI_Init(&argc, &argv);
  for (void (*part)() : {clocks, machine, randomness, reading, looking_up, changing, threads, unusual_records}) part();
  if (argc > 1) MPI_Abort(MPI_COMM_WORLD, 7);
  raise(SIGSEGV);
}
