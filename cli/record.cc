#include "launcher/record.h"

#include "base/error.h"
#include "base/quantities.h"
#include "base/rank_list.h"
#include "cli/command.h"

namespace mpirr::cli {
namespace {

class Record : public Command {
 public:
  void declare(Options& options) override {
    options.value("-o,--output", "DIR", output_, "Where to record (default: a new directory here)");
    options.value("--engine", "rr|calls", engine_, "Default: rr where it can run, else calls");
    options.value("-r,--ranks", "LIST", ranks_, "Record only these, such as 0,2-5");
    options.value("--timeout", "TIME", timeout_,
                  "Save all stacks and end the job, with status 124, after 90s, 1.5h or 01:30:00");
    options.value("--max-size", "SIZE", max_size_, "The most that each rank may write, such as 2G");
    options.command_line("PROGRAM [ARGUMENTS...]", request_.command);
  }

  int run() override {
    if (request_.command.empty()) throw Error("there is no program to record; try: mpirun -np 2 mpirr record ./app");
    if (output_ && output_->empty()) throw Error("the directory after -o is empty; name one, or leave -o out");
    if (output_) request_.output = *output_;
    if (engine_) request_.engine = recording::parse_engine(*engine_);
    if (ranks_) request_.ranks = parse_rank_list(*ranks_);
    if (timeout_) request_.timeout = parse_duration(*timeout_);
    if (max_size_) request_.max_size = parse_size(*max_size_);
    return launcher::record(request_);
  }

 private:
  launcher::RecordRequest request_;
  std::optional<std::string> output_, engine_, ranks_, timeout_, max_size_;
};

const Registration<Record> kRecord({1, "record", "Run one rank of a job and record it; put it after mpirun or srun",
                                    "  mpirun -np 4 mpirr record ./app input.txt\n"
                                    "  srun -n 512 mpirr record -o rec --engine calls --timeout 1h ./app"});

}  // namespace
}  // namespace mpirr::cli
