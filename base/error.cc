#include "base/error.h"

#include <unistd.h>

#include <system_error>

#include "base/fd.h"
#include "base/text.h"

namespace mpirr {

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

void say_line(std::string_view text) { write_all(STDERR_FILENO, fmt::format("mpirr: {}\n", printable(text))); }

}  // namespace mpirr
