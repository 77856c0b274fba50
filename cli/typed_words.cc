#include "cli/typed_words.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <deque>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/quantities.h"
#include "base/text.h"

namespace mpirr::cli {
namespace {

// Word processors turn "--" into an en dash or an em dash.
std::string_view without_dashes(std::string_view word) {
  while (take_prefix(word, "-") || take_prefix(word, "\u2013") || take_prefix(word, "\u2014")) continue;
  return word;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

// The shell cuts an unquoted "0, 2 - 5" into words.
bool continues_list(std::string_view list, std::string_view next) {
  if (next.empty() || next == "--" || next.find_first_not_of("0123456789,-") != std::string_view::npos) return false;
  return list.ends_with(',') || list.ends_with('-') || next.starts_with(',') || next.starts_with('-');
}

// It does the same to "2 GB" and "1h 30m". A program may have the name of a unit, though.
template <typename Parse>
bool continues_quantity(const std::string& quantity, const std::string& next, Parse parse) {
  try {
    parse(quantity + " " + next);
  } catch (const Error&) {
    return false;
  }
  return !trim(next).empty() && !find_program(next) && access(next.c_str(), X_OK) != 0;
}

class Tidier {
 public:
  Tidier(const Syntax& syntax, const std::vector<std::string>& words)
      : syntax_(&syntax), left_(words.begin(), words.end()) {}

  TidyWords run() && {
    while (!left_.empty()) {
      const std::string& word = left_.front();
      const std::string_view name = without_dashes(word);
      if (name.empty() && word.size() > 1) {
        left_.pop_front();
        if (syntax_->tail == Syntax::Tail::kNone) result_.own.emplace_back("--");
        break;
      }
      if (!name.empty() && name != word) {
        take_option();
      } else if (syntax_->tail == Syntax::Tail::kFromFirstOperand) {
        break;
      } else {
        result_.own.push_back(take());
      }
    }
    std::ranges::move(left_, std::back_inserter(syntax_->tail == Syntax::Tail::kNone ? result_.own : result_.tail));
    return std::move(result_);
  }

 private:
  std::string take() {
    std::string word = std::move(left_.front());
    left_.pop_front();
    return word;
  }

  [[nodiscard]] const Syntax::Option* find(std::string_view typed) const {
    const std::string name = "--" + plain_name(typed);
    const auto found = std::ranges::find_if(syntax_->options, [&](const Syntax::Option& option) {
      // Some subcommands take --rank, and others --ranks.
      return (!option.letter.empty() && option.letter == trim(typed)) || option.name == name ||
             option.name == name + "s" || option.name + "s" == name;
    });
    return found == syntax_->options.end() ? nullptr : &*found;
  }

  [[nodiscard]] bool precedes_number() const {
    return !left_.empty() && (left_.front() == "=" || parse_integer<int64_t>(left_.front()));
  }

  void take_option() {
    const std::string word = take();
    const std::string typed = word.substr(0, word.find('='));
    if (const Syntax::Option* option = find(typed)) {
      return add(*option, typed == word ? std::nullopt : std::optional(word.substr(typed.size() + 1)));
    }
    const Syntax::Option* option = find(word.substr(0, 2));
    if (option != nullptr && !option->placeholder.empty()) return add(*option, word.substr(2));
    if (syntax_->tail == Syntax::Tail::kFromFirstOperand && (typed == "-n" || typed == "-np")) {
      throw Error("{} is the launcher's option, and the launcher comes first: mpirun -np 2 mpirr {} ./app", typed,
                  syntax_->subcommand);
    }
    throw Error("{0} has no option {1}; see 'mpirr {0} --help'", syntax_->subcommand, shell_quote(typed));
  }

  void add(const Syntax::Option& option, std::optional<std::string> value) {
    const std::string& kind = option.placeholder;
    if (kind.empty()) return result_.own.push_back(value ? option.name + "=" + *value : option.name);
    if (!given_.insert(option.name).second) {
      throw Error("{} is given twice; give it once{}", option.name, kind == "LIST" ? ", with a list like 0,2-5" : "");
    }
    if (!value && kind == "[SEED]" && !precedes_number()) {
      value = "";
    } else if (!value) {
      if (left_.size() > 1 && left_.front() == "=") left_.pop_front();
      if (left_.empty()) throw Error("{0} needs a value, as in {0} {1}", option.name, kind);
      value = take();
    } else if (const char* home = getenv("HOME"); home != nullptr && value->starts_with("~/")) {
      value->replace(0, 1, home);  // The shell does so only at the start of a word.
    }

    while (kind == "LIST" && !left_.empty() && continues_list(*value, left_.front())) *value += take();
    while (!left_.empty() && ((kind == "TIME" && continues_quantity(*value, left_.front(), parse_duration)) ||
                              (kind == "SIZE" && continues_quantity(*value, left_.front(), parse_size)))) {
      *value += " " + take();
    }
    if (contains(kind, "|") || kind == "PORT") value = lower_case(trim(*value));

    // The parser would take an empty value after "=" for none, and one with a dash, on its own, for an option.
    result_.own.push_back(value->empty() ? option.name : option.name + "=" + *value);
    if (value->empty()) result_.own.emplace_back();
  }

  const Syntax* syntax_;
  std::deque<std::string> left_;
  std::set<std::string> given_;
  TidyWords result_;
};

}  // namespace

TidyWords tidy_words(const Syntax& syntax, const std::vector<std::string>& words) {
  return Tidier(syntax, words).run();
}

std::string plain_name(std::string_view word) {
  std::string name = lower_case(without_dashes(trim(word)));
  std::ranges::replace(name, '_', '-');
  return name;
}

}  // namespace mpirr::cli
