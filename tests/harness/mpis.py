"""The MPI builds under test: how to compile for each, and how to launch it on loopback."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .paths import BUILD, CONDA_MPIS, PROGRAMS
from .processes import run
from .requirements import beyond_default, need_program, unavailable

_LOOPBACK = {name: "lo" for name in (
    "FI_TCP_IFACE", "UCX_NET_DEVICES", "HYDRA_IFACE", "I_MPI_HYDRA_IFACE", "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_oob_tcp_if_include")}

_OPEN_MPI = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

# Suffix: the plain compiler, the MPI wrapper, and warnings. GCC 12 takes MPICH's MPI_STATUSES_IGNORE for a null array,
# and warns of the casts in Open MPI 4's C++ bindings.
_WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-stringop-overflow"]
_LANGUAGES = {".c": ("gcc", "mpicc", _WARNINGS), ".cc": ("g++", "mpicxx", [*_WARNINGS, "-Wno-cast-function-type"]),
              ".f90": ("gfortran", "mpifort", [])}


def _compile(compiler, source, flags, env=None):
    """Keeps the result in the build directory, under a name that depends on all that went into it."""
    source = PROGRAMS / source
    command = [*compiler, "-g", "-O0", *_LANGUAGES[source.suffix][2], source, *flags]
    texts = [path.read_bytes() for path in (source, *sorted(source.parent.glob("*.h")))]
    program = BUILD / "test-programs" / hashlib.sha1(repr((command, texts)).encode()).hexdigest()[:12] / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
            run([*command, "-o", Path(scratch, "program")], env=env, cwd=scratch).expect(0)
            with contextlib.suppress(FileExistsError):  # Another worker's copy may be in use.
                os.link(Path(scratch, "program"), program)
    return program


def compile_plain(source, *flags):
    """A program without MPI, from tests/programs."""
    return _compile([need_program(_LANGUAGES[Path(source).suffix][0])], source, flags)


@dataclass(frozen=True)
class Mpi:
    name: str
    family: str  # "mpich" or "openmpi", which is also the suffix of Debian's commands.
    prefix: Path | None = None  # Of a conda environment.
    variables: dict = field(default_factory=dict, hash=False)
    has_headers: bool = True
    start: tuple = ()  # A launcher other than its own.

    def __str__(self):
        return self.name

    def tool(self, name):
        """The path of its mpiexec, mpicc, mpicxx or mpifort."""
        if self.prefix:
            beyond_default("an MPI other than Debian's two")
        path = shutil.which(self.prefix / "bin" / name if self.prefix else f"{name}.{self.family}")
        return path or unavailable(f"{self.name} is not installed (no {name})")

    @property
    def env(self):
        """What a user of this MPI has exported, and the variables that keep a job on loopback."""
        paths = {"PATH": f"{self.prefix}/bin:{os.environ['PATH']}"} if self.prefix else {}
        return {**_LOOPBACK, **paths, **self.variables}

    @property
    def loses_statuses(self):
        """Whether its launcher may exit with 0 after a rank has died, as MPICH 4.2.1's does without mpirr too."""
        version = run([self.tool("mpiexec"), "--version"], env=self.env).stdout
        return not self.start and bool(re.search(r"Version: +4\.2\.", version))

    def compile(self, source, *flags):
        """`source` is relative to tests/programs, or absolute."""
        self.tool("mpiexec")
        compiler, wrapper, _ = _LANGUAGES[Path(source).suffix]
        if not self.has_headers:
            # Debian's MPICH has the same ABI.
            includes = [word for word in run([MPICH.tool(wrapper), "-show"]).stdout.split() if word.startswith("-I")]
            libraries = ["-lmpifort", "-lmpi"] if compiler == "gfortran" else ["-lmpi"]
            return _compile([need_program(compiler), *includes, "-DMPICH_SKIP_MPICXX"], source,
                            [*flags, f"-L{self.prefix}/lib", f"-Wl,-rpath,{self.prefix}/lib", *libraries])
        # conda-forge's wrappers would call conda-forge's compilers.
        compilers = {f"{family}_{language}": name for family in ("MPICH", "OMPI")
                     for language, name in (("CC", "gcc"), ("CXX", "g++"), ("FC", "gfortran"))}
        need_program(compiler)
        search_path = [f"-Wl,-rpath,{self.prefix}/lib"] if self.prefix else []
        return _compile([self.tool(wrapper)], source, [*flags, *search_path], {**self.env, **compilers})

    def launcher(self, ranks, *options):
        """The words before the program."""
        crowding = ["--oversubscribe", "--bind-to", "none"] if self.family == "openmpi" else []
        return [*(self.start or [self.tool("mpiexec")]), *crowding, *options, "-n", str(ranks)]

    def run(self, ranks, command, env=None, **options):
        return run([*self.launcher(ranks), *command], env={**self.env, **(env or {})}, **options)


_intel = CONDA_MPIS / "impi"

MPICH = Mpi("mpich", "mpich")
OPEN_MPI = Mpi("openmpi", "openmpi", variables=_OPEN_MPI)
INTEL = Mpi("intel", "mpich", _intel, has_headers=False,
            variables={"I_MPI_ROOT": _intel, "LD_LIBRARY_PATH": _intel / "lib", "FI_PROVIDER_PATH": _intel / "lib"})
MPICH5_OFI = Mpi("mpich5-ofi", "mpich", CONDA_MPIS / "mpich5", {"MPIR_CVAR_CH4_NETMOD": "ofi"})
MPICH5_UCX = Mpi("mpich5-ucx", "mpich", CONDA_MPIS / "mpich5", {"MPIR_CVAR_CH4_NETMOD": "ucx"})
MVAPICH = Mpi("mvapich", "mpich", CONDA_MPIS / "mvapich")
OPEN_MPI5 = Mpi("openmpi5", "openmpi", CONDA_MPIS / "ompi5", _OPEN_MPI)

DEBIAN = [MPICH, OPEN_MPI]
ALL = [*DEBIAN, INTEL, MPICH5_OFI, MPICH5_UCX, MVAPICH, OPEN_MPI5]
