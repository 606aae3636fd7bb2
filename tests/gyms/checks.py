"""For the scripts here, which run beside the frameworks' packages and have no pytest."""

import contextlib
import io
import os
import re
import sys

from support.docs import fenced
from support.gyms import kill_sandbox

MARK = "sleep 86399"
LEAVE_MARK = {"command": f"{MARK} > /dev/null 2>&1 &"}
ODD_STEP = {"action": {"push": [0.25], "pair": [5, [0, 0]], "word": "go"}}
WRITE_SEVEN = {"command": "echo 7 > number; cat number"}


@contextlib.contextmanager
def raises(kind, text):
    try:
        yield
    except kind as error:
        message = str(error)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")
    assert text in message, message


def kill_marked_sandbox(words=MARK):
    kill_sandbox(os.getpid(), words.replace(" ", "\0"))


def run_example(page, index, names, edit=lambda code: code):
    """It must print what its comments say."""
    code = fenced(page, "python", index)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(edit(code), names)
    assert printed.getvalue().splitlines() == re.findall(r"print\(.*\)  # (.*)", code), printed.getvalue()


def run_checks(names, call=lambda check: check()):
    """Each function whose name starts with check_, or those that the command line names."""
    for name in sys.argv[1:] or [name for name in names if name.startswith("check_")]:
        call(names[name])
        print(name, flush=True)
