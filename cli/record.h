// The options of `mpirr record`, which `mpirr hunt` reads too.
#pragma once

#include "cli/command.h"
#include "launcher/request.h"

namespace mpirr::cli {

launcher::RecordRequest parse_record_request(Options& options);

}  // namespace mpirr::cli
