"""What the tests of referees and of the environment frameworks share."""

import os
import signal

from support.host import descendants, is_running, read_proc, stat_fields, wait_for


def kill_sandbox(root, word):
    """Kills the one sandbox under the process `root` that runs a command with `word` in it."""

    def find():
        return [pid for pid, _ in descendants(root) if word in read_proc(pid, "cmdline")]

    def depth(pid):
        return len(next(line for line in read_proc(pid, "status").splitlines() if "NSpid" in line).split())

    pid = wait_for(find)[-1]
    # Above the guest is the launcher, which is one pid namespace below the engine.
    while depth(parent := int(stat_fields(pid)[1])) > depth(root) + 1:
        pid = parent
    guest = (pid, stat_fields(pid)[19])
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not is_running(guest))
