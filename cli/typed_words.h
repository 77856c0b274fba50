// Arguments as people type them, or paste them from a document, put into the one spelling that the parser knows.
// It also takes off another program's command line, so that the parser never reads that program's options as ours.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mpirr::cli {

struct Syntax {
  struct Option {
    std::string letter;       // "-r", or empty.
    std::string name;         // "--rank"
    std::string placeholder;  // Says what kind of value it takes. Empty for a flag. "[SEED]" may be left out.
  };
  enum class Tail { kNone, kAfterDashes, kFromFirstOperand };

  std::string subcommand;
  std::vector<Option> options;
  Tail tail = Tail::kNone;
};

struct TidyWords {
  std::vector<std::string> own;
  std::vector<std::string> tail;
};

TidyWords tidy_words(const Syntax& syntax, const std::vector<std::string>& words);

// Without its leading dashes of whatever kind, in lower case, and with dashes for underscores.
std::string plain_name(std::string_view word);

}  // namespace mpirr::cli
