"""What a test needs of the machine. A missing thing is a visible skip, or a failure where all must be there."""

import functools
import json
import os
import shutil

import pytest

from .processes import mpirr


# Set by conftest.py, unless --all is given or tests are named.
is_default_selection = False


def beyond_default(reason):
    if is_default_selection:
        pytest.skip(f"left to --all: {reason}")


def unavailable(reason):
    if os.environ.get("MPIRR_TEST_REQUIRE_ALL"):
        pytest.fail(f"{reason}, and MPIRR_TEST_REQUIRE_ALL forbids skipping", pytrace=False)
    pytest.skip(reason)


def need_program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin") or unavailable(f"{name} is not installed")


@functools.cache
def _rr_probe():
    return json.loads(mpirr("probe-rr").expect(0).stdout)


def need_rr():
    if problem := _rr_probe()["problem"]:
        unavailable(f"rr cannot run here: {problem}")


def has_counters():
    need_rr()
    return _rr_probe()["counters"]
