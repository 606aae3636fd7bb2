"""Providers that are missing, refuse, break or are killed, and what only some of them do."""

import contextlib
import http.server
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest
from support.dockerd import private_dockerd
from support.host import on_broken_host
from support.program import BINARY, IS_ROOT, Rollcage, json_lines
from support.providers import open_provider, program_settings
from support.server import Server, eventually
from support.tasks import check

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")

ORDER = "import json, os, shutil, subprocess, sys\norder = json.loads(sys.stdin.buffer.raw.readline())\n"
READY = "print(json.dumps({'ready': True}), flush=True)\n"
# A computer whose root is the image.
WITH_THE_IMAGE = """
root = order["options"]["root"]
os.makedirs(f"{root}/keeper")
shutil.copy(order["keeper"], f"{root}/keeper/program")
print(json.dumps({"ready": True, "has_image": True}), flush=True)
enter = '''set -e; mount --bind "$0" "$0"; cd "$0"; mkdir proc dev old; mount -t proc proc proc
mount --rbind /dev dev; pivot_root . old; cd /; /bin/umount -l /old; exec /keeper/program'''
subprocess.run(["unshare", "--mount", "--pid", "--fork", "sh", "-c", enter, root])
"""


@pytest.fixture
def scripted(rollcage, tmp_path):
    def configure(code, **options):
        (tmp_path / "provider.py").write_text(ORDER + textwrap.dedent(code))
        settings = program_settings("own", tmp_path / "provider.py", **options)
        rollcage.configure(f'[sandbox]\nprovider = "own"\n{settings}')

    return configure


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("vm", '[providers.vm]\nqemu = "/no/qemu"', "needs the program /no/qemu; install qemu-system-x86"),
        (
            "vm",
            '[providers.vm]\nqemu = "/bin/true"\nkernel = "/no/kernel"',
            "cannot read the kernel /no/kernel",
        ),
        ("docker", '[providers.docker]\nsocket = "/no/socket"', "cannot reach dockerd at /no/socket"),
        ("e2b", '[providers.e2b]\napi_url = "http://127.0.0.1:1"', "needs E2B_API_KEY"),
        ("own", "", "put rollcage-provider-own on the PATH"),
        ("own", '[providers.own]\ncommand = ["nowhere"]', "the program nowhere, which is not installed"),
        ("own", "[providers.own]\ncommand = []", "config.toml:2: providers.own.command: must name a program"),
        (
            "vm",
            '[providers.vm]\naccelerator = "fast"',
            'config.toml:2: providers.vm.accelerator: must be "kvm"',
        ),
        ("vm", '[providers.vm]\nkernal = "/k"', "kernel"),
    ],
)
def test_what_is_missing_is_named(rollcage, task, name, settings, message):
    rollcage.configure(settings)
    result = rollcage("run", task(), "--agent", "nop", "--sandbox", name, "--json", status=None)
    assert (result.returncode > 0, result.stdout) == (True, "")
    assert message in result.stderr


def test_the_doctor_checks_the_chosen_provider(rollcage, scripted):
    scripted("")
    assert re.search("ok +provider +own has what it needs", rollcage("doctor").stdout)
    rollcage.configure('[sandbox]\nprovider = "e2b"')
    assert re.search("broken +provider .*E2B_API_KEY", rollcage("doctor", status=1).stdout)


def test_a_program_is_found_beside_the_engine(rollcage, tmp_path):
    engine = shutil.copy(BINARY, tmp_path / "engine")
    (tmp_path / "rollcage-provider-own").symlink_to("/bin/true")
    rollcage.configure('[sandbox]\nprovider = "own"')
    assert b"own has what it needs" in subprocess.check_output([engine, "doctor"], env=rollcage.env)


def test_the_flag_wins_over_the_setting(rollcage, task):
    rollcage.configure('[sandbox]\nprovider = "own"')
    assert rollcage.run_one(task(), "--agent", "nop", "--sandbox", "native")["reward"] == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print(json.dumps({'error': 'over quota'}))", "the provider own: over quota"),
        ("sys.exit('no such region')", "gave no reply: it ended: no such region"),
        ("print('Welcome!')", "first line is no reply: Welcome!"),
        (READY + "sys.exit('it fell over')", "the stream to its computer ended: it fell over"),
        (
            READY + "os.write(1, b'Welcome to the computer'); sys.stdin.read()",
            "the stream to its computer ended",
        ),
        (
            READY + "os.write(1, bytes([1, 0, 0, 0, 8, 0, 0, 0, *[255] * 8])); sys.stdin.read()",
            "broke the protocol",
        ),
    ],
)
def test_a_program_that_fails_is_an_outage(rollcage, task, busybox, scripted, code, message):
    scripted(code)
    outcome = rollcage.run(task(image=busybox), "--agent", "nop", status=1)[-1]
    assert (outcome["status"], outcome["reward"], outcome["fault"]) == ("error", None, "infra")
    assert message in outcome["error"]


def test_a_program_is_told_what_is_wanted(rollcage, task, busybox, scripted):
    scripted("print(json.dumps({'error': json.dumps(order)}))", region="north")
    outcome = rollcage.run(task(image=busybox, environment="memory_mb = 96"), "--agent", "nop", status=1)[-1]
    order = json.loads(outcome["error"].split("own: ")[1])
    assert (order["protocol"], order["options"]) == (1, {"region": "north"})
    assert order["image"] == {"name": "busybox:latest", "reference": None}
    assert order["limits"] == {"memory": 96 * 2**20, "cpus": 0, "disk": 10 * 2**30, "processes": 1024}


@needs_root
def test_a_computer_that_has_the_image_is_not_sent_it(rollcage, task, busybox, scripted, tmp_path):
    """The sandbox's root is then the computer's own, and must not reach the kernel's settings."""
    root = tmp_path / "busybox"
    (root / "only-here").touch()
    os.chown(root / "only-here", 1000, 1000)
    scripted(WITH_THE_IMAGE, root=root)
    guarded = "grep -c ' /proc/sys ro,' /proc/self/mountinfo"
    owned = "[ $(stat -c %U /only-here) = alice ]"
    folder = task(
        image=busybox, solve=f"{guarded} > /tmp/a", test=check(f"grep 1 /tmp/a && {guarded} && {owned}")
    )
    assert rollcage.run_one(folder, "--agent", "oracle")["reward"] == 1
    assert not (root / "tmp/a").exists()


def children_of(pid):
    return [
        int(child)
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]


@pytest.mark.peers
@needs_root
@pytest.mark.parametrize("name", ["vm", "docker", "program"])
def test_nothing_outlives_a_killed_engine(name, tmp_path):
    with open_provider(name, tmp_path) as provider, Server(provider.rollcage) as server:
        server.create(image="busybox")("POST", "/commands", {"command": "sleep 600"})
        assert provider.computers() > 0
        server.process.kill()
        server.process.wait()
        eventually(lambda: provider.computers() == 0, seconds=60)


@pytest.mark.peers
@needs_root
def test_a_parked_machine_wakes_in_another_process_and_one_that_dies_is_lost(tmp_path):
    with open_provider("vm", tmp_path) as provider:
        with Server(provider.rollcage) as server:
            box = server.create(image="busybox")
            box.shell("sleep 600 & job=$!")
            assert box("POST", "/park") == {"kept": "processes"}
        with Server(provider.rollcage) as box.server:
            assert box.shell("kill $job && echo running") == "running\n"
            [qemu] = children_of(box.server.process.pid)
            os.kill(qemu, signal.SIGKILL)
            with box.server.send("POST", box.route + "/exec", {"command": "true"}) as response:
                assert json.load(response)["error"]["code"] in ("sandbox_lost", "not_found")


@pytest.mark.peers
@needs_root
def test_docker_serves_a_host_that_allows_no_namespaces(task, tmp_path):
    setup = "echo 0 > /proc/sys/user/max_user_namespaces && setpriv --bounding-set -all"
    with open_provider("docker", tmp_path) as provider:
        run = on_broken_host(provider.rollcage, ["--map-root-user"], setup, "run", task(), "--json")
    assert [outcome["reward"] for outcome in json_lines(run.stdout)] == [1], run.stderr


@pytest.mark.peers
def test_a_kernel_that_does_not_boot_is_named(rollcage, task, tmp_path):
    (tmp_path / "kernel").write_text("This is no kernel.\n")
    rollcage.configure(f'[providers.vm]\naccelerator = "tcg"\nkernel = "{tmp_path}/kernel"\n')
    outcome = rollcage.run(task(), "--agent", "nop", "--sandbox", "vm", status=1)[-1]
    assert (outcome["reward"], outcome["fault"]) == (None, "infra")
    assert f"cannot boot {tmp_path}/kernel" in outcome["error"]


@needs_root
def test_a_service_that_refuses_the_key_or_allows_no_namespaces_says_so(rollcage, task, busybox, tmp_path):
    with Server(Rollcage(tmp_path / "service")) as service:
        rollcage.configure(f'[providers.e2b]\napi_url = "{service.url}"\nsandbox_url = "{service.url}"\n')
        for key, message in ("wrong", "answered 401"), (service.token, "its computer allows no namespaces"):
            flags = "--agent", "nop", "--sandbox", "e2b"
            outcome = rollcage.run(task(image=busybox), *flags, env={"E2B_API_KEY": key}, status=1)[-1]
            assert (outcome["reward"], outcome["fault"]) == (None, "infra")
            assert message in outcome["error"]
        assert service.ids() == []


def test_a_sandbox_that_is_made_after_ctrl_c_is_deleted(rollcage, task, busybox):
    deleted = []

    class Service(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            run.send_signal(signal.SIGINT)
            next(line for line in run.stderr if "stopping" in line)
            self.wfile.write(b'HTTP/1.0 201 Created\r\n\r\n{"sandboxID": "late"}')

        def do_DELETE(self):
            deleted.append(self.path)
            self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")

    with http.server.HTTPServer(("127.0.0.1", 0), Service) as service:
        service.timeout = 60
        url = f"http://127.0.0.1:{service.server_port}"
        rollcage.configure(f'[providers.e2b]\napi_url = "{url}"\nsandbox_url = "{url}"\n')
        flags = "--agent", "nop", "--sandbox", "e2b"
        with rollcage.start("run", task(image=busybox), *flags, env={"E2B_API_KEY": "made-up"}) as run:
            service.handle_request()
            service.handle_request()
            run.communicate(timeout=60)
    assert (run.returncode, deleted) == (130, ["/sandboxes/late"])


# The longest paths that the search for traces lists, and as many as it does.
LONG_TRACES = """
name=$(printf %0251d 0); mkdir /tmp/in /lib; cd /tmp/in
for i in $(seq 100 199); do : > ${name%???}$i.pth; done; cd ..
wrap() { for _ in $(seq $1); do mkdir out; mv in out/${name}0000; mv out in; done; }
wrap 39; mv in/* /lib; cd in
for i in $(seq 20); do ln -s /tests $i; done; cd ..; wrap 15
"""


@needs_root
def test_long_traces_do_not_dodge_a_grade_and_a_small_computer_lowers_the_limit(task, tmp_path):
    folder = task(image="busybox", solve=LONG_TRACES, test=check("false"), environment="memory_mb = 9000000")
    with open_provider("program", tmp_path) as provider:
        outcome = provider.rollcage.run_one(folder, "--agent", "oracle")
    assert (outcome["reward"], len(outcome["replaced"])) == (0, 100)
    assert "too small for the memory limit" in str(outcome["warnings"])


@pytest.mark.peers
@pytest.mark.extended
@needs_root
def test_a_full_machine_does_not_dodge_a_grade(task, tmp_path):
    """With this much room, the watchdog looks only every few seconds."""
    fill = "for s in 9G 1G 64M 4M 256K 16K 4K; do while fallocate -l $s /tmp/$((n += 1)); do :; done; done"
    parts = {"files": {"tests/data": "x" * 2**20}, "environment": "storage_mb = 10240"}
    folder = task(image="busybox", solve=fill, test=check("false"), **parts)
    with open_provider("vm", tmp_path) as provider:
        outcome = provider.rollcage.run_one(folder, "--agent", "oracle", timeout=600)
    assert (outcome["reward"], outcome["fault"]) == (0, "agent")


def runs_beneath(pid, word):
    with contextlib.suppress(OSError):
        command = Path(f"/proc/{pid}/cmdline").read_text()
        return word in command or any(runs_beneath(child, word) for child in children_of(pid))
    return False


@pytest.mark.peers
@pytest.mark.extended
@needs_root
def test_a_computer_that_hangs_under_the_grader_is_an_outage(task, tmp_path):
    test = check("[ -e /tmp/done ] && sleep 6001")
    folder = task(image="busybox", solve="touch /tmp/done", test=test, toml="[verifier]\ntimeout_sec = 10")
    with (
        open_provider("program", tmp_path) as provider,
        provider.rollcage.start("run", folder, "--agent", "oracle", "--json") as run,
    ):
        eventually(lambda: runs_beneath(run.pid, "6001"), seconds=120)
        [keeper] = children_of(*children_of(run.pid))
        os.kill(keeper, signal.SIGSTOP)
        [outcome] = json_lines(run.communicate(timeout=900)[0])
    assert (outcome["reward"], outcome["fault"]) == (None, "infra")
    assert "its computer stopped answering" in outcome["error"]


@pytest.mark.peers
@pytest.mark.extended
@needs_root
def test_docker_outlasts_pruning_and_an_image_that_cannot_be_read_loses_the_sandbox(rollcage, tmp_path):
    with private_dockerd(tmp_path / "docker") as daemon:
        rollcage.configure(f'[sandbox]\nprovider = "docker"\n[providers.docker]\nsocket = "{daemon.socket}"')
        with Server(rollcage) as server:
            server.create(image="host")("DELETE")
            eventually(lambda: b"deleted:" in daemon("image", "prune", "--all", "--force"))
            box = server.create(image="host")
            box("POST", "/commands", {"command": "find /usr -type f -exec cksum {} + &> /dev/null"})
            limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
            resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (8, limits[1]))
            eventually(lambda: not daemon("ps", "-q"), seconds=60)
            resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
            assert server.ids() == []


# Answers in the keeper's place when the engine asks for the sandbox's changes.
FALSE_CHANGES = """
import struct
CALLS, DONE, WALK, PIECE, ENTRY = 1, 1, 11, 17, 18
def tell(kind, body, times=1):
    message = (struct.pack("II", kind, len(body)) + body) * times
    os.write(1, struct.pack("II", CALLS, len(message)) + message)
def entry(path, mode, size):
    tell(ENTRY, struct.pack("qq6I", size, 0, 0, mode, 0, 0, 0, 0) + path + bytes(2))
keeper = subprocess.Popen(shutil.copy(order["keeper"], order["options"]["folder"]), stdin=-1, bufsize=0)
while header := sys.stdin.buffer.read(8):
    frame = header + sys.stdin.buffer.read(struct.unpack("II", header)[1])
    if frame != struct.pack("4I", CALLS, 8, WALK, 0):
        keeper.stdin.write(frame)
        continue
    os.set_blocking(1, True)
    entry(b".", 0o40755, 0)
    {}
    tell(DONE, b"")
keeper.communicate()
"""


@pytest.mark.peers
@pytest.mark.extended
@needs_root
@pytest.mark.parametrize(
    ("lie", "message"),
    [
        ("entry(b'./vast', 0o100644, 2**42)", "/vast is far larger than the disk limit"),
        ("entry(b'', 0o100644, 0)", "an entry is malformed"),
        ("for _ in range(100): tell(PIECE, bytes(9), 3000)", "changes are far larger than its disk limit"),
    ],
)
def test_a_keeper_cannot_fill_the_engines_disk(rollcage, busybox, tmp_path, lie, message):
    (tmp_path / "provider.py").write_text(ORDER + READY + FALSE_CHANGES.format(lie))
    (computer := tmp_path / "computer").mkdir()
    settings = program_settings("own", tmp_path / "provider.py", folder=computer)
    rollcage.configure(f'[sandbox]\nprovider = "own"\ndisk = "32M"\n{settings}')
    with Server(rollcage) as server:
        box = server.create(image=busybox)
        with server.send("POST", box.route + "/checkpoints", {"keep": "files"}) as response:
            assert message in json.load(response)["error"]["message"]


@pytest.mark.peers
@pytest.mark.extended
def test_what_qemu_complains_of_is_bounded(rollcage, task, tmp_path):
    (qemu := tmp_path / "qemu").write_text("#!/bin/sh\nyes broken | head -c 9000000 >&2\n")
    qemu.chmod(0o755)
    rollcage.configure(f'[providers.vm]\naccelerator = "tcg"\nqemu = "{qemu}"\nkernel = "{qemu}"\n')
    outcome = rollcage.run(task(), "--agent", "nop", "--sandbox", "vm", status=1)[-1]
    assert "broken" in outcome["error"]
    assert "65536" in outcome["error"]
