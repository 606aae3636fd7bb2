"""Local files and folders as streams of bytes, in bounded memory."""

from __future__ import annotations

import os
import re
import stat
import sys
import tarfile
from collections.abc import Iterator

from ._options import StrPath
from ._transport import PIECE_SIZE

# As `rollcage push` leaves them out.
_NOT_OF_A_BUNDLE = re.compile(r"\.(git|env|env\..*|venv|DS_Store)")


def permissions(mode: int) -> int:
    """Windows has none, and reports that anyone may write."""
    return stat.S_IMODE(mode) & (0o755 if sys.platform == "win32" else 0o7777)


def pieces(path: StrPath) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(PIECE_SIZE):
            yield piece


def _content(path: str, size: int) -> Iterator[bytes]:
    """Exactly the size that the header gave, with padding."""
    padding = bytes(-size % tarfile.BLOCKSIZE)
    with open(path, "rb", buffering=0) as file:
        while size > 0:
            if not (piece := file.read(min(size, PIECE_SIZE))):
                raise OSError(f"{path} shrank while it was being uploaded")
            size -= len(piece)
            yield piece
    yield padding


def _entries(folder: StrPath, prefix: str, is_bundle: bool) -> Iterator[bytes]:
    """Links are kept as links. Sockets, pipes and devices are left out."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if is_bundle and not prefix and _NOT_OF_A_BUNDLE.fullmatch(entry.name):
            continue
        status = entry.stat(follow_symlinks=False)
        header = tarfile.TarInfo(prefix + entry.name)
        header.mode, header.mtime = permissions(status.st_mode), int(status.st_mtime)
        if is_bundle:
            header.mode, header.mtime = 0o755 if header.mode & stat.S_IXUSR else 0o644, 0
        if stat.S_ISDIR(status.st_mode):
            header.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(status.st_mode):
            header.type, header.linkname = tarfile.SYMTYPE, os.readlink(entry.path).replace(os.sep, "/")
        elif stat.S_ISREG(status.st_mode):
            header.size = status.st_size
        else:
            continue
        # GNU's format holds a name as its bytes, whatever they are.
        yield header.tobuf(tarfile.GNU_FORMAT)
        if header.isdir():
            yield from _entries(entry.path, f"{header.name}/", is_bundle)
        elif header.isfile():
            yield from _content(entry.path, header.size)


def pack(folder: StrPath, *, is_bundle: bool = False) -> Iterator[bytes]:
    """A tar of what the folder holds. A bundle's has no times, so the same files give the same bytes."""
    pending = bytearray()
    for piece in _entries(folder, "", is_bundle):
        pending += piece
        if len(pending) >= PIECE_SIZE:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)
