"""Runs benchmarks. Each states its targets as ratios to a peer that is measured in the same run."""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import audit
import cluster
import density
import explorer
import image
import latency
import overlap
import rollout
import sandbox
import sdk
import world
import world_episodes
from measure import Target

BENCHMARKS: dict[str, Callable[[Path, int], list[Target]]] = {
    "sandbox": sandbox.run,
    "image": image.run,
    "latency": latency.run,
    "density": density.run_alive,
    "parking": density.run_parked,
    "sdk": sdk.run,
    "world": world.run,
    "episodes-world": world_episodes.run,
    "audit": audit.run,
    "overlap": overlap.run,
    "rollout": rollout.run,
    "cluster": cluster.run,
    "explorer": explorer.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help="the benchmark to run; all by default")
    parser.add_argument("-j", "--parallel", type=int, default=4 * len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    print(f"Linux {platform.release()}, {len(os.sched_getaffinity(0))} cores, {options.parallel} at a time")
    targets: list[Target] = []
    for name in [options.name] if options.name else BENCHMARKS:
        # /var/tmp is on a disk, as scratch is by default; /tmp may be in memory.
        with tempfile.TemporaryDirectory(prefix="rollcage-bench-", dir="/var/tmp") as folder:
            targets += BENCHMARKS[name](Path(folder), options.parallel)

    print()
    for target in targets:
        print(target)
    return 0 if all(target.met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
