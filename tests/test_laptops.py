"""The Python package without the program, on a server that is elsewhere."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support.debian import fetched
from support.docs import fenced
from support.program import PROJECT
from support.sharing import write_bundle
from support.tasks import write_files

CLIENT = PROJECT / "tests/support/laptop_client.py"
WINDOWS_PYTHON = "python=3.11.16"


def build_wheel(folder, platform, **env):
    """As pip would on that platform, with no compiler to be found."""
    source = f"""
import platform, sys, sysconfig
from scikit_build_core.build import build_wheel
sysconfig.get_config_vars()
sys.platform = {platform!r}
platform.mac_ver = lambda: ("14.0", ("", "", ""), "arm64")
print(build_wheel({str(folder)!r}))
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", source], cwd=PROJECT, env={"PATH": ""} | env, text=True
    )
    return folder / printed.split()[-1]


def unpack_wheel(wheel, site):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def drive(service, folder, python, **env):
    write_bundle(folder / "my-tasks")
    write_files(folder, {"example.py": fenced("laptops.md", "python"), "client.py": CLIENT.read_text()})
    env |= {
        "ROLLCAGE_URL": service.url,
        "ROLLCAGE_TOKEN": service.token,
        "HOME": str(folder),
        "LANG": "C.UTF-8",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    result = subprocess.run(
        [*python, "client.py"], cwd=folder, env=env, text=True, timeout=600, umask=0o22, **pipes
    )
    assert (result.returncode, result.stdout.split()) == (0, ["Linux", "1.0"]), result.stderr


@pytest.mark.peers
def test_a_build_elsewhere_gives_the_package_alone(service, tmp_path):
    wheels = [
        build_wheel(tmp_path / "macos", "darwin"),
        build_wheel(tmp_path / "asked", "linux", ROLLCAGE_CLIENT_ONLY="1"),
    ]
    for wheel in wheels:
        assert wheel.name.endswith("-py3-none-any.whl")
    site = unpack_wheel(wheels[0], tmp_path / "site")
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == ["rollcage", "rollcage"]
    drive(service, tmp_path / "work", [sys.executable], PYTHONPATH=str(site), PATH="")


def windows_python():
    """conda-forge's, with the package's requirements for Windows in the versions that ./dev pins."""
    pins = (PROJECT / "scripts/requirements.txt").read_text().split()
    pins = [pin for pin in pins if pin.startswith(("aiohttp=", "scikit-build-core=", "urllib3="))]

    def install(folder):
        create = ["micromamba", "create", "-qy", "-c", "conda-forge", "--platform", "win-64"]
        subprocess.run([*create, "--always-copy", "-p", folder / "python", WINDOWS_PYTHON], check=True)
        # Wine has a C runtime of its own, and Windows looks for libraries beside the program.
        for library in [*folder.glob("python/api-ms-*.dll"), *folder.glob("python/ucrtbase.dll")]:
            library.unlink()
        for library in folder.glob("python/Library/bin/*.dll"):
            if not library.name.startswith(("api-ms-", "ucrtbase")):
                shutil.copy(library, folder / "python")
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--upgrade",
            "--only-binary=:all:",
            "--platform=win_amd64",
        ]
        target = ["--python-version=3.11", "--no-compile", "--target", folder / "python/Lib/site-packages"]
        subprocess.run([*pip, *target, *pins], check=True)

    return fetched("windows-python", (WINDOWS_PYTHON, pins), install) / "python/python.exe"


@pytest.mark.peers
@pytest.mark.extended
@pytest.mark.skipif(
    not (shutil.which("wine") and shutil.which("micromamba")), reason="needs wine and micromamba"
)
def test_the_package_under_python_for_windows(service, tmp_path):
    # Without these two, Wine would offer to download them.
    wine = {"WINEPREFIX": str(tmp_path / "wine"), "WINEDLLOVERRIDES": "mscoree=;mshtml=", "WINEDEBUG": "-all"}
    wine |= {"PATH": os.defpath, "HOME": str(tmp_path)}
    python = ["wine", windows_python()]
    [pip] = python[1].parent.glob("Lib/ensurepip/_bundled/pip-*.whl")
    install = [f"Z:{pip}/pip", "install", "--no-index", "--no-build-isolation", "--no-deps", "--no-compile"]
    try:
        command = [*python, *install, "--target", f"Z:{tmp_path}/site", f"Z:{PROJECT}"]
        result = subprocess.run(command, env=wine, input="", capture_output=True, text=True, timeout=600)
        assert "-py3-none-any.whl" in result.stdout, result.stdout + result.stderr
        drive(service, tmp_path / "work", python, PYTHONPATH=f"Z:{tmp_path}/site", **wine)
    finally:
        subprocess.run(["wineserver", "--wait"], env=wine, timeout=120)
