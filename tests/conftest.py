"""By default the tests use Debian's MPI of each ABI under its own launcher, and those marked `slow` are left out.

With --all, or when files, tests, -k or -m choose among them, nothing is.
"""

import pytest

from harness import MPIRR, Mpi, requirements
from harness.slurm import running_slurm


@pytest.fixture(scope="session")
def slurm():
    requirements.beyond_default("Slurm")
    with running_slurm() as cluster:
        yield cluster


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also the other MPI builds, Slurm, and the tests marked slow")


def pytest_configure(config):
    option = config.option
    requirements.is_default_selection = not (option.all or option.file_or_dir or option.keyword or option.markexpr)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("slow"):
        requirements.beyond_default("marked slow")


def pytest_sessionstart():
    if not MPIRR.exists():
        pytest.exit(f"{MPIRR} is missing: run scripts/build, or set MPIRR_BUILD", returncode=1)


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Mpi) else None
