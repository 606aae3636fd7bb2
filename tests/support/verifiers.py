"""verifiers' pinned releases, and an index on loopback from which a sandbox installs them."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from support.debian import fetched
from support.host import descendants, read_proc, stat_fields
from support.pins import install_pins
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
        yield [
            "--requirements",
            pins,
            *(f"--pip={option}" for option in [*options, "--trusted-host=wheels.test"]),
        ]
        server.shutdown()


def host_python():
    """An interpreter outside any sandbox, with verifiers 0.4."""

    def install(folder):
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", folder], check=True)
        install_pins(folder / "bin/python", PINS, "--requirement", BUILD_PINS)

    return fetched("verifiers", (PINS.read_text(), BUILD_PINS.read_text()), install) / "bin/python"


def by_case(scripts):
    """A step for the model server. A conversation that says `Case NAME` gets that list's steps in turn."""

    def answer(request):
        messages = request.body["messages"]
        script = scripts[case_of(request)]
        turn = sum(message["role"] == "assistant" for message in messages)
        step = script[min(turn, len(script) - 1)]
        return step(request) if callable(step) else step

    return answer


def case_of(request):
    found = re.search(r"Case (\w+)", json.dumps(request.body["messages"]))
    return found and found[1]


def last_told(model, case):
    """The last message that the model got in that case."""
    return [request for request in model.requests if case_of(request) == case][-1].body["messages"][-1]


def depth(pid):
    """Of its pid namespace."""
    return len(re.search(r"^NSpid:(.*)", read_proc(pid, "status"), re.MULTILINE)[1].split())


def kill_sandbox_of(root, marker):
    """Kills the sandbox, beneath the process `root`, in which `sleep MARKER` runs."""
    [pid] = [pid for pid, _ in descendants(root) if read_proc(pid, "cmdline") == f"sleep\0{marker}\0"]
    # The launcher's pid namespace lies between ours and the guest's.
    while depth(parent := int(stat_fields(pid)[1])) > depth(root) + 1:
        pid = parent
    os.kill(pid, signal.SIGKILL)
