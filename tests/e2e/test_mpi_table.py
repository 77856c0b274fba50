"""The table of MPI functions against the headers of the real libraries."""

import re
import sys

import pytest

from harness import MPICH, MPICH5_OFI, MVAPICH, OPEN_MPI, OPEN_MPI5, SOURCE, run

sys.path.insert(0, str(SOURCE / "journal/mpi/describe"))
from table import TableError, read_table  # noqa: E402

TABLE = {function.name: function for function in read_table(SOURCE / "journal/mpi/describe" / "functions.table")}


def parameter_type(declaration):
    if "(" in declaration or re.search(r"_(function|fn)\w* ", declaration) or "[3]" in declaration:
        return "void*"
    words = re.findall(r"\w+", re.sub(r"\bconst\b", "", declaration))
    return words[0] + "*" * (declaration.count("*") + declaration.count("["))


def declared_functions(mpi):
    includes = [word for word in run([mpi.tool("mpicc"), "-show"], env=mpi.env).stdout.split() if word.startswith("-I")]
    # Open MPI still exports the functions that MPI-3 removed.
    header = run(["gcc", "-E", "-P", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0", *includes, "-xc", "-"],
                 stdin="#include <mpi.h>\n#ifdef OPEN_MPI\n#include <mpi-ext.h>\n#endif\n").expect(0).stdout
    declarations = re.findall(r"(?:^|(?<=[;}]))([^;{}]*?)[\s*](MPI[XR]?_\w+)\s*\(([^()]*)\)", header)
    return {name: [parameter_type(each) for each in parameters.split(",") if each.strip() not in ("void", "...")]
            for before, name, parameters in declarations
            if "typedef" not in before and re.search("[a-z]", name) and name != "MPI_Fint"}


@pytest.mark.parametrize("mpi", [MPICH, OPEN_MPI, MPICH5_OFI, MVAPICH, OPEN_MPI5])
def test_every_function_is_in_the_table_with_its_parameters(mpi):
    declared = declared_functions(mpi)
    assert len(declared) > 400
    assert sorted(set(declared) - set(TABLE)) == []

    def agree(ours, theirs):
        return ours == theirs or (ours in ("void*", "char*") and theirs.endswith("*"))

    differing = {name: (ours, theirs) for name, theirs in declared.items() if TABLE[name].all_parameters_known
                 for ours in [list(TABLE[name].parameters.values())]
                 if len(ours) != len(theirs) or not all(map(agree, ours, theirs))}
    assert differing == {}
    assert max(len(parameters) for parameters in declared.values()) <= 13


@pytest.mark.parametrize("text, complaint", [
    ("[Send]\nSend (nonsense):\n", "Send uses nonsense"),
    ("[Send]\nSend\n", "expected 'Name"),
    ("[untouched]\nPack+c Pack_c\n", "MPI_Pack_c is in the table twice"),
])
def test_a_faulty_table_is_refused(text, complaint, tmp_path):
    (tmp_path / "table").write_text(text)
    with pytest.raises(TableError, match=complaint):
        read_table(tmp_path / "table")
