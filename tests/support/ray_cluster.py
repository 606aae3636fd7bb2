"""A real Ray cluster in a network namespace of its own. Each node has its own address, home and scratch."""

import contextlib
import http.client
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from support.host import descendants, is_running, read_proc
from support.model_server import ModelServer
from support.namespaces import Namespaces, libc
from support.newer_python import python_with
from support.program import BINARY, PROJECT, Rollcage
from support.server import eventually

HEAD = "127.0.1.1"
ADDRESS = f"{HEAD}:6379"
NODE_FLAGS = ["--block", "--disable-usage-stats", "--num-gpus=0", "--object-store-memory=100000000"]
NODE_FLAGS += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
PR_SET_PDEATHSIG = 1
LISTENING = "0A"
QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # See ray_peer/command.py.
    "NODE_ADDRESS": HEAD,
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "a-made-up-token-for-ray",
}


class Node:
    def __init__(self, cluster, host, *flags, env=None):
        self.cluster = cluster
        self.host = host
        self.rollcage = Rollcage(cluster.folder / host)
        self.rollcage.enter = cluster.network.enter
        self.temporary = self.rollcage.folder / "tmp"
        self.temporary.mkdir(exist_ok=True)
        own = (
            self.rollcage.env
            | cluster.env
            | {"TMPDIR": str(self.temporary), "NODE_ADDRESS": host}
            | (env or {})
        )
        del own["ROLLCAGE_CONFIG"], own["ROLLCAGE_OFFLINE"]  # The driver's count.
        self.log = self.rollcage.folder / "ray.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*cluster.ray, "start", f"--node-ip-address={host}", *NODE_FLAGS, *flags],
                env=own,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.rollcage.folder,
                preexec_fn=self.enter,
            )

    def enter(self):
        """It also ends with the thread that starts it, so that a killed test leaves no cluster."""
        self.cluster.network.enter()
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGTERM)

    def await_start(self):
        eventually(lambda: self.process.poll() is not None or "--block" in self.log.read_text(), 180)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def await_tidy(self):
        eventually(lambda: not self.servers() and not list(self.temporary.glob("rollcage*")), 180)

    def servers(self):
        """The process id of each `rollcage serve` there."""
        pids = [pid for pid, _ in descendants(self.process.pid)]
        return [pid for pid in pids if read_proc(pid, "cmdline").startswith(f"{BINARY}\0serve")]

    def raylets(self):
        pids = [pid for pid, _ in descendants(self.process.pid)]
        return [pid for pid in pids if read_proc(pid, "cmdline").partition("\0")[0].endswith("/raylet")]

    def turn_points(self):
        """How many its home has."""
        if not (self.rollcage.home / "catalog.db").exists():
            return 0
        with contextlib.closing(sqlite3.connect(self.rollcage.home / "catalog.db")) as catalog:
            return catalog.execute("SELECT count(state) FROM episode_checkpoints").fetchone()[0]

    def ask(self, method, route, headers):
        """The status with which its one server answers."""
        [server] = self.servers()
        sockets = {os.readlink(path) for path in Path(f"/proc/{server}/fd").iterdir()}
        table = [line.split() for line in read_proc(server, "net/tcp").splitlines()[1:]]
        own = socket.inet_aton(self.host)[::-1].hex().upper()
        [port] = [
            int(row[1][9:], 16)
            for row in table
            if row[3] == LISTENING and row[1].startswith(own) and f"socket:[{row[9]}]" in sockets
        ]
        with contextlib.closing(http.client.HTTPConnection(self.host, port)) as connection:
            connection.sock = self.cluster.socket()
            connection.sock.connect((self.host, port))
            connection.request(method, route, headers=headers)
            return connection.getresponse().status

    def kill(self):
        """As a power cut would: all stop before any can see another end."""
        if self.process.poll() is not None:
            return
        below = descendants(self.process.pid)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in (self.process.pid, *(pid for pid, _ in below)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        self.process.wait()
        eventually(lambda: not any(map(is_running, below)))


class Cluster:
    """Its head has no CPUs, and so plays nothing."""

    def __init__(self, folder, *head_flags, env=None):
        self.folder = folder
        self.python = python_with(PROJECT / "tests/ray_peer/requirements.txt")
        self.ray = [self.python, PROJECT / "tests/ray_peer/command.py"]
        self.network = Namespaces(folder / "network")
        (folder / "network/nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        (folder / "network/hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        # With no such file, Ray's head asks the clouds' metadata servers where it is, usage stats or not.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.sockets = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))  # Their paths must be short.
        self.env = QUIET_RAY | {
            "HOME": str(folder),
            "PYTHONPATH": str(PROJECT / "python"),
            "PYTHONUNBUFFERED": "1",
            "RAY_TMPDIR": str(self.sockets),
            "ROLLCAGE_BINARY": str(BINARY),
            "ROLLCAGE_PYTHON": str(self.python),
        }
        self.nodes = []
        flags = ["--head", "--num-cpus=0", "--include-dashboard=false", *head_flags]
        self.start_head = lambda: Node(self, HEAD, *flags, env=env)
        self.head = self.start_head()

    def __enter__(self):
        try:
            self.head.await_start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in (*self.nodes, self.head):
            node.kill()
            node.rollcage.remove_scratch()
        self.network.close()
        shutil.rmtree(self.sockets)
        reports = "".join(path.read_text() for path in self.folder.glob("*/sanitizer.*"))
        assert "ERROR" not in reports, reports

    def add(self, count=1, **options):
        """One at a time, since nodes that start together on a machine choose the same names for sockets."""
        for _ in range(count):
            host = f"127.0.1.{len(self.nodes) + 2}"
            self.nodes.append(Node(self, host, f"--address={ADDRESS}", "--num-cpus=1", **options))
            self.nodes[-1].await_start()
        return self.nodes[-count:]

    def restart(self):
        """Leaves a new head at the same address, and no other node."""
        for node in (self.head, *self.nodes):
            node.kill()
        self.head = self.start_head().await_start()

    def living(self):
        return [node for node in self.nodes if node.process.poll() is None]

    def node(self, host):
        return next(node for node in self.nodes if node.host == host)

    def admit(self, rollcage):
        """Moves a driver into the cluster's network."""
        rollcage.enter = self.network.enter
        rollcage.env |= self.env
        return rollcage

    def socket(self):
        return self.network.socket("host", socket.AF_INET, socket.SOCK_STREAM)

    def model(self):
        """A scripted model on the cluster's loopback."""
        cluster = self

        class Inside(ModelServer):
            def server_bind(self):
                self.socket.close()
                self.socket = cluster.socket()
                super().server_bind()

        return Inside()

    def status(self):
        """What `ray status` prints, which is the autoscaler's view."""
        command = [*self.ray, "status", f"--address={ADDRESS}"]
        options = {"env": self.env, "preexec_fn": self.network.enter, "text": True, "capture_output": True}
        return subprocess.run(command, check=True, timeout=120, **options).stdout
