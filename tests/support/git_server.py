"""Git repositories, and Git's own CGI program on loopback."""

import subprocess
from http.server import BaseHTTPRequestHandler


def git(folder, *words):
    author = ["-c", "user.name=tests", "-c", "user.email=tests@localhost"]
    return subprocess.check_output(["git", *author, *words], cwd=folder, text=True, env={}).strip()


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Tasks")
    return git(folder, "rev-parse", "HEAD")


class GitHandler(BaseHTTPRequestHandler):
    """Serves the repositories under its server's `root`."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": self.server.root,
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        output = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return self.answer(int(headers.pop("Status", "200")[:3]), headers.items(), content)

    def do_POST(self):
        self.do_GET()

    def answer(self, status, headers, content):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(content))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
