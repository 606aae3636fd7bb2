"""Writes what a sandbox sent to local files, trusting none of it.

tarfile only reads here. Its extraction filters are missing from some supported Pythons, and check names,
whereas this opens each folder beneath the last and never follows a link. Windows cannot open a
folder, so there no link is made, and none is passed through.
"""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import stat
import sys
import tarfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ._errors import UnsafeArchiveError
from ._options import StrPath
from ._results import Download
from ._transport import PIECE_SIZE, Reader

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Windows would take these for a path, a stream, a device or another name.
_NO_NAME_ON_WINDOWS = re.compile(
    r'[\x00-\x1f<>:"\\|?*]|[. ]$|^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)', re.IGNORECASE
)
_LEADS_ELSEWHERE = 0x20000000  # The "name surrogate" bit of a reparse tag.


class _Inflow(io.RawIOBase):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._pending = memoryview(b"")

    def readinto(self, buffer: WriteableBuffer) -> int:
        self._pending = self._pending or memoryview(self._reader())
        room = memoryview(buffer)
        size = min(len(room), len(self._pending))
        room[:size], self._pending = self._pending[:size], self._pending[size:]
        return size


@contextlib.contextmanager
def _replacing(folder: int | None, name: str) -> Iterator[str]:
    """A name to make something under, which takes the place of `name` only once it is whole.

    With no folder, both are paths.
    """
    draft = os.path.join(os.path.dirname(name), f".rollcage-{os.urandom(8).hex()}")
    try:
        yield draft
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _write(reader: Reader, folder: int | None, name: str, mode: int, modified: float | None = None) -> int:
    """No set-id bit is kept, and only the owner may write."""
    with _replacing(folder, name) as draft:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, mode & 0o755 | 0o600, dir_fd=folder), "wb") as file:
            size = sum(file.write(piece) for piece in iter(reader, b""))
        if modified is not None:
            with contextlib.suppress(OSError, OverflowError, ValueError):
                os.utime(draft, (modified, modified), dir_fd=folder)
    return size


@contextlib.contextmanager
def _descend(root: StrPath, names: Sequence[str] = ()) -> Iterator[int]:
    """Opens a folder beneath the root, and makes what is missing."""
    flags = os.O_RDONLY | os.O_DIRECTORY
    folder = os.open(root, flags)
    try:
        for name in names:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, 0o755, dir_fd=folder)
            try:
                above, folder = folder, os.open(name, flags | os.O_NOFOLLOW, dir_fd=folder)
            except OSError as error:
                if error.errno in (errno.ENOTDIR, errno.ELOOP):
                    raise UnsafeArchiveError(f"a link or file is in the way of {'/'.join(names)!r}") from None
                raise
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _split_inside(path: str) -> list[str]:
    if path.startswith("/") or ".." in _split(path):
        raise UnsafeArchiveError(f"{path!r} lies outside the folder")
    return _split(path)


def _stays_inside(target: str, depth: int) -> bool:
    """A link may climb only at first, through real folders: after another link, `..` could be anywhere."""
    names = _split(target)
    climbs = names.count("..")
    return not target.startswith("/") and climbs <= depth and names[:climbs] == [".."] * climbs


def _link_again(root: StrPath, source: list[str], folder: int, name: str) -> bool:
    """A hard link to a symbolic one would move that to another depth, so only files get them."""
    with _descend(root, source[:-1]) as origin:
        try:
            if not stat.S_ISREG(os.lstat(source[-1], dir_fd=origin).st_mode):
                return False
        except FileNotFoundError:
            return False
        with _replacing(folder, name) as draft:
            os.link(source[-1], draft, src_dir_fd=origin, dst_dir_fd=folder, follow_symlinks=False)
    return True


def _place(archive: tarfile.TarFile, member: tarfile.TarInfo, root: StrPath) -> int | None:
    """The bytes written, or None if the member is left out."""
    names = _split_inside(member.name)
    if member.isdir():
        with _descend(root, names):
            return 0
    if not names:
        raise UnsafeArchiveError("a file would replace the folder itself")
    with _descend(root, names[:-1]) as folder:
        if member.isfile() and (content := archive.extractfile(member)):
            return _write(lambda: content.read(PIECE_SIZE), folder, names[-1], member.mode, member.mtime)
        if member.issym() and _stays_inside(member.linkname, len(names) - 1):
            with _replacing(folder, names[-1]) as draft:
                os.symlink(member.linkname, draft, dir_fd=folder)
            return 0
        if member.islnk() and (source := _split_inside(member.linkname)):
            return 0 if _link_again(root, source, folder, names[-1]) else None
    return None


def _descend_on_windows(root: StrPath, names: Sequence[str]) -> str:
    path = os.fspath(root)
    for name in names:
        path = os.path.join(path, name)
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)
        status = os.lstat(path)
        # A junction is a link that passes for a folder.
        if not stat.S_ISDIR(status.st_mode) or getattr(status, "st_reparse_tag", 0) & _LEADS_ELSEWHERE:
            raise UnsafeArchiveError(f"a link or file is in the way of {'/'.join(names)!r}")
    return path


def _place_on_windows(archive: tarfile.TarFile, member: tarfile.TarInfo, root: StrPath) -> int | None:
    names = _split_inside(member.name)
    if any(map(_NO_NAME_ON_WINDOWS.search, names)):
        return None
    if member.isdir():
        _descend_on_windows(root, names)
        return 0
    if not names:
        raise UnsafeArchiveError("a file would replace the folder itself")
    if not (member.isfile() and (content := archive.extractfile(member))):
        return None
    path = os.path.join(_descend_on_windows(root, names[:-1]), names[-1])
    return _write(lambda: content.read(PIECE_SIZE), None, path, member.mode, member.mtime)


def _would_replace_another(member: tarfile.TarInfo, root: StrPath, placed: dict[str, str]) -> bool:
    """On macOS and Windows, two names that differ in case are usually one file."""
    key = member.name.casefold()
    if member.isdir() or placed.get(key, member.name) == member.name:
        return False
    try:
        return os.path.samestat(*(os.lstat(os.path.join(root, name)) for name in (placed[key], member.name)))
    except OSError:
        return False


def unpack(reader: Reader, root: StrPath) -> Download:
    os.makedirs(root, exist_ok=True)
    place = _place_on_windows if sys.platform == "win32" else _place
    size, skipped = 0, []
    placed: dict[str, str] = {}
    try:
        with tarfile.open(fileobj=_Inflow(reader), mode="r|") as archive:
            for member in archive:
                written = (
                    None if _would_replace_another(member, root, placed) else place(archive, member, root)
                )
                if written is None:
                    skipped.append(member.name)
                else:
                    placed[member.name.casefold()] = member.name
                size += written or 0
    except tarfile.TarError as error:
        raise UnsafeArchiveError(f"the folder's archive is damaged: {error}") from None
    # A transfer that broke between two members looks whole to tarfile.
    while reader():
        pass
    return Download(size=size, skipped=tuple(skipped))


def save(reader: Reader, path: StrPath, mode: int) -> Download:
    above, name = os.path.split(os.path.realpath(path))
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "give the file's own path, not its folder's", os.fspath(path))
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device is written, not replaced.
        with open(path, "wb") as file:
            return Download(size=sum(file.write(piece) for piece in iter(reader, b"")), skipped=())
    os.makedirs(above, exist_ok=True)
    return Download(size=_write(reader, None, os.path.join(above, name), mode), skipped=())
