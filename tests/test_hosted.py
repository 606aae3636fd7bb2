"""The providers `modal` and `vercel`, with the vendors' SDKs, against stand-ins for their services."""

import json
import os
import random
import socket
import subprocess
import sys
import threading

import pytest
from support.docs import fenced
from support.entry_points import write_scripts
from support.host import wait_for
from support.hosted import open_cloud, vendors_packages
from support.images import write_busybox_root
from support.program import IS_ROOT, PROJECT
from support.tasks import check

import rollcage as package

pytestmark = pytest.mark.peers

both = pytest.mark.parametrize("name", ["modal", "vercel"])
LIMITS = {"memory": 5 << 30, "cpus": 1.5, "disk": 1 << 30, "processes": 100}
# It says who and where it is, and then echoes.
ECHO = '#!/bin/sh\necho "$(id -u) $# $(ls -A)" $( (: < /dev/tty) 2> /dev/null && echo tty); exec cat\n'


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with open_cloud(tmp_path_factory.mktemp("cloud")) as opened:
        yield opened


def start(cloud, name, keeper=ECHO, reference=None, env=None, **options):
    """The program, and the engine's end of its input and output."""
    (cloud.folder / "keeper").write_text(keeper)
    ours, theirs = socket.socketpair()
    ours.settimeout(120)
    with theirs:
        program = subprocess.Popen(
            f"rollcage-provider-{name}",
            stdin=theirs,
            stdout=theirs,
            stderr=subprocess.PIPE,
            text=True,
            env=cloud.env | (env or {}),
        )
    request = {"protocol": 1, "keeper": str(cloud.folder / "keeper"), "limits": LIMITS}
    request["image"] = {"name": "mine", "reference": reference}
    request["options"] = options | ({"url": cloud.urls["vercel"]} if name == "vercel" else {})
    ours.sendall(json.dumps(request).encode() + b"\n")
    return program, ours


def ending(program):
    _, words = program.communicate(timeout=120)
    return program.returncode, words


@pytest.mark.skipif(not IS_ROOT, reason="needs root")
@both
def test_a_task_runs_there(cloud, rollcage, busybox, task, name):
    cloud.connect(rollcage, fenced("hosted.md", "toml"))
    made = task(image=busybox, solve="echo 42 > answer", test=check("grep -qx 42 answer"))
    before = len(cloud.call("/seen"))
    outcome = rollcage.run_one(made, "--sandbox", name)

    assert (outcome["status"], outcome["reward"]) == ("scored", 1)
    assert (len(cloud.call("/seen")) - before, cloud.computers()) == (1, [])


@pytest.mark.extended
@both
def test_a_refusal_is_never_a_reward(cloud, rollcage, busybox, task, name):
    cloud.connect(rollcage, fenced("hosted.md", "toml"))
    wrong = {"MODAL_TOKEN_SECRET": "as-wrong", "VERCEL_TOKEN": "wrong"}
    outcome = rollcage.run_one(task(image=busybox), "--sandbox", name, env=wrong, status=1)

    assert (outcome["status"], outcome["reward"], outcome["fault"]) == ("error", None, "infra")
    assert "Token secret is not valid" in outcome["error"]


@both
def test_every_byte_passes_both_ways_until_the_engine_hangs_up(cloud, name):
    program, link = start(cloud, name, lifetime=600, region="near")
    data = bytes(range(256)) + b"\r\n\x03\x04\x11\x13\x16" + random.Random(0).randbytes(1 << 20)
    with link, link.makefile("rb") as output:
        assert json.loads(output.readline()) == {"ready": True, "has_image": False}
        assert output.readline() == b"0 0 keeper\n"
        threading.Thread(target=link.sendall, args=[data]).start()
        assert output.read(len(data)) == data
        assert len(cloud.computers()) == 1

    assert ending(program) == (0, "")
    assert cloud.computers() == []
    asked = cloud.call("/seen")[-1]
    if name == "modal":
        assert asked["resources"].items() >= {"memory_mb": 5120 + 256, "milli_cpu": 1500}.items()
        assert asked["runtime"] == "vm"
        assert (asked["timeout_secs"], asked["scheduler_placement"]["regions"]) == (600, ["near"])
        assert asked["network_access"] == {"network_access_type": "BLOCKED"}
    else:
        assert asked["resources"] == {"vcpus": 4, "memory": 8192}
        assert (asked["timeout"], asked["region"], asked["persistent"]) == (600_000, "near", False)
        assert asked["networkPolicy"] == {"mode": "deny-all"}


@both
def test_a_computer_that_is_made_after_a_signal_is_destroyed(cloud, name):
    before = len(cloud.call("/seen"))
    program, link = start(cloud, name, region="slow")
    with link:
        wait_for(lambda: len(cloud.call("/seen")) > before)
        program.terminate()
        cloud.call("/go", b"")
        assert ending(program) == (0, "")
    assert "id" in cloud.call("/seen")[-1]
    assert cloud.computers() == []


@pytest.mark.extended
@both
def test_a_keeper_that_fails_has_its_words_passed_on(cloud, name):
    program, link = start(cloud, name, keeper="#!/bin/sh\necho no namespaces >&2; exit 3\n")
    with link:
        assert ending(program) == (1, f"the keeper ended with status 3 on {name.title()}: no namespaces\n")
    assert cloud.computers() == []


@pytest.mark.extended
@both
@pytest.mark.parametrize("how", ["signal", "hangup"])
def test_it_ends_though_the_keeper_reads_nothing(cloud, name, how):
    program, link = start(cloud, name, keeper="#!/bin/sh\nexec sleep 1000\n")
    with link:
        assert b"ready" in link.recv(100)
        link.settimeout(2)
        with pytest.raises(TimeoutError):
            link.sendall(bytes(256 << 20))
        program.terminate() if how == "signal" else link.shutdown(socket.SHUT_WR)
        assert ending(program) == (0, "")
    assert cloud.computers() == []


@pytest.mark.extended
@both
def test_a_lost_computer_is_a_failure(cloud, name):
    program, link = start(cloud, name)
    with link, link.makefile("rb") as output:
        assert b"ready" in output.readline()
        package.Sandbox.connect(cloud.computers()[0].id, client=cloud.client).destroy()
        status, words = ending(program)
    assert status == 1
    assert name.title() in words


@pytest.mark.extended
@both
@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"region": "full"}, "no room in this region"),
        ({"env": {"MODAL_TOKEN_SECRET": "as-wrong", "VERCEL_TOKEN": "wrong"}}, "Token secret is not valid"),
        ({"env": {"MODAL_TOKEN_SECRET": "", "MODAL_TOKEN_ID": "", "VERCEL_TOKEN": ""}}, "redentials"),
        ({"regoin": "near"}, "has no option 'regoin'; it has "),
        ({"lifetime": "1h"}, "must be a whole number above 0"),
        ({"lifetime": True}, "must be a whole number above 0"),
    ],
)
def test_a_refusal_is_the_answer(cloud, name, given, words):
    program, link = start(cloud, name, **given)
    with link, link.makefile("rb") as output:
        assert words in json.load(output)["error"]
    assert ending(program)[0] == 1
    assert cloud.computers() == []


@pytest.mark.extended
@pytest.mark.skipif(not IS_ROOT, reason="needs root")
@pytest.mark.parametrize("send_image", [False, True])
def test_modal_is_asked_for_a_registrys_image(cloud, rollcage, registry, task, tmp_path, send_image):
    cloud.server.rollcage("image", "import", "app", write_busybox_root(tmp_path / "theirs"))
    settings = f"\n[providers.modal]\nsend_image = {json.dumps(send_image)}\n[providers.vercel]\n"
    cloud.connect(rollcage, rollcage.config.read_text() + settings)

    assert rollcage.run_one(task(image=registry.add("app")), "--sandbox", "modal")["reward"] == 1
    asked = set(cloud.call("/seen")[-1]["dockerfile"])
    assert ({"FROM docker.io/library/app:latest", "ENTRYPOINT []"} <= asked) != send_image

    program, link = start(cloud, "modal", reference="docker.io/library/app:latest", send_image=send_image)
    with link, link.makefile("rb") as output:
        assert json.loads(output.readline()) == {"ready": True, "has_image": not send_image}
    assert ending(program) == (0, "")


@both
def test_without_its_extra_or_a_request_it_says_so(tmp_path, name):
    program = write_scripts(tmp_path, sys.executable, PROJECT / "python") / f"rollcage-provider-{name}"
    request = {
        "protocol": 1,
        "keeper": os.devnull,
        "image": {"reference": None},
        "limits": LIMITS,
        "options": {},
    }
    for line, words in {
        json.dumps(request): f"pip install 'rollcage[{name}]'",
        json.dumps(request | {"protocol": 2}): "speaks protocol 1, not 2",
        "hello": "the first line is not a request",
    }.items():
        ended = subprocess.run(program, input=line + "\n", text=True, capture_output=True, env={})
        assert (ended.returncode, words in json.loads(ended.stdout)["error"]) == (1, True)


def test_the_programs_fit_the_sdks_types(tmp_path):
    """Without the project's settings, which let the SDKs be missing."""
    files = [PROJECT / f"python/rollcage/{name}.py" for name in ("modal", "vercel")]
    options = ["--config-file=", "--strict", "--disallow-any-unimported", f"--cache-dir={os.devnull}"]
    env = {"PYTHONPATH": str(vendors_packages())}
    checked = subprocess.run([sys.executable, "-m", "mypy", *options, *files], env=env, cwd=tmp_path)
    assert checked.returncode == 0
