"""What installing the package adds to its modules, made from pyproject.toml without building a wheel."""

import tomllib

from support.program import PROJECT
from support.tasks import write_files

DECLARED = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]


def write_metadata(folder):
    """A folder for PYTHONPATH, in which hosts find the plugins."""
    groups = [
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in DECLARED["entry-points"].items()
    ]
    files = {"METADATA": "Name: rollcage\nVersion: 0\n", "entry_points.txt": "".join(groups)}
    write_files(folder / "rollcage-0.dist-info", files)
    return folder


def write_scripts(folder, python, *path):
    """A folder for PATH, whose programs find their modules in `path`."""
    for name, target in DECLARED["scripts"].items():
        module, function = target.split(":")
        lines = [f"#!{python}", "import sys", f"sys.path[:0] = {[*map(str, path)]}", f"import {module}"]
        write_files(folder, {name: "\n".join([*lines, f"sys.exit({module}.{function}())\n"])})
        (folder / name).chmod(0o755)
    return folder
