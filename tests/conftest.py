import pytest

from harness import MPIRR, Mpi


def pytest_sessionstart():
    if not MPIRR.exists():
        pytest.exit(f"{MPIRR} is missing: run scripts/build, or set MPIRR_BUILD", returncode=1)


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Mpi) else None
