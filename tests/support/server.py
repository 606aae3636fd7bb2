"""A real `rollcage serve` on loopback, and a plain HTTP client for it."""

import base64
import http.client
import json
import re
import socket
import time
from urllib.parse import urlencode

TOKEN = "e2b_0123456789abcdef0123456789abcdef01234567"


def eventually(probe, seconds=30):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost", timeout=120)
        self.path = path

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self.path)


class Server:
    command = "serve"
    announces = "listening on (.*)\n"

    def __init__(self, rollcage, *flags, listen="127.0.0.1:0", env=None):
        self.rollcage = rollcage
        self.log = rollcage.folder / f"server-{time.monotonic_ns()}.log"
        env = {"ROLLCAGE_TOKEN": TOKEN} if env is None else env
        with self.log.open("w") as log:
            self.process = rollcage.start(self.command, "--listen", listen, *flags, env=env, stderr=log)
        self.announcement = self.process.stdout.readline()
        found = re.fullmatch(self.announces, self.announcement)
        assert found, self.log.read_text()
        self.url = found[1]
        self.token = env.get("ROLLCAGE_TOKEN") or (rollcage.home / "token").read_text().strip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Checks that it drains, and that no sanitizer spoke."""
        was_running = self.process.poll() is None
        self.process.terminate()
        try:
            self.process.communicate(timeout=60)
        finally:
            self.process.kill()
        reports = "".join(path.read_text() for path in self.rollcage.folder.glob("sanitizer.*"))
        assert "ERROR" not in reports, reports
        assert self.process.returncode in ((0,) if was_running else (0, -9)), self.log.read_text()[-3000:]

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def warnings(self):
        """Those of the log, except about what this host cannot enforce."""
        messages = [event["message"] for event in self.events() if event["event"] == "warning"]
        return [message for message in messages if "rollcage doctor" not in message]

    def connect(self):
        if self.url.startswith("unix:"):
            return UnixConnection(self.url.removeprefix("unix:"))
        return http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=120)

    def send(self, method, route, body=None, *, headers=None, connection=None, **query):
        """The response, unread. A dict or list is sent as JSON, and a header of None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        if not connection:
            connection = self.connect()
            headers.setdefault("Connection", "close")
        query = {
            name: str(value).lower() if isinstance(value, bool) else value for name, value in query.items()
        }
        connection.request(
            method,
            route + ("?" + urlencode(query, doseq=True) if query else ""),
            json.dumps(body) if isinstance(body, dict | list) else body,
            {name: value for name, value in headers.items() if value is not None},
        )
        return connection.getresponse()

    def __call__(self, method, route, body=None, *, status=None, **options):
        """The answer, parsed if it is JSON. Its status must be `status`, or else a success."""
        with self.send(method, route, body, **options) as response:
            content = response.read()
        assert response.status == status if status else response.status < 300, (response.status, content)
        return json.loads(content) if response.getheader("Content-Type") == "application/json" else content

    def create(self, **terms):
        return Box(self, self("POST", "/v1/sandboxes", terms, status=201))

    def ids(self, **query):
        return [sandbox["id"] for sandbox in self("GET", "/v1/sandboxes", **query)["sandboxes"]]

    def metric(self, name):
        lines = self("GET", "/metrics").decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(name + " "))


class Box:
    """One sandbox. Call it as the server is called, with the route's end."""

    def __init__(self, server, facts):
        self.server = server
        self.facts = facts
        self.id = facts["id"]
        self.route = f"/v1/sandboxes/{self.id}"

    def __call__(self, method, route="", body=None, **options):
        return self.server(method, self.route + route, body, **options)

    def exec(self, command, **more):
        return self("POST", "/exec", {"command": command, **more})

    def out(self, command, **more):
        """What a command prints. It must succeed."""
        result = self.exec(command, **more)
        assert result["status"] == 0, result
        return result["stdout"]

    def shell(self, command, **more):
        return self("POST", "/shell", {"command": command, **more})["output"]

    def fork(self, **terms):
        return [Box(self.server, facts) for facts in self("POST", "/fork", terms, status=201)["sandboxes"]]

    def lines(self, method, route, body=None, **options):
        """Each event of a streamed answer as it comes, with any data decoded."""
        with self.server.send(method, self.route + route, body, **options) as response:
            assert response.status == 200, response.read()
            for event in map(json.loads, response):
                yield event | ({"data": base64.b64decode(event["data"])} if "data" in event else {})
