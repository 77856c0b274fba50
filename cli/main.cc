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
    "'mpirr SUBCOMMAND --help' has each one's options.";

class ParserOptions : public Options {
 public:
  ParserOptions(CLI::App& parser, const char* subcommand) : parser_(parser), syntax_{.subcommand = subcommand} {
    note("-h,--help", "");
  }

  void value(const char* names, const char* placeholder, std::optional<std::string>& target,
             const char* help) override {
    const auto store = [&target](const std::string& text) { target = text; };
    parser_.add_option_function<std::string>(names, store, help)->type_name(placeholder);
    if (*names == '-') note(names, placeholder);
  }

  void flag(const char* names, bool& target, const char* help) override {
    parser_.add_flag(names, target, help);
    note(names, "");
  }

  void after_dashes(const char* placeholder, std::vector<std::string>& target) override {
    tail_ = &target;
    tail_usage_ = fmt::format(" [-- {}]", placeholder);
    syntax_.tail = Syntax::Tail::kAfterDashes;
  }

  void command_line(const char* placeholder, std::vector<std::string>& target) override {
    tail_ = &target;
    tail_usage_ = fmt::format(" [--] {}", placeholder);
    syntax_.tail = Syntax::Tail::kFromFirstOperand;
  }

  void parse(const std::vector<std::string>& words) const {
    auto [own, tail] = tidy_words(syntax_, words);
    if (tail_ != nullptr) *tail_ = std::move(tail);
    std::ranges::reverse(own);  // CLI11 takes them from the back.
    parser_.parse(own);
  }

  const std::string& tail_usage() const { return tail_usage_; }

 private:
  void note(const char* names, const char* placeholder) {
    const std::vector<std::string_view> both = split(names, ',');
    syntax_.options.push_back(
        {std::string(both.size() > 1 ? both.front() : ""), std::string(both.back()), placeholder});
  }

  CLI::App& parser_;
  Syntax syntax_;
  std::vector<std::string>* tail_ = nullptr;
  std::string tail_usage_;
};

void print_overview() {
  std::ranges::sort(subcommands(), {}, [](const Subcommand& subcommand) { return subcommand.description.order; });
  fmt::print("Record the ranks of an MPI job, and replay any one of them alone.\n");
  fmt::print("Usage: mpirr SUBCOMMAND [OPTIONS], or mpirr --version\n\nSubcommands:\n");
  for (const auto& [description, command] : subcommands()) {
    if (*description.summary != '\0') fmt::print("  {:<10}{}\n", description.name, description.summary);
  }
  fmt::print("\n{}\n", kOverview);
}

int run_subcommand(const Subcommand& subcommand, const std::vector<std::string>& words) {
  const Description& description = subcommand.description;
  CLI::App parser(description.summary, fmt::format("mpirr {}", description.name));
  parser.footer(fmt::format("Examples:\n{}", description.examples));
  parser.get_formatter()->column_width(28);
  ParserOptions options(parser, description.name);
  subcommand.command->declare(options);
  try {
    options.parse(words);
  } catch (const CLI::CallForHelp&) {
    std::string help = parser.help();
    fmt::print("{}", help.insert(help.find('\n', help.find("Usage:")), options.tail_usage()));
    return 0;
  } catch (const CLI::ParseError& error) {
    throw Error("{}; see 'mpirr {} --help'", error.what(), description.name);
  }
  return subcommand.command->run();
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
    if (name == subcommand.description.name) return run_subcommand(subcommand, {words.begin() + 1, words.end()});
  }
  if (words[0].starts_with('-') || contains(words[0], "/")) {
    throw Error("a subcommand must come before {}, as in: mpirun -np 2 mpirr record ./app", shell_quote(words[0]));
  }
  throw Error("there is no subcommand {}; see 'mpirr --help'", shell_quote(words[0]));
}

}  // namespace

std::vector<Subcommand>& subcommands() {
  static std::vector<Subcommand> registered;
  return registered;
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
