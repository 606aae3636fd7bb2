"""Where a server is, and the token that it wants."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ._errors import UnauthorizedError


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(repr=False)
    is_private: bool = False
    """This package started it, so a connection to it breaks only when it ends."""

    @property
    def socket_path(self) -> str | None:
        return self.url.removeprefix("unix:") if self.url.startswith("unix:") else None

    @property
    def host(self) -> str:
        return "localhost" if self.socket_path else urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        import ipaddress

        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return f".{self.host}".endswith(".localhost")
        return address.is_loopback or address.is_unspecified

    def find_proxy(self) -> str | None:
        if self.is_local:
            return None
        from urllib.request import getproxies, proxy_bypass

        parts = urlsplit(self.url)
        proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _read_home_token() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    path = os.path.join(os.environ.get("ROLLCAGE_HOME") or os.path.join(state, "rollcage"), "token")
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise UnauthorizedError(
            f"there is no token: pass token= or set $ROLLCAGE_TOKEN ({path}: {error.strerror})"
        ) from None


def named_endpoint(url: str | None, token: str | None) -> Endpoint | None:
    """The server that the arguments or the environment name, if they do."""
    url = url or os.environ.get("ROLLCAGE_URL")
    if not url:
        return None
    bare = Endpoint(url.rstrip("/"), "")
    if not bare.socket_path and not (url.startswith(("http://", "https://")) and bare.host):
        raise ValueError(f"a server's URL is http://HOST:PORT, https://HOST or unix:PATH, not {url!r}")
    if bare.socket_path and sys.platform == "win32":
        raise ValueError("Python has no Unix sockets on Windows; give the server's http://HOST:PORT")
    token = token or os.environ.get("ROLLCAGE_TOKEN")
    # The home folder's token opens this machine's server, so no other host is shown it unasked.
    if not token and not bare.is_local:
        raise UnauthorizedError(f"there is no token for {url}: pass token= or set $ROLLCAGE_TOKEN")
    token = (token or _read_home_token()).strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("a token is one word of printable ASCII")
    return Endpoint(bare.url, token)
