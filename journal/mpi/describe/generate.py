"""generate.py TABLE DIRECTORY: writes the MPI layer's two generated sources.

entry_points.c has the exported functions, which know no ABI. descriptions.cc has the table's clauses as code, and is
compiled once per ABI.
"""

import re
import sys
from pathlib import Path

from table import Function, TableError, read_table

_HEADING = "// Generated from functions.table.\n"

# As in entry.h.
_LONG_CALL = 13

_TREATMENTS = {"watched": "kWatched", "noted": "kWatched", "hidden": "kHidden"}


def _arity(function: Function) -> int:
    return len(function.parameters) if function.all_parameters_known else _LONG_CALL


def entry_points(functions: list[Function]) -> str:
    symbols = "".join(f'  {{"P{function.name}", {_arity(function)}, {int(function.returns == "double")}}},\n'
                      for function in functions)
    points = "".join(f"ENTRY_POINT({'P' * profiled}{function.name}, {2 * index + profiled})\n"
                     for index, function in enumerate(functions)
                     for profiled in (False, True) if function.name.startswith(("MPI_", "MPIX_")) or not profiled)
    return (f'{_HEADING}#include "journal/mpi/entry_points.h"\n\n'
            f"const struct MpirrSymbol mpirr_mpi_symbols[] = {{\n{symbols}}};\n"
            f"void* mpirr_mpi_targets[{2 * len(functions)}];\n\n{points}")


class _Steps:
    """The C++ functions that lists of clauses become. The forms of a call share theirs."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}

    def add(self, function: Function, phase: str, clauses: tuple[str, ...]) -> str:
        if not clauses:
            return "nullptr"
        parameter, subject = ("Invocation& call", "call") if phase == "always" else ("Operation& op", "op")
        used = set(re.findall(r"\w+", " ".join(clause.partition("(")[2] for clause in clauses)))
        lines = [f"auto& {name} = {subject}.argument<{kind}>({position});"
                 for position, (name, kind) in enumerate(function.parameters.items()) if name in used]
        for clause in clauses:
            name, _, arguments = clause.partition("(")
            lines.append(f"clauses::{name}({subject}{', ' + arguments if arguments else ')'};")
        body = "".join(f"  {line}\n" for line in lines)
        return self._names.setdefault((parameter, body), f"{phase}_{function.name}")

    def source(self) -> str:
        return "".join(f"void {name}({parameter}) {{\n{body}}}\n" for (parameter, body), name in self._names.items())


def _description(function: Function, steps: _Steps) -> str:
    kind = function.section if function.journalled else "Other"
    before = ("unsupported",) if function.section == "unsupported" else function.before
    fields = [f'"{function.name}"', f"Treatment::{_TREATMENTS.get(function.section, 'kJournalled')}",
              f"CallKind::k{kind}", f"CallForm::k{function.form}", f"SendMode::k{function.send_mode}",
              str("status" in function.parameters).lower(), steps.add(function, "always", function.always),
              steps.add(function, "before", before), steps.add(function, "after", function.after),
              steps.add(function, "failed", function.failed)]
    return f"  {{{', '.join(fields)}}},\n"


def descriptions(functions: list[Function]) -> str:
    steps = _Steps()
    rows = "".join(_description(function, steps) for function in functions)
    # With its description a constant and everything inlined, the compiler leaves only what this function needs.
    frequent = {index: f"handle_{function.name}" for index, function in enumerate(functions) if function.frequent}
    wrappers = "".join(f"[[gnu::flatten, gnu::noinline]] Word {name}(const Entry& entry) {{\n"
                       f"  return handle(kDescriptions[{index}], entry);\n}}\n" for index, name in frequent.items())
    cases = "".join(f"    case {index}: return {name}(entry);\n" for index, name in frequent.items())
    return (f'{_HEADING}#include "journal/mpi/describe/clauses.h"\n#include "journal/mpi/modes/modes.h"\n\n'
            "namespace mpirr::journal::mpi {\nnamespace {\n\n"
            f"{steps.source()}\nconstexpr Description kDescriptions[] = {{\n{rows}}};\n\n"
            f"{wrappers}\n}}  // namespace\n\n"
            f"MPIRR_EXPORT Word mpirr_handle_mpi(const Entry& entry) {{\n  switch (entry.function) {{\n{cases}"
            "    default: return handle(kDescriptions[entry.function], entry);\n  }\n}\n\n"
            "}  // namespace mpirr::journal::mpi\n")


def main(table: Path, directory: Path) -> None:
    try:
        functions = [function for function in read_table(table) if function.section != "untouched"]
    except TableError as error:
        sys.exit(f"{table}: {error}")
    (directory / "entry_points.c").write_text(entry_points(functions))
    (directory / "descriptions.cc").write_text(descriptions(functions))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
