#include "cli/record.h"

#include "base/error.h"
#include "base/quantities.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "hunt/trial.h"
#include "launcher/record.h"

namespace mpirr::cli {

launcher::RecordRequest parse_record_request(Options& options) {
  const auto& output = options.value("-o,--output", "DIR", "Where to record (default: a new directory here)");
  const auto& engine =
      options.value("--engine", "rr|calls|order", "Default: rr where it can run, else calls; order is for long jobs");
  const auto& ranks = options.value("-r,--ranks", "LIST", "Record only these, such as 0,2-5");
  const auto& timeout = options.value("--timeout", "TIME",
                                      "Save all stacks and end the job, with status 124, after 90s, 1.5h or 01:30:00");
  const auto& max_size = options.value("--max-size", "SIZE", "The most that each rank may write, such as 2G");
  const bool& no_cycles = options.flag("--no-cycle-counter", "Leave rdtsc and rdtscp alone, and out of the journal");
  const bool& random_addresses = options.flag(
      "--random-addresses", "Without rr, lay memory out as without mpirr; a replay then has other addresses");
  const auto& chaos =
      options.value("--chaos", "[SEED]", "Provoke races, by choices that MPI allows and timing seldom gives");
  const auto& orders = options.value(hunt::kOrdersOption, "FILE", "");
  launcher::RecordRequest request{options.parse(Syntax::Tail::kFromFirstOperand, " [--] PROGRAM [ARGUMENTS...]")};

  if (request.command.empty()) throw Error("there is no program to record; try: mpirun -np 2 mpirr record ./app");
  if (output && output->empty()) throw Error("the directory after -o is empty; name one, or leave -o out");
  request.output = output;
  if (engine) request.engine = recording::parse_engine(*engine);
  if (ranks) request.ranks = parse_rank_list(*ranks);
  if (timeout) request.timeout = parse_duration(*timeout);
  if (max_size) request.max_size = parse_size(*max_size);
  request.records_cycles = !no_cycles;
  request.fixes_addresses = !random_addresses;
  if (chaos) {
    request.has_seed = !trim(*chaos).empty();
    const auto seed = parse_integer<uint64_t>(trim(*chaos));
    if (request.has_seed && !seed)
      throw Error("{} is no seed; write --chaos, or a number as in --chaos=7", shell_quote(*chaos));
    request.chaos = {{.seed = seed.value_or(0)}};
  }
  if (orders) request.chaos = hunt::read_orders(*orders);
  return request;
}

namespace {

int run_record(Options& options) { return launcher::record(parse_record_request(options)); }

const Registration kRecord({run_record, 1, "record", "Run one rank of a job and record it; put it after mpirun or srun",
                            "  mpirun -np 4 mpirr record ./app input.txt\n"
                            "  mpirun -np 4 mpirr record --chaos=7 ./app\n"
                            "  srun -n 512 mpirr record -o rec --engine order --timeout 12h ./app"});

}  // namespace
}  // namespace mpirr::cli
