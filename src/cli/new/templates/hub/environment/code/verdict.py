"""Waits for the rubric, and fails with the cause if it has written no reward."""

import json
import socket
import sys

from links import VERDICT_SOCKET

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as host:
        try:
            host.connect(VERDICT_SOCKET)
            problem = json.loads(host.makefile().readline())["problem"]
        except (OSError, ValueError):
            problem = "the package's process has died"
    sys.exit(problem or 0)
