"""What a laptop's user does with the package. It runs as a program, under this Python and under Windows'."""

import asyncio
import io
import os
import sys
import tarfile
from pathlib import Path, PureWindowsPath

import rollcage
from rollcage import _unpacking

IS_WINDOWS = sys.platform == "win32"


def failure(call, kind):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError("it did not fail")


def needs_the_program():
    url = os.environ.pop("ROLLCAGE_URL")
    cause = "it is not installed" if sys.platform == "linux" else "runs only on Linux"
    message = failure(lambda: rollcage.Sandbox().run("true"), rollcage.ServerStartError)
    assert cause in message
    assert "$ROLLCAGE_URL" in message
    os.environ["ROLLCAGE_URL"] = url
    assert "rollcage.World needs the program" in failure(
        lambda: rollcage.World("mail"), rollcage.ServerStartError
    )


def moves_files(box):
    Path("sent/deep").mkdir(parents=True)
    Path("sent/deep/größe.bin").write_bytes(b"one\r\ntwo\n\x1a")
    box.files.upload("sent", PureWindowsPath("/tmp/in"))
    assert box.run("stat -c %a deep deep/*", workdir=PureWindowsPath("/tmp/in")).stdout.split() == [
        "755",
        "644",
    ]

    odd = ["..\\out", "NUL.txt", "a:b", "dot."]
    box.run(["touch", "--", *odd], workdir="/tmp/in", check=True)
    box.run("ln -s deep link; echo 1 > Case; echo 2 > case", workdir="/tmp/in", check=True)
    skipped = box.files.download("/tmp/in", "got").skipped
    assert Path("got/deep/größe.bin").read_bytes() == b"one\r\ntwo\n\x1a"
    lost = {name.removeprefix("./").lower() for name in skipped}
    assert lost == ({*map(str.lower, odd), "link", "case"} if IS_WINDOWS else set()), skipped
    assert not Path("out").exists()
    box.files.download("/tmp/in/case", "single/file")
    assert Path("single/file").read_bytes() == b"2\n"


def refuses_a_way_out():
    for name in ("../out", "/out", "deep/größe.bin/out"):
        tar = io.BytesIO()
        with tarfile.open(fileobj=tar, mode="w") as archive:
            archive.addfile(tarfile.TarInfo(name))
        tar.seek(0)
        failure(lambda tar=tar: _unpacking.unpack(tar.read, "got"), rollcage.UnsafeArchiveError)


async def works_under_asyncio():
    async with rollcage.AsyncSandbox() as box:
        assert (await box.run("echo hi")).stdout == "hi\n"


if __name__ == "__main__":
    needs_the_program()
    with rollcage.Sandbox() as sandbox:
        moves_files(sandbox)
    refuses_a_way_out()
    asyncio.run(works_under_asyncio())
    exec(Path("example.py").read_text())
