"""Makes the wheels and the .deb from a finished build, in its folder dist. ./dev package runs this.

auditwheel would put a Python script in front of the program, and cannot see a library that loads on first
use. So the libraries are gathered here, unchanged, and the wheel's tag comes from the glibc that they need.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core.build import build_wheel

# Every manylinux host has these.
SYSTEM_LIBRARIES = re.compile(r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt))\.so\.\d+")
# Headers that stand for code which the program's link does not name: the launcher's and the keeper's static
# libraries, toml++ and llhttp.
COMPILED_IN = (
    "/usr/include/stdio.h",
    "/usr/include/uv.h",
    "/usr/include/archive.h",
    "/usr/include/openssl/sha.h",
    "/usr/include/toml++/toml.h",
    "/usr/include/llhttp.h",
    "/usr/share/llhttp/llhttp.c",
)
COMMON_LICENCES = Path("/usr/share/common-licenses")


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})


def linked_libraries(program: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/\S+)", output("ldd", program))
    return {name: Path(path) for name, path in found if not SYSTEM_LIBRARIES.fullmatch(Path(name).name)}


def needed_libraries(program: Path) -> dict[str, Path]:
    """By the names that the loader will ask for."""
    libraries = linked_libraries(program)
    stubs = program.with_name(f"{program.name}-stubs.S")
    for name in set(re.findall(r"lazy_stub \w+, (\S+)", stubs.read_text() if stubs.exists() else "")):
        path = Path(output("cc", f"-print-file-name={name}").strip())
        libraries |= {name: path, **linked_libraries(path)}
    return libraries


def static_parts(program: Path) -> list[Path]:
    archives = re.findall(r"^(/(?:usr|lib)/\S+\.a)\(", program.with_suffix(".map").read_text(), re.MULTILINE)
    return [path for path in map(Path, {*archives, *COMPILED_IN}) if path.exists()]


def packages_of(files: list[Path]) -> list[str]:
    """dpkg may know a file under /lib though it lies in /usr/lib."""
    names = {str(file.resolve()) for file in files}
    query = ["dpkg-query", "--search", *names, *(name.removeprefix("/usr") for name in names)]
    listing = subprocess.run(query, text=True, capture_output=True, check=False).stdout
    owners = {path: owner for owner, path in re.findall(r"^(\S+): (/.*)$", listing, re.MULTILINE)}
    return sorted({owners.get(name) or owners[name.removeprefix("/usr")] for name in names})


def notices(files: list[Path]) -> str:
    """The copyright file of each file's package, and the licences to which those refer."""
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    text = (
        f"Rollcage is under the Apache License 2.0. It comes with unchanged code from these packages of\n"
        f"{system}, whose archive has the source of each under the name and version given here.\n"
    )
    for package in packages_of(files):
        source = output("dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}", package)
        name = package.split(":")[0]
        text += f"\n===== {name}, from {source} =====\n\n"
        text += Path("/usr/share/doc", name, "copyright").read_text(errors="replace")
    for licence in sorted(COMMON_LICENCES.iterdir()):
        if f"common-licenses/{licence.name}" in text:
            text += f"\n===== {licence} =====\n\n{licence.read_text()}"
    return text


def platform_tag(files: list[Path]) -> str:
    versions = re.findall(r"\*UND\*.*GLIBC_2\.(\d+)", output("objdump", "--dynamic-syms", *files))
    return f"manylinux_2_{max(map(int, versions))}_{platform.machine()}"


def make_wheel(build: Path, dist: Path) -> None:
    program = build / "rollcage-portable"
    libraries = needed_libraries(program)
    with tempfile.TemporaryDirectory(dir=build) as folder:
        stage = Path(folder)
        shutil.copytree(build / "share", stage / "share")
        (stage / "bin").mkdir()
        (stage / "lib/rollcage").mkdir(parents=True)
        shutil.copy(program, stage / "bin/rollcage")
        for name, path in libraries.items():
            shutil.copy(path, stage / "lib/rollcage" / name)
        (stage / "THIRD-PARTY").write_text(notices([*libraries.values(), *static_parts(program)]))
        settings: dict[str, str | list[str]] = {
            "cmake.source-dir": "packaging/wheel",
            "cmake.define.STAGE": str(stage),
            "wheel.tags": f"py3-none-{platform_tag([program, *libraries.values()])}",
            "install.strip": "false",
            "cmake.args": "--no-warn-unused-cli",
        }
        build_wheel(str(dist), settings)


def make_client_wheel(dist: Path) -> None:
    """pip takes this one wherever the other does not fit."""
    build_wheel(str(dist), {"wheel.cmake": "false", "wheel.platlib": "false"})


def make_deb(build: Path, dist: Path) -> None:
    (build / "copyright").write_text(notices(static_parts(build / "rollcage")))
    subprocess.run(["cpack", "--config", build / "CPackConfig.cmake", "-B", dist], check=True)
    shutil.rmtree(dist / "_CPack_Packages")


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    dist = build / "dist"
    os.umask(0o022)
    shutil.rmtree(dist, ignore_errors=True)
    dist.mkdir()
    make_wheel(build, dist)
    make_client_wheel(dist)
    make_deb(build, dist)
    print(*sorted(dist.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
