"""By default the tests use Debian's MPI of each ABI under its own launcher, and those marked `slow` are left out.

With --all, or when files, tests, -k or -m choose among them, nothing is.
"""

import os
import zlib

import pytest

from harness import ALL, MPIRR, Mpi, requirements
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


def pytest_collection_modifyitems(items):
    """With MPIRR_TEST_SAMPLE_MPIS, a test that repeats on three or more of the builds beyond Debian's and Intel's
    takes one of them, always the same. test_builds.py takes them all."""
    cases = {}
    for item in items:
        mpi = item.callspec.params.get("mpi") if hasattr(item, "callspec") else None
        if "MPIRR_TEST_SAMPLE_MPIS" in os.environ and mpi in ALL[3:] and item.path.name != "test_builds.py":
            cases.setdefault(item.originalname, {}).setdefault(mpi.name, []).append(item)
    for test, builds in cases.items():
        if len(builds) >= 3:
            del builds[list(builds)[zlib.crc32(test.encode()) % len(builds)]]
            for item in sum(builds.values(), []):
                item.add_marker(pytest.mark.skip("MPIRR_TEST_SAMPLE_MPIS gives this test another build"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("slow"):
        requirements.beyond_default("marked slow")


def pytest_sessionstart():
    if not MPIRR.exists():
        pytest.exit(f"{MPIRR} is missing: run scripts/build, or set MPIRR_BUILD", returncode=1)


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Mpi) else None
