"""verifiers' pinned releases, and an index on loopback from which a sandbox installs them."""

import contextlib
import functools
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from support.debian import fetched
from support.program import PROJECT

FOLDER = PROJECT / "tests/verifiers"
PINS = FOLDER / "requirements.txt"
OLDER_PINS = FOLDER / "older-requirements.txt"
BUILD_PINS = FOLDER / "build-requirements.txt"
PYTHON = "/usr/bin/python3"  # That of the image `host`.


def pip(*arguments, python=PYTHON):
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "--quiet", *arguments], check=True)


def wheels(pins):
    """A folder with the wheels of a requirements file, and those that build a package."""

    def download(folder):
        pip("download", "--no-deps", "--only-binary=:all:", "-d", folder, "-r", pins, "-r", BUILD_PINS)

    return fetched("verifiers-wheels", (pins.read_text(), BUILD_PINS.read_text()), download)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def index_of(rollcage, pins):
    """Gives the flags with which `new hub` installs those pins, and asks no other index."""
    handler = functools.partial(QuietHandler, directory=wheels(pins))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        rollcage.configure(f'[network.hosts]\n"wheels.test" = "127.0.0.1:{server.server_port}"\n')
        options = ["--no-index", f"--find-links=http://wheels.test:{server.server_port}/"]
        yield ["--requirements", pins, *(f"--pip={option}" for option in [*options, "--trusted-host=wheels.test"])]
        server.shutdown()
