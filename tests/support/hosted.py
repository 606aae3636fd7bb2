"""Stand-ins for Modal and Vercel, and what leads the providers' programs to them."""

import contextlib
import json
import subprocess
import sys
import urllib.request

import rollcage
from support.entry_points import write_scripts
from support.mcp_peers import clean_environment
from support.pins import packages_of
from support.program import PROJECT, Rollcage
from support.server import Server

FOLDER = PROJECT / "tests/hosted"


def vendors_packages():
    return packages_of("hosted", FOLDER / "requirements.txt")


class Cloud:
    """`server` gives the stand-ins their computers, and `env` is for the programs."""

    def __init__(self, server, urls, folder):
        self.server, self.urls, self.folder = server, urls, folder
        self.client = rollcage.Client(server.url, token=server.token)
        scripts = write_scripts(folder / "bin", sys.executable, vendors_packages(), PROJECT / "python")
        self.env = clean_environment(folder) | {
            "PATH": f"{scripts}:/usr/bin:/bin",
            "MODAL_SERVER_URL": urls["modal"],
            "MODAL_TOKEN_ID": "ak-made-up",
            "MODAL_TOKEN_SECRET": "as-made-up",
            "VERCEL_TOKEN": "made-up",
            "VERCEL_TEAM_ID": "team",
            "VERCEL_PROJECT_ID": "project",
            "VERCEL_TELEMETRY_DISABLED": "1",
        }

    def connect(self, program, settings):
        """Leads a Rollcage to the stand-ins. `settings` end inside the table [providers.vercel]."""
        program.env = self.env | program.env | {"PATH": self.env["PATH"]}
        program.configure(f'{settings}url = "{self.urls["vercel"]}"\n')

    def call(self, path, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.urls["vercel"] + path, body) as answer:
            return json.load(answer)

    def computers(self):
        return self.client.list_sandboxes()


@contextlib.contextmanager
def open_cloud(folder):
    host = Rollcage(folder / "rollcage")
    host.configure("[sandbox]\nallow_nesting = true\n")
    with Server(host) as server:
        env = clean_environment(folder) | {"ROLLCAGE_URL": server.url, "ROLLCAGE_TOKEN": server.token}
        env["PYTHONPATH"] = f"{vendors_packages()}:{PROJECT / 'python'}"
        command = [sys.executable, FOLDER / "stand_ins.py"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as stand_ins:
            try:
                yield Cloud(server, json.loads(stand_ins.stdout.readline()), folder)
            finally:
                stand_ins.kill()
    host.remove_scratch()
