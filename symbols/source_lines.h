// Turns an address in a recorded module into a function, file and line.
//
// A module's file is looked for under the rank's `root` directory, where `mpirr pack` puts copies, then at its
// recorded path, and then among the rr trace's files. It is used only if it is the build that ran, so a rebuilt program
// gives no lines rather than wrong ones. Each module is opened once for all ranks. Not thread-safe.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "format/journal_contents.h"
#include "recording/recording.h"

namespace mpirr::symbols {

// In a rank's directory: copies of its modules, each under its own absolute path.
inline constexpr std::string_view kModuleRootName = "root";

struct SourceLocation {
  std::string module;  // Its recorded path. Empty for code in no module.
  uint64_t address = 0;
  std::string function;  // Empty without symbols.
  std::string file;      // Empty without debug information.
  int line = 0;
  // Null at the end of what is known. Of an instruction, these are the functions that it was inlined into.
  const SourceLocation* caller = nullptr;
  // Of a Python line: the function of an installed package that it had called, as in "h5py's create_dataset".
  std::string callee;

  // "solver.c:88", or else "solve (app+0x11a9)" or "app+0x11a9". Safe to print.
  [[nodiscard]] std::string describe() const;
  // The same, but "solve at solver.c:88".
  [[nodiscard]] std::string describe_with_function() const;
  // "dot at cg.c:12, solve at cg.c:40", or nothing.
  [[nodiscard]] std::string describe_callers(size_t most = 3) const;
  // "comm.c:8 (from cg.c:12, cg.c:40)"
  [[nodiscard]] std::string describe_with_callers() const;
  [[nodiscard]] bool is_in_system_header() const { return file.starts_with("/usr/include/"); }
  // Without lines, whether it is the same instruction.
  [[nodiscard]] bool is_same_line(const SourceLocation& other) const;
};

// "grid::Mesh::refine" for "void grid::Mesh<double, 3>::refine<true>(int) const".
std::string short_function_name(std::string_view name);

// Whether it belongs to Python or to an installed package, rather than to the program.
bool is_python_library(std::string_view path);

class DebugInfo;

class SourceResolver {
 public:
  SourceResolver();
  ~SourceResolver();

  // Results live as long as the resolver, and equal arguments give the same object.

  // `modules` is JournalReader::modules().
  const SourceLocation& call_site(const recording::RecordedRank& rank, const std::vector<format::Module>& modules,
                                  format::CallSite site);
  // With its callers. In Python, it is the innermost line that is the program's own.
  const SourceLocation& call_path(const recording::RecordedRank& rank, const std::vector<format::Module>& modules,
                                  const format::CallPath& path);
  const SourceLocation& script_line(const format::ScriptFrame& frame);
  // `address` is the link-time address of any byte of an instruction.
  const SourceLocation& instruction(const recording::RecordedRank& rank, const format::Module& module,
                                    uint64_t address);

  // Why a module that was asked about gives no lines, with the remedy. Empty if it gives them.
  [[nodiscard]] std::string problem(const format::Module& module) const;

 private:
  struct Known;

  const SourceLocation& link(const SourceLocation& location, const SourceLocation* caller,
                             std::string_view callee = {});
  void fill_in(const DebugInfo& info, SourceLocation& location);

  std::map<std::tuple<const SourceLocation*, const SourceLocation*, std::string>, SourceLocation> linked_;
  std::map<std::tuple<std::string, std::string, int>, SourceLocation> script_lines_;
  std::deque<SourceLocation> inlined_into_;

  std::map<std::pair<std::string, std::string>, std::unique_ptr<Known>> modules_;  // By path and build id.
};

}  // namespace mpirr::symbols
