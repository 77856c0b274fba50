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

namespace mpirr::cli {
namespace {

constexpr const char* kOverview =
    "Examples:\n"
    "  mpirun -np 4 mpirr record ./app     record every rank\n"
    "  mpirr why                           what ended the job, and which rank to look at\n"
    "  mpirr debug -r 1 --at end           rank 1 alone, in gdb, at its crash\n"
    "\n"
    "'mpirr SUBCOMMAND --help' has each one's options.";

// The shell has cut an unquoted "0, 2 - 5" into words.
void rejoin_list(std::vector<std::string>& words, size_t first) {
  const auto is_piece = [](std::string_view word) {
    return !word.empty() && word != "--" && word.find_first_not_of("0123456789,-") == std::string_view::npos;
  };
  while (first + 1 < words.size() && is_piece(words[first + 1])) {
    std::string& list = words[first];
    const std::string& next = words[first + 1];
    if (!list.ends_with(',') && !list.ends_with('-') && !next.starts_with(',') && !next.starts_with('-')) return;
    list += next;
    words.erase(words.begin() + static_cast<ptrdiff_t>(first + 1));
  }
}

class ParserOptions : public Options {
 public:
  explicit ParserOptions(CLI::App& parser) : parser_(parser) {}

  void value(const char* names, const char* placeholder, std::optional<std::string>& target,
             const char* help) override {
    const auto store = [&target](const std::string& text) { target = text; };
    parser_.add_option_function<std::string>(names, store, help)->type_name(placeholder);
  }

  void flag(const char* names, bool& target, const char* help) override { parser_.add_flag(names, target, help); }

  void after_dashes(const char* placeholder, std::vector<std::string>& target) override {
    tail_ = &target;
    tail_usage_ = fmt::format(" [-- {}]", placeholder);
  }

  void command_line(const char* placeholder, std::vector<std::string>& target) override {
    tail_ = &target;
    tail_usage_ = fmt::format(" [--] {}", placeholder);
    tail_needs_dashes_ = false;
  }

  // Takes the tail out of `words`, so that the parser never reads another program's options as ours.
  void take_tail(std::vector<std::string>& words) const {
    size_t end = 0;
    while (end < words.size() && words[end] != "--" && (tail_needs_dashes_ || words[end].starts_with('-'))) {
      const CLI::Option* option = words[end].starts_with('-') ? parser_.get_option_no_throw(words[end]) : nullptr;
      if (option != nullptr && option->get_type_name() == "LIST") rejoin_list(words, end + 1);
      end += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
    }
    if (tail_ == nullptr || end >= words.size()) return;
    tail_->assign(words.begin() + static_cast<ptrdiff_t>(words[end] == "--" ? end + 1 : end), words.end());
    words.resize(end);
  }

  const std::string& tail_usage() const { return tail_usage_; }

 private:
  CLI::App& parser_;
  std::vector<std::string>* tail_ = nullptr;
  std::string tail_usage_;
  bool tail_needs_dashes_ = true;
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

int run_subcommand(const Subcommand& subcommand, std::vector<std::string> words) {
  const Description& description = subcommand.description;
  CLI::App parser(description.summary, fmt::format("mpirr {}", description.name));
  parser.footer(fmt::format("Examples:\n{}", description.examples));
  parser.get_formatter()->column_width(28);
  ParserOptions options(parser);
  subcommand.command->declare(options);
  options.take_tail(words);
  try {
    std::ranges::reverse(words);  // CLI11 takes them from the back.
    parser.parse(words);
  } catch (const CLI::CallForHelp&) {
    std::string help = parser.help();
    fmt::print("{}", help.insert(help.find('\n', help.find("Usage:")), options.tail_usage()));
    return 0;
  } catch (const CLI::ParseError& error) {
    throw Error("{}; see 'mpirr {} --help'", error.what(), description.name);
  }
  return subcommand.command->run();
}

int run_command_line(const std::vector<std::string>& words) {
  if (words.empty() || words[0] == "-h" || words[0] == "--help" || words[0] == "help") {
    print_overview();
    return words.empty() ? kFailureStatus : 0;
  }
  if (words[0] == "--version") {
    fmt::print("mpirr {}\n", version());
    return 0;
  }
  for (const Subcommand& subcommand : subcommands()) {
    if (words[0] == subcommand.description.name) return run_subcommand(subcommand, {words.begin() + 1, words.end()});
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
