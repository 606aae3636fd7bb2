"""Drives the real binary, with a home, scratch folder and environment of its own."""

import json
import os
import pwd
import subprocess
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("ROLLCAGE_BINARY", PROJECT / "build" / "rollcage")).absolute()
SANITIZED = "sanitize" in BINARY.parts
IS_ROOT = os.geteuid() == 0
# GCC 12's sanitizer can misjudge the thread-local block of a library that loads late, and then crashes in its
# search for leaks. That search needs no interception of them.
ASAN_OPTIONS = "exitcode=99:handle_sigill=1:intercept_tls_get_addr=0"


def has_many_ids():
    """Whether sandboxes get 65,536 ids here, and not just one."""
    ranges = Path("/etc/subuid")
    name = pwd.getpwuid(os.geteuid()).pw_name
    return IS_ROOT or (ranges.exists() and f"\n{name}:" in "\n" + ranges.read_text())


def has_cgroups(rollcage):
    checks = json_lines(rollcage("doctor", "--json").stdout)
    return any((check["check"], check["status"]) == ("cgroups", "ok") for check in checks)


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def bash(command, **arguments):
    """One tool call, for Rollcage.script()."""
    return {"tool": "bash", "arguments": {"command": command, **arguments}}


class Rollcage:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.scratch = folder / "scratch"
        self.config = folder / "config.toml"
        self.scripts = 0
        self.enter = None  # A preexec_fn for every command.
        folder.mkdir(parents=True, exist_ok=True)
        self.configure("")
        self.env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(folder),
            "ROLLCAGE_HOME": str(self.home),
            "ROLLCAGE_SCRATCH": str(self.scratch),
            "ROLLCAGE_CONFIG": str(self.config),
            "ROLLCAGE_OFFLINE": "1",  # A test with a registry of its own sets it to "0".
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "ASAN_OPTIONS": f"{ASAN_OPTIONS}:log_path={folder}/sanitizer",
        }

    def configure(self, toml):
        self.config.write_text(toml)

    def start(self, *arguments, env=None, **options):
        """Starts a command and returns its Popen, with both outputs piped as text."""
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "cwd": self.folder,
            "encoding": "utf-8",
            "preexec_fn": self.enter,
        }
        return subprocess.Popen(
            [BINARY, *map(str, arguments)], env=self.env | (env or {}), **defaults | options
        )

    def __call__(self, *arguments, status=0, timeout=120, **options):
        """Runs a command to its end and checks its exit status, unless that is None."""
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        reports = "".join(path.read_text() for path in self.folder.glob("sanitizer.*"))
        assert "ERROR" not in reports, reports
        assert status in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *arguments, **options):
        """The outcomes of `rollcage run --json`."""
        return json_lines(self("run", *arguments, "--json", **options).stdout)

    def run_one(self, *arguments, **options):
        [outcome] = self.run(*arguments, **options)
        return outcome

    def script(self, *calls):
        """The --agent value for these tool calls. A string is a bash command."""
        self.scripts += 1
        path = self.folder / f"script-{self.scripts}.jsonl"
        path.write_text("".join(json.dumps(bash(c) if isinstance(c, str) else c) + "\n" for c in calls))
        return f"script:{path}"

    def events(self, outcome, kind):
        """The data of an episode's events of one kind."""
        episode = json.loads(self("show", outcome["episode"], "--format", "json").stdout)
        return [event["data"] for event in episode["events"] if event["kind"] == kind]

    def play(self, task, *calls, **options):
        """Runs tool calls on a task, and returns the outcome and each call's result."""
        outcome = self.run_one(task, "--agent", self.script(*calls), **options)
        return outcome, self.events(outcome, "tool_result")

    def remove_scratch(self):
        """Unpacked layers belong to subordinate ids, which pytest cannot delete by itself."""
        if self.scratch.exists() and not IS_ROOT and has_many_ids():
            subprocess.run(
                ["unshare", "--map-auto", "--map-root-user", "rm", "-rf", self.scratch], check=True
            )
