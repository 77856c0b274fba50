import pytest

from harness import MPIRR, Mpi
from harness.slurm import running_slurm


@pytest.fixture(scope="session")
def slurm():
    with running_slurm() as cluster:
        yield cluster


def pytest_sessionstart():
    if not MPIRR.exists():
        pytest.exit(f"{MPIRR} is missing: run scripts/build, or set MPIRR_BUILD", returncode=1)


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Mpi) else None
