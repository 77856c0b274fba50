// What a subcommand is. Each stands in a file of its own, which defines a Command and a Registration for it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mpirr::cli {

// Binds a subcommand's arguments to its members. It keeps the parser's large header out of every subcommand.
class Options {
 public:
  virtual ~Options() = default;

  // `names` is like "-r,--rank". A name without a dash, such as "DIR", is positional.
  virtual void value(const char* names, const char* placeholder, std::optional<std::string>& target,
                     const char* help) = 0;
  virtual void flag(const char* names, bool& target, const char* help) = 0;

  // The words after "--".
  virtual void after_dashes(const char* placeholder, std::vector<std::string>& target) = 0;

  // The words from the first that is not one of this subcommand's options, or after "--".
  virtual void command_line(const char* placeholder, std::vector<std::string>& target) = 0;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Options& options) = 0;
  // Returns the exit status.
  virtual int run() = 0;
};

struct Description {
  int order;  // Its place in --help.
  const char* name;
  const char* summary;  // Empty to leave it out of --help.
  const char* examples;
};

struct Subcommand {
  Description description;
  std::unique_ptr<Command> command;
};

std::vector<Subcommand>& subcommands();

template <typename Implementation>
struct Registration {
  explicit Registration(const Description& description) noexcept {
    subcommands().push_back({description, std::make_unique<Implementation>()});
  }
};

}  // namespace mpirr::cli
