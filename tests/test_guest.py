"""The whole suite of the native sandbox, on Debian's kernel with cgroup v2. `./dev test guest` runs it."""

import os
import platform
import shlex

import pytest
from support.guest import USERS, assert_passed, run_guest

pytestmark = [
    pytest.mark.peers,
    pytest.mark.extended,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64"),
]

SUITE = (
    "limits isolation lifetime shell sandbox_commands grading checkpoints without_criu neighbours ports "
    "network network_grading network_traffic host_image image_layers sidecars doctor"
)
PACKAGES = ("curl", "gcc", "git", "libc6-dev", "openssl", "wget", "zstd")


@pytest.mark.parametrize("user", USERS)
def test_the_native_suite_passes(tmp_path, user):
    chosen = shlex.split(os.environ.get("GUEST_TESTS", ""))
    tests = chosen or [f"tests/test_{name}.py" for name in SUITE.split()]
    sections = run_guest(tmp_path, tests=tests, users=[user], packages=PACKAGES, seconds=6 * 3600)
    assert_passed(sections[f"pytest-{user}"])
