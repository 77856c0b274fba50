#include "replay/calls_tool.h"

#include <fcntl.h>
#include <wordexp.h>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"

namespace mpirr::replay {

std::vector<std::string> parse_tool(const std::string& text) {
  wordexp_t expanded{};
  if (wordexp(text.c_str(), &expanded, WRDE_NOCMD) != 0) {
    throw Error("--under {} is not one command with its arguments; put pipes and redirections around mpirr itself",
                shell_quote(text));
  }
  std::vector<std::string> words(expanded.we_wordv, expanded.we_wordv + expanded.we_wordc);
  wordfree(&expanded);
  if (words.empty()) throw Error("--under needs a tool, as in --under 'valgrind --leak-check=full'");
  words.front() = require_program(words.front());
  return words;
}

bool is_valgrind(const std::vector<std::string>& tool) {
  return !tool.empty() && fs::path(tool.front()).filename().string().starts_with("valgrind");
}

std::vector<std::string> prepare_valgrind_outputs(const std::vector<std::string>& tool) {
  std::vector<std::string> outputs;
  bool writes_profile = false;
  bool names_profile = false;
  for (const std::string_view word : tool) {
    writes_profile |= word == "--tool=massif" || word == "--tool=callgrind" || word == "--tool=cachegrind" ||
                      word == "--tool=dhat" || word == "--tool=exp-bbv" || word.starts_with("--xtree-");
    constexpr std::string_view kFileOption = "-file=";
    const size_t option = word.find(kFileOption);
    if (!word.starts_with("--") || option == std::string_view::npos) continue;
    const fs::path path = fs::absolute(word.substr(option + kFileOption.size()));
    names_profile |= contains(word, "-out-file=");
    // callgrind removes its file and makes it again, and may add numbered parts.
    if (contains(word, "%") || word.starts_with("--callgrind")) {
      outputs.push_back(path.parent_path());
    } else if (const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)); file) {
      outputs.push_back(path);
    }
  }
  if (writes_profile && !names_profile) outputs.push_back(fs::current_path());
  return outputs;
}

}  // namespace mpirr::replay
