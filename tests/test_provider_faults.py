"""Providers that are missing, refuse, break or are killed, and what only some of them do."""

import json
import os
import re
import signal
import textwrap
from pathlib import Path

import pytest
from support.host import on_broken_host
from support.program import IS_ROOT, Rollcage, json_lines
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
