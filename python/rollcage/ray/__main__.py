"""The engine starts this with a socket as standard input. _bridge.py lists what they say on it."""

import socket

from ._bridge import main

main(socket.socket(fileno=0))
