"""The actor. It starts even where this package is missing, to say so and to keep the node's one place."""

from __future__ import annotations

import threading
from typing import Any

import ray


def make_actor_class() -> type:
    """Ray sends a class that is made in a function whole, and not by its name."""

    class Node:
        def __init__(self) -> None:
            self._holder: Any = None
            self._stopped = threading.Event()

        def start(self, start: dict[str, Any], files: bytes) -> dict[str, str]:
            """Gives the node's `host`, with what Holder.start() does."""
            host = ray.util.get_node_ip_address()
            self._stopped.clear()
            try:
                from rollcage.ray._node import Holder
            except ImportError as error:
                return {"host": host, "error": f"it needs `pip install 'rollcage[ray]'`: {error}"}
            self._holder = self._holder or Holder()
            return {"host": host, **self._holder.start(host, start, files)}

        def wait(self) -> None:
            """Returns when the server has ended, or if it could not start, at the next stop()."""
            if not (self._holder and self._holder.wait()):
                self._stopped.wait()

        def stop(self) -> None:
            self._stopped.set()
            if self._holder:
                self._holder.stop()

    return Node
