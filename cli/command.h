// What a subcommand is: a function in a file of its own, which declares its options, has them parsed, and acts.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "cli/typed_words.h"

namespace CLI {
class App;
}

namespace mpirr::cli {

class Options {
 public:
  using Value = const std::optional<std::string>&;

  Options(CLI::App& parser, const char* subcommand, std::vector<std::string> words);

  // What these return is filled in by parse(). `names` is like "-r,--rank"; one without a dash is positional.
  // An empty `help` hides it.
  Value value(const char* names, const char* placeholder, const char* help);
  const bool& flag(const char* names, const char* help);

  // Returns another program's words, if `tail` says where they begin; `usage` shows them in --help. Asked for that,
  // it prints it and throws.
  std::vector<std::string> parse(Syntax::Tail tail = Syntax::Tail::kNone, const char* usage = "");
  // The words before those, once parsed: each option as --name or --name=value.
  [[nodiscard]] const std::vector<std::string>& own_words() const { return words_; }

 private:
  void note(const char* names, const char* placeholder);

  CLI::App& parser_;
  Syntax syntax_;
  std::vector<std::string> words_;
  std::list<std::optional<std::string>> values_;
  std::list<bool> flags_;
};

struct Subcommand {
  int (*run)(Options&);  // Returns the exit status.
  int order;             // Its place in --help.
  const char* name;
  const char* summary;  // Empty to leave it out of --help.
  const char* examples;
};

struct Registration {
  explicit Registration(const Subcommand& subcommand) noexcept;
};

}  // namespace mpirr::cli
