#include "replay/edits.h"

#include <elf.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "format/file_store.h"
#include "format/journal_reader.h"

namespace mpirr::replay {
namespace {

// How a .pyc file begins (PEP 552).
struct BytecodeHeader {
  uint32_t magic;
  uint32_t flags;  // Unless 0, the rest is a hash, and Python either reads the source too or ignores it.
  uint32_t source_time;
  uint32_t source_size;
};

// What the rank read of one source file, in each version.
struct PythonSource {
  std::vector<format::StoredFile> texts;
  std::vector<format::StoredFile> bytecodes;
};

using PythonSources = std::map<fs::path, PythonSource>;

struct PythonRank {
  fs::path executable;
  fs::path script;        // Empty after -c.
  PythonSources sources;  // Empty if it ran no Python.
};

std::string start_of_file(const fs::path& path, size_t size) { return read_at(open_for_reading(path).get(), 0, size); }

bool is_script(const fs::path& file) {
  return fs::is_regular_file(quiet_status(file)) && start_of_file(file, SELFMAG) != ELFMAG;
}

// DIR/__pycache__/NAME.TAG.pyc comes from DIR/NAME.py, and so does PREFIX/DIR/NAME.TAG.pyc.
fs::path source_of_bytecode(const fs::path& bytecode, const std::string& prefix) {
  const std::string name = bytecode.filename();
  fs::path directory = bytecode.parent_path();
  if (directory.filename() == "__pycache__") {
    directory = directory.parent_path();
  } else if (!prefix.empty()) {
    directory = "/" / directory.lexically_relative(prefix);
  }
  return directory / (name.substr(0, name.find('.')) + ".py");
}

// Not one of the same name inside a package.
fs::path source_of_module(std::string name, const PythonSources& sources) {
  std::ranges::replace(name, '.', '/');
  for (const std::string& ending : {'/' + name + "/__main__.py", '/' + name + ".py"}) {
    for (const auto& [path, source] : sources) {
      const std::string& text = path.native();
      if (text.ends_with(ending) && !sources.contains(text.substr(0, text.size() - ending.size()) + "/__init__.py"))
        return path;
    }
  }
  return {};
}

// The first argument that names a file which the rank has read, or the module after -m.
fs::path find_script(const format::ProcessImage& process, const std::vector<format::StoredFile>& files,
                     const PythonSources& sources) {
  constexpr std::array kRunners = {"mpi4py", "cProfile"};  // These go on to a script of their own.
  const std::vector<std::string>& words = process.arguments;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    const size_t letter = word.starts_with('-') ? word.find_first_not_of("bBdEiIOPqsSuvx", 1) : std::string::npos;
    if (letter == std::string::npos) {
      fs::path path = (fs::path(process.directory) / word).lexically_normal();
      if (std::ranges::count(files, path.string(), &format::StoredFile::path) > 0) return path;
    } else if (word[letter] == 'c') {
      break;
    } else if (word[letter] == 'm') {
      const bool is_apart = letter + 1 == word.size() && i + 1 < words.size();
      const std::string module = is_apart ? words[++i] : word.substr(letter + 1);
      if (!starts_with_any(module, kRunners)) return source_of_module(module, sources);
    }
  }
  return {};
}

PythonRank read_python_rank(const recording::RecordedRank& rank) {
  const std::optional<fs::path> path = rank.journal_path();
  if (!path) return {};
  const format::JournalReader journal(*path);
  const format::ProcessImage process = journal.process().value_or(format::ProcessImage());
  PythonRank python{.executable = process.executable};
  if (!contains(file_name(process.executable), "python")) return python;

  const std::string prefix = Environment(process.environment).get("PYTHONPYCACHEPREFIX").value_or("");
  const std::vector<format::StoredFile> files = journal.stored_files();
  for (const format::StoredFile& file : files) {
    if (file.path.ends_with(".py")) python.sources[file.path].texts.push_back(file);
    if (file.path.ends_with(".pyc")) python.sources[source_of_bytecode(file.path, prefix)].bytecodes.push_back(file);
  }
  python.script = find_script(process, files, python.sources);
  for (const format::StoredFile& file : files) {  // A script may have any name.
    if (file.path == python.script && !file.path.ends_with(".py")) python.sources[file.path].texts.push_back(file);
  }
  return python;
}

// Where Python only read the bytecode, this goes by time and size, as Python does. A file that is gone is no edit.
bool is_edited(const recording::RecordedRank& rank, const PythonSource& source, const fs::path& file) try {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  if (!source.texts.empty()) {
    return std::ranges::none_of(source.texts,
                                [&](const auto& text) { return format::file_matches(file, text.size, text.hash); });
  }
  return std::ranges::none_of(source.bytecodes, [&](const format::StoredFile& bytecode) {
    BytecodeHeader header{};
    const std::string bytes = start_of_file(format::stored_file_path(rank.directory, bytecode.hash), sizeof header);
    std::memcpy(&header, bytes.data(), bytes.size());
    return header.flags != 0 || (header.source_time == static_cast<uint32_t>(status.st_mtime) &&
                                 header.source_size == static_cast<uint32_t>(status.st_size));
  });
} catch (const Error&) {
  return false;
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  return error ? path : real;
}

// Relative to the directory, which has no symbolic links. Empty if it lies elsewhere.
fs::path path_below(const fs::path& path, const fs::path& directory) {
  const fs::path relative = (resolved(path.parent_path()) / path.filename()).lexically_relative(directory);
  return relative.empty() || *relative.begin() == ".." ? fs::path() : relative;
}

// The program's own module of that name, if there is one alone, or else the script.
fs::path original_of_copy(const PythonRank& python, const fs::path& copy) {
  if (copy.filename() == python.script.filename()) return python.script;
  const fs::path home = resolved(python.script).parent_path();
  std::vector<fs::path> namesakes;
  for (const auto& [path, source] : python.sources) {
    if (path.filename() != copy.filename()) continue;
    const std::string relative = path_below(path, home);
    if (!relative.empty() && !contains(relative, "lib/python")) namesakes.push_back(path);  // Not an installed one.
  }
  return namesakes.size() == 1 ? namesakes.front() : python.script;
}

// Shows in `home` the modules and packages that only `new_home` has.
void add_new_modules(const fs::path& home, const fs::path& new_home, const fs::path& copy, Edits& edits) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(new_home, error)) {
    const fs::path &module = entry, path = home / module.filename();
    const bool is_package = !entry.is_symlink(error) && fs::exists(quiet_status(module / "__init__.py"));
    if (!is_package && (module.extension() != ".py" || module == copy)) continue;
    if (!fs::exists(quiet_status(path))) edits.emplace(path, module);
    if (is_package) add_new_modules(path, module, copy, edits);
  }
}

// As short as the working directory allows.
std::string as_typed(const fs::path& path) {
  std::error_code gone;
  const fs::path relative = path.lexically_relative(fs::current_path(gone));
  return shell_quote((relative.empty() || *relative.begin() == ".." ? path : relative).string());
}

std::string name_files(const std::vector<fs::path>& files) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> names;
  for (const fs::path& file : std::span(files).first(std::min(files.size(), kMostNamed)))
    names.push_back(as_typed(file));
  return join(names, ", ") + (files.size() > kMostNamed ? fmt::format(" and {} more", files.size() - kMostNamed) : "");
}

}  // namespace

Edits plan_edits(const recording::RecordedRank& rank, const fs::path& file, bool speaks) {
  if (file.extension() == ".py" && !fs::exists(quiet_status(file)))
    throw Error("{} does not exist; give --exe the edited script", shell_quote(file.string()));
  if (!is_script(file)) return {};
  const PythonRank python = read_python_rank(rank);
  if (python.sources.empty()) {
    throw Error("{} is a script, but rank {} is not known to have run Python; give --exe a build of its program",
                shell_quote(file.string()), rank.start.rank);
  }
  std::error_code error;
  const auto is_file = [&](const auto& source) { return fs::equivalent(source.first, file, error); };
  const auto itself = std::ranges::find_if(python.sources, is_file);
  const fs::path original = itself != python.sources.end() ? itself->first : original_of_copy(python, file);
  if (original.empty()) {
    throw Error("rank {} ran no script that {} could stand for; edit one of its modules in place, and name that",
                rank.start.rank, shell_quote(file.string()));
  }
  const fs::path text = itself != python.sources.end() ? original : fs::canonical(file);
  if (speaks && original != text && original != python.script)
    say("{} stands for rank {}'s module {}", as_typed(text), rank.start.rank, as_typed(original));
  Edits edits{{original, text}};

  // The modules beside a copy come first.
  const fs::path home = resolved(original).parent_path(), new_home = resolved(text).parent_path();
  std::vector<fs::path> others;
  for (const auto& [path, source] : python.sources) {
    const fs::path relative = path_below(path, home);
    const bool has_moved = !relative.empty() && fs::exists(quiet_status(new_home / relative));
    const fs::path present = has_moved ? new_home / relative : path;
    if (is_edited(rank, source, present) && edits.emplace(path, present).second) others.push_back(present);
  }
  if (new_home != home) add_new_modules(home, new_home, text, edits);
  if (speaks && !others.empty()) say("rank {} also runs the present text of {}", rank.start.rank, name_files(others));
  return edits;
}

bool calls_debugger(const Edits& edits) {
  return std::ranges::any_of(edits, [](const auto& edit) {
    if (fs::is_directory(quiet_status(edit.second))) return false;
    const std::string text = read_system_file(edit.second).value_or("");
    return contains(text, "breakpoint(") || contains(text, "set_trace(") || contains(text, "post_mortem(");
  });
}

fs::path program_of(const recording::RecordedRank& rank) {
  const PythonRank python = read_python_rank(rank);
  return python.script.empty() ? python.executable : python.script;
}

std::string describe_ignored_edits(const recording::RecordedRank& rank, const ReplayRequest& request,
                                   std::string_view kind_of_run, std::string_view command) try {
  if (request.executable && is_script(*request.executable)) return "";
  const PythonRank python = read_python_rank(rank);
  std::vector<fs::path> edited;
  for (const auto& [path, source] : python.sources) {
    if (is_edited(rank, source, path)) edited.push_back(path);
  }
  if (edited.empty()) return "";
  const fs::path& named = fs::exists(quiet_status(python.script)) ? python.script : edited.front();
  return fmt::format(
      "{} changed after the recording, and this {} runs the recorded text; to run the new one: {} --exe {}",
      name_files(edited), kind_of_run, command, as_typed(named));
} catch (const Error&) {
  return "";  // A damaged journal is for the replay to report, if it needs one.
}

std::string describe_ignored_edits(const recording::Recording& recording, const recording::RecordedRank& rank,
                                   const ReplayRequest& request, std::string_view subcommand) {
  if (rank.start.engine == recording::Engine::Order) return "";
  return describe_ignored_edits(
      rank, request, "replay",
      fmt::format("mpirr {} {} -r {}", subcommand, shell_quote(recording.path().string()), rank.start.rank));
}

}  // namespace mpirr::replay
