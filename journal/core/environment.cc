#include "journal/core/environment.h"

#include <unistd.h>

#include <mutex>
#include <utility>

namespace mpirr::journal {
namespace {

constinit std::mutex environment_mutex;
char** other_environment = nullptr;
char** first_environment = nullptr;
int library_environment_users = 0;

// The array is copied, since setenv() may free the one that it made last.
void swap_environments() {
  std::vector<char*>& present = *new std::vector<char*>;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) present.push_back(*entry);
  present.push_back(nullptr);
  environ = std::exchange(other_environment, present.data());
}

}  // namespace

void show_recorded_environment(char** entries) {
  other_environment = entries;
  swap_environments();
  first_environment = other_environment;
}

char** library_environment_at_start() { return first_environment; }

void use_library_environment() {
  const std::lock_guard lock(environment_mutex);
  if (other_environment != nullptr && library_environment_users++ == 0) swap_environments();
}

void use_program_environment() {
  const std::lock_guard lock(environment_mutex);
  if (other_environment != nullptr && --library_environment_users == 0) swap_environments();
}

// No leak checker looks at the library's own heap.
char** lasting_strings(const std::vector<std::string>& strings) {
  std::vector<char*>& array = *new std::vector<char*>;
  for (std::string& text : *new std::vector(strings)) array.push_back(text.data());
  array.push_back(nullptr);
  return array.data();
}

std::vector<std::string> strings_of(char* const* list) {
  std::vector<std::string> strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

}  // namespace mpirr::journal
