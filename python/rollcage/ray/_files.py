"""The run's files on their way to the nodes. Each keeps its absolute path, under a root of the node's."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Collection
from pathlib import Path


def pack(paths: Collection[str], most: int) -> bytes:
    known = set(paths)
    size = 0

    def admit(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        nonlocal size
        path = Path("/", entry.name)
        if entry.isdev() or (path.name == ".git" and str(path.parent) in known):
            return None
        # Any other absolute link is a task's own, and means a path in its sandbox.
        if entry.issym() and os.path.isabs(entry.linkname) and os.path.realpath(path) in known:
            entry.linkname = os.path.relpath(os.path.realpath(path), path.parent)
        size += entry.size
        if size > most:
            raise ValueError(
                f"with {path}, the run's files pass {most} bytes (cluster.copy_size); raise that, "
                "or set cluster.shared_files if the nodes have the same paths"
            )
        return entry

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path in sorted(known):
            if known.isdisjoint(map(str, Path(path).parents)):
                archive.add(path, filter=admit)
    return packed.getvalue()


def unpack(packed: bytes, root: str) -> None:
    """The archive is the driver's own, and modes and links are part of a task."""
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extraction_filter = lambda entry, _: entry
        for entry in archive:
            entry.uid, entry.gid, entry.uname, entry.gname = os.geteuid(), os.getegid(), "", ""
        archive.extractall(root)
