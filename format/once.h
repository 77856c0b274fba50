// Lets one rank say what many of a job's ranks find, with no talk between them.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace mpirr::format {

// In the job's directory: an empty file for each notice that has been given.
inline constexpr std::string_view kNoticesName = "notices";

// True for one caller among all who share the directory. If no mark can be left, as on a full disk, true for each.
inline bool is_first_to_say(const std::string& job_directory, std::string_view topic) {
  const std::string notices = job_directory + '/' + std::string(kNoticesName);
  mkdir(notices.c_str(), S_IRWXU);
  const std::string mark = notices + '/' + std::to_string(std::hash<std::string_view>()(topic));
  return Fd(open(mark.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)) || errno != EEXIST;
}

}  // namespace mpirr::format
