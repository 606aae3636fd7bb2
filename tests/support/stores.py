"""Homes that share a store."""

import os
import time

from support.catalog import sql
from support.images import write_busybox_root
from support.program import Rollcage, json_lines
from support.tasks import check, write_task

# More than fits in a row of the catalog, so that it becomes an object.
BIG = "head -c 100000 /dev/urandom > /tmp/big; cp /tmp/big /tmp/twin"
IS_BIG = "cmp /tmp/big /tmp/twin"


class Homes:
    """Makes a new home at each call, with the given lines in its [store] table."""

    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "store"
        self.table = f'objects = "{self.store}"'
        self.env = {}
        self.made = []

    def __call__(self, more="retry_seconds = 0"):
        home = Rollcage(self.folder / f"home-{len(self.made)}")
        home.configure(f"[store]\n{self.table}\n{more}\n")
        home.env |= self.env
        self.made.append(home)
        return home

    def keys(self, start=""):
        paths = (str(path.relative_to(self.store)) for path in self.store.rglob("*") if path.is_file())
        return sorted(path for path in paths if path.startswith(start))

    def age(self, days):
        """Makes all that the folder holds so old."""
        moment = time.time() - days * 86400
        for key in self.keys():
            os.utime(self.store / key, (moment, moment))


def unsent(home):
    return sorted(kind for [kind] in sql(home, "SELECT kind FROM unsent"))


def outcomes(home, run):
    return json_lines(home("show", run, "--json").stdout)


def share_everything(homes, filler=0):
    """One home imports an image and keeps an episode, and another goes on from them. Returns the outcome."""
    first, second = homes(), homes()
    root = write_busybox_root(homes.folder / "root")
    (root / "filler").write_bytes(os.urandom(filler))
    task = write_task(homes.folder / "task", image="tiny", solve=BIG, test=check(IS_BIG))
    first("image", "import", "tiny", root)
    kept = first.run_one(task, "--keep")

    went_on = second.run_one(task, "--agent", "nop", "--from", kept["episode"][:8])
    assert (kept["reward"], went_on["reward"], went_on["from"]) == (1, 1, kept["episode"])
    assert second("image", "list", "--json").stdout == first("image", "list", "--json").stdout.replace(
        '"cached":false', '"cached":true'
    )
    for name in went_on["episode"], went_on["run"][:8]:
        assert first("show", name, "--json").stdout == second("show", name, "--json").stdout
    assert (unsent(first), unsent(second)) == ([], [])
    return kept
