"""Bundles to share, and what the commands say of them."""

import json

from support.program import json_lines
from support.tasks import check, write_files, write_task

ONLINE = {"ROLLCAGE_OFFLINE": "0"}


def write_bundle(folder, card='license = "MIT"\n'):
    """The oracle solves one of its two tasks."""
    write_task(folder / "tasks/easy", solve="touch /done", test=check("test -e /done"))
    write_task(folder / "tasks/hard", test=check("false"))
    return write_files(folder, {"bundle.toml": card})


def cards(rollcage, *arguments):
    return json_lines(rollcage("list", *arguments, "--json").stdout)


def pull(rollcage, *arguments):
    return json.loads(rollcage("pull", *arguments, "--json").stdout)


def rewards(outcomes):
    return {outcome["task"]: outcome["reward"] for outcome in outcomes}


def shelved(rollcage):
    """Bundles, and anything that was left behind on the way in."""
    return [path for path in rollcage.home.glob("bundles/1/*") if path.suffix != ".pin"]
