"""Reads functions.table into one Function per name that an MPI library exports."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterator

NAME_LISTS = ("hidden", "noted", "unsupported", "untouched")
FORMS = ("Poll", "Persistent")
SEND_MODES = ("Synchronous", "Buffered", "Ready", "Partitioned")

# Types that widen in the large-count form of a function.
_WIDTHS = {"Count": ("int", "MPI_Count"), "Offset": ("int", "MPI_Aint")}

# Parameters that mean the same wherever they occur.
_IMPLIED_CLAUSES = {"comm": "on(comm)", "win": "on(win)", "file": "on(file)", "operation": "applies(operation)"}

# Outputs that a call may write even though it fails.
_FAILURE_CLAUSES = {
    **{name: f"leaves({name})" for name in
       ("flag", "index", "outcount", "answer", "answer2", "answer3", "length", "position", "detached_size")},
    **{age + name: f"may_clear({age}{name}, MPI_{name.upper()}_NULL)"
       for name in ("comm", "file", "group", "info", "request", "win") for age in ("new", "old")},
    "message": "may_clear(message, MPI_MESSAGE_NULL)"}

_DESCRIPTION = re.compile(r"(\w+)((?: \+[iprc])*) \(([\w .]*)\)([\w ]*):(.*)")


class TableError(Exception):
    pass


@dataclass(frozen=True)
class Function:
    name: str
    section: str
    parameters: dict[str, str] = field(default_factory=dict)  # The C type of each, in order.
    all_parameters_known: bool = False
    form: str = "Blocking"
    send_mode: str = "Standard"
    returns: str = "int"
    frequent: bool = False
    always: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()

    @property
    def journalled(self) -> bool:
        return self.section[0].isupper()

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(_FAILURE_CLAUSES[name] for name in self.parameters if self.journalled and name in _FAILURE_CLAUSES)


def _full_name(name: str) -> str:
    return name if name.startswith(("MPIX_", "MPIR_", "MPII_", "mpi_", "ompi_")) else f"MPI_{name}"


def _expand_braces(word: str) -> list[str]:
    choice = re.search(r"\{(.*?)\}", word)
    if not choice:
        return [word]
    return [name for option in choice[1].split(",") for name in _expand_braces(word.replace(choice[0], option, 1))]


def _listed(section: str, line: str) -> Iterator[Function]:
    for word in line.split():
        for name in _expand_braces(word.removesuffix("+c")):
            for suffix in ("", "_c") if word.endswith("+c") else ("",):
                yield Function(_full_name(name) + suffix, section)


def _clauses(text: str) -> tuple[str, ...]:
    return tuple(clause.strip() for clause in text.split(";") if clause.strip())


def _in_form(function: Function, letter: str) -> Function:
    """The nonblocking (i, or r for one-sided calls) or persistent (p) sibling of a blocking function."""
    parameters = {name: kind for name, kind in function.parameters.items() if name != "status"}
    if letter == "p" and function.section == "Collective":
        parameters["info"] = "MPI_Info"
    parameters["newrequest"] = "MPI_Request*"
    if letter == "p":
        return replace(function, name=f"{function.name}_init", form="Persistent", parameters=parameters, frequent=False)
    owner, verb = re.split(r"(?<=MPI_)(?!Buffer|Comm|File|Session)|(?<=[a-z]_)", function.name, maxsplit=1)
    mark = letter.upper() if owner == "MPI_" else letter
    return replace(function, name=owner + mark + verb.lower(), form="Nonblocking", parameters=parameters)


def _in_width(function: Function, large: bool) -> Function:
    def widened(width: re.Match[str]) -> str:
        return _WIDTHS[width[0]][large]

    parameters = {name: re.sub(r"^(Count|Offset)", widened, kind)
                  for name, kind in function.parameters.items()}
    return replace(function, name=function.name + ("_c" if large else ""), parameters=parameters,
                   frequent=function.frequent and not large)


def _described(section: str, line: str, types: dict[str, str]) -> Iterator[Function]:
    match = _DESCRIPTION.fullmatch(line)
    if not match:
        raise TableError(f"expected 'Name +forms (parameters) attributes: clauses', found '{line}'")
    name, forms, attributes = match[1], re.findall(r"\w", match[2]), match[4].split()
    names = match[3].removesuffix("...").split()
    if unknown := {*names} - {*types} | {*attributes} - {*FORMS, *SEND_MODES, "double", "frequent"}:
        raise TableError(f"{name} uses {', '.join(sorted(unknown))}, which the table does not define")
    before, _, after = match[5].partition("->")
    implied = [_IMPLIED_CLAUSES[each] for each in names if each in _IMPLIED_CLAUSES and section != "watched"]
    function = Function(
        _full_name(name), section, {each: types[each] for each in names}, not match[3].endswith("..."),
        form=next((word for word in attributes if word in FORMS), "Blocking"),
        send_mode=next((word for word in attributes if word in SEND_MODES), "Standard"),
        returns="double" if "double" in attributes else "int", frequent="frequent" in attributes,
        always=tuple(clause[1:] for clause in _clauses(before) if clause.startswith("!")),
        before=(*implied, *(clause for clause in _clauses(before) if not clause.startswith("!"))),
        after=_clauses(after))
    for sibling in (function, *(_in_form(function, letter) for letter in forms if letter != "c")):
        for large in (False, True) if "c" in forms else (False,):
            yield _in_width(sibling, large)
        # Open MPI 4 has these as an extension.
        if section == "Collective" and sibling.form == "Persistent":
            yield replace(_in_width(sibling, False), name=sibling.name.replace("MPI_", "MPIX_"))


def read_table(path: Path) -> list[Function]:
    text = re.sub(r"\n +", " ", re.sub(r"(?m)^#.*", "", path.read_text()))
    section = ""
    types: dict[str, str] = {}
    functions: dict[str, Function] = {}
    for line in filter(None, text.splitlines()):
        if line.startswith("["):
            section = line.strip("[]")
        elif section == "parameters":
            kind, *names = line.split()
            types.update(dict.fromkeys(names, kind))
        else:
            for function in _listed(section, line) if section in NAME_LISTS else _described(section, line, types):
                if functions.setdefault(function.name, function) is not function:
                    raise TableError(f"{function.name} is in the table twice")
    return list(functions.values())
