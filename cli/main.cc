// Parses the command line, runs one subcommand, and turns its failure into a message and a status.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/installation.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/typed_words.h"

namespace mpirr::cli {
namespace {

constexpr const char* kOverview =
    "Examples:\n"
    "  mpirun -np 4 mpirr record ./app     record every rank\n"
    "  mpirr why                           what ended the job, and which rank to look at\n"
    "  mpirr debug -r 1 --at end           rank 1 alone, in gdb, at its crash\n"
    "\n"
    "  mpirr hunt -o rec -- mpirun -np 4 mpirr record ./app     provoke a rare failure, and record it\n"
    "  mpirun -np 4 mpirr record --engine order -o rec ./app    for hours: no data is kept\n"
    "  mpirun -np 4 mpirr rerun rec --ranks 1 -o full           the same job again, with rank 1's data\n"
    "\n"
    "'mpirr SUBCOMMAND --help' has each one's options.";

std::vector<Subcommand>& subcommands() {
  static std::vector<Subcommand> registered;
  return registered;
}

void print_overview() {
  std::ranges::sort(subcommands(), {}, &Subcommand::order);
  fmt::print("Record the ranks of an MPI job, and replay any one of them alone.\n");
  fmt::print("Usage: mpirr SUBCOMMAND [OPTIONS], or mpirr --version\n\nSubcommands:\n");
  for (const Subcommand& subcommand : subcommands()) {
    if (*subcommand.summary != '\0') fmt::print("  {:<10}{}\n", subcommand.name, subcommand.summary);
  }
  fmt::print("\n{}\n", kOverview);
}

int run_subcommand(const Subcommand& subcommand, const std::vector<std::string>& words) {
  CLI::App parser(subcommand.summary, fmt::format("mpirr {}", subcommand.name));
  parser.footer(fmt::format("Examples:\n{}", subcommand.examples));
  parser.get_formatter()->column_width(28);
  Options options(parser, subcommand.name, words);
  try {
    return subcommand.run(options);
  } catch (const CLI::CallForHelp&) {
    return 0;
  } catch (const CLI::ParseError& error) {
    throw Error("{}; see 'mpirr {} --help'", error.what(), subcommand.name);
  }
}

int run_command_line(std::vector<std::string> words) {
  if (words.size() > 1 && words[0] == "help") words = {words[1], "--help"};
  const std::string name = words.empty() ? "help" : plain_name(words[0]);
  if (name == "help" || name == "h") {
    print_overview();
    return words.empty() ? kFailureStatus : 0;
  }
  if (name == "version") {
    fmt::print("mpirr {}\n", version());
    return 0;
  }
  for (const Subcommand& subcommand : subcommands()) {
    if (name == subcommand.name) return run_subcommand(subcommand, {words.begin() + 1, words.end()});
  }
  if (words[0].starts_with('-') || contains(words[0], "/")) {
    throw Error("a subcommand must come before {}, as in: mpirun -np 2 mpirr record ./app", shell_quote(words[0]));
  }
  throw Error("there is no subcommand {}; see 'mpirr --help'", shell_quote(words[0]));
}

}  // namespace

Registration::Registration(const Subcommand& subcommand) noexcept { subcommands().push_back(subcommand); }

Options::Options(CLI::App& parser, const char* subcommand, std::vector<std::string> words)
    : parser_(parser), syntax_{.subcommand = subcommand}, words_(std::move(words)) {
  note("-h,--help", "");
}

Options::Value Options::value(const char* names, const char* placeholder, const char* help) {
  const auto store = [&target = values_.emplace_back()](const std::string& text) { target = text; };
  CLI::Option* option = parser_.add_option_function<std::string>(names, store, help)->type_name(placeholder);
  if (*help == '\0') option->group("");
  if (*names == '-') note(names, placeholder);
  return values_.back();
}

const bool& Options::flag(const char* names, const char* help) {
  parser_.add_flag(names, flags_.emplace_back(), help);
  note(names, "");
  return flags_.back();
}

std::vector<std::string> Options::parse(Syntax::Tail tail, const char* usage) {
  syntax_.tail = tail;
  TidyWords words = tidy_words(syntax_, words_);
  words_ = words.own;
  std::ranges::reverse(words.own);  // CLI11 takes them from the back.
  try {
    parser_.parse(words.own);
  } catch (const CLI::CallForHelp&) {
    std::string help = parser_.help();
    fmt::print("{}", help.insert(help.find('\n', help.find("Usage:")), usage));
    throw;
  }
  return std::move(words.tail);
}

void Options::note(const char* names, const char* placeholder) {
  const std::vector<std::string_view> both = split(names, ',');
  syntax_.options.push_back({std::string(both.size() > 1 ? both.front() : ""), std::string(both.back()), placeholder});
}

}  // namespace mpirr::cli

int main(int argc, char** argv) {
  try {
    const int status = mpirr::cli::run_command_line({argv + 1, argv + argc});
    if (fflush(stdout) != 0) throw mpirr::system_error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    mpirr::say_line(error.what());
    return mpirr::kFailureStatus;
  }
}
