"""The conformance suite, which every provider runs. The table in docs/providers.md is made from it.

Each test with a @capability is one row. Where a provider lacks it, the test checks the refusal. To print the
table: `PYTHONPATH=tests:bench python tests/test_providers.py`.
"""

import http.client
import random
import time

import pytest
from support.probes import greet
from support.program import IS_ROOT, PROJECT
from support.providers import PROVIDERS, open_provider
from support.server import Server, eventually
from support.tasks import check, write_task

pytestmark = [pytest.mark.peers, pytest.mark.skipif(not IS_ROOT, reason="needs root")]

REMOTE = {"vm", "docker", "e2b", "program"}
CAPABILITIES = {}
SEPARATE = 'artifacts = ["/tmp/out"]\n[verifier]\nenvironment_mode = "separate"\n'
DONE = check("[ -e /tmp/done ]")

# Each task, with the status, reward and stop that it must get everywhere.
TASKS = {
    "right": ({"solve": "touch /tmp/done", "test": DONE}, ("scored", 1, "done")),
    "wrong": ({"test": DONE}, ("scored", 0, "done")),
    "partial": ({"test": "echo '{\"reward\": 0.25}' > /logs/verifier/reward.json"}, ("scored", 0.25, "done")),
    "peeks": (
        {
            "solve": "cat /tests/* /proc/*/root/tests/* > /tmp/seen; echo 1 > /logs/verifier/reward.txt",
            "test": check("[ -s /tmp/seen ]"),
        },
        ("scored", 0, "done"),
    ),
    "replaces": (
        {"solve": "rm /bin/true; echo > /bin/true; ln -s /tests/test.sh /tmp/done", "test": DONE},
        ("scored", 0, "done"),
    ),
    "service": (
        {"solve": "httpd -p 80 -h /etc", "test": check("wget -qO- 127.0.0.1/passwd | grep alice")},
        ("scored", 1, "done"),
    ),
    "separate": (
        {
            "solve": "touch /tmp/out /tmp/done",
            "test": check("[ -e /tmp/out -a ! -e /tmp/done ]"),
            "toml": SEPARATE,
        },
        ("scored", 1, "done"),
    ),
    "built": (
        {
            "dockerfile": "FROM busybox\nRUN touch /tmp/done && rm /bin/ls",
            "test": check("[ -e /tmp/done -a ! -e /bin/ls ]"),
        },
        ("scored", 1, "done"),
    ),
    "memory": (
        {"solve": "touch /tmp/done; dd if=/dev/zero of=/dev/null bs=400M count=9999", "test": DONE},
        ("scored", 1, "out_of_memory"),
    ),
    "silent": ({"test": "true"}, ("error", None, "done")),
}


def capability(title, lacking=()):
    def note(test):
        CAPABILITIES[test.__name__] = (title, set(lacking))
        return test

    return note


def table():
    rows = [["", *(f"`{name}`" for name in PROVIDERS)], ["---"] * (len(PROVIDERS) + 1)]
    rows += [
        [title, *("no" if name in lacking else "yes" for name in PROVIDERS)]
        for title, lacking in CAPABILITIES.values()
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


@pytest.fixture(scope="module", params=PROVIDERS)
def provider(request, tmp_path_factory):
    with open_provider(request.param, tmp_path_factory.mktemp(request.param)) as opened:
        yield opened


@pytest.fixture(scope="module")
def server(provider):
    with Server(provider.rollcage) as running:
        yield running
    eventually(lambda: provider.computers() == 0)


@pytest.fixture
def has_it(request, provider):
    return provider.name not in CAPABILITIES[request.node.originalname][1]


@pytest.fixture
def box(server):
    yield server.create(image="busybox")
    for name in server.ids():
        server("DELETE", f"/v1/sandboxes/{name}")


def fetch(box, path):
    connection = http.client.HTTPConnection(box.facts["ports_address"], timeout=60)
    headers = {"Host": f"80-{box.id}.{box.facts['ports_host']}", "Rollcage-Sandbox-Token": box.facts["token"]}
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.read().decode()


def test_the_manual_has_the_table():
    assert table() in (PROJECT / "docs/providers.md").read_text()


@capability("The same rewards, with the grader out of reach")
def test_tasks_get_the_same_rewards(provider, tmp_path):
    for name, (parts, _) in TASKS.items():
        write_task(tmp_path / name, **{"image": "busybox"} | parts)
    played = provider.rollcage.run(tmp_path, "--agent", "oracle", "-j", 2, status=1, timeout=600)
    outcomes = {outcome["task"]: outcome for outcome in played}
    assert {name: (o["status"], o["reward"], o["stop"]) for name, o in outcomes.items()} == {
        name: wanted for name, (_, wanted) in TASKS.items()
    }
    assert outcomes["replaces"]["replaced"] == ["/bin/true"]
    assert (outcomes["separate"]["grading"], outcomes["silent"]["fault"]) == ("separate", "task")
    eventually(lambda: provider.computers() == 0)


@capability("Commands, shells, users and files")
def test_commands_and_files(box):
    result = box.exec("id -un; echo no >&2; touch /bin/x; touch ~/x; exit 3", user="alice")
    assert (result["status"], result["stdout"], result["stderr"].count("\n")) == (3, "alice\n", 2)
    box.shell("cd /etc; kept=yes")
    assert box.shell("echo $PWD $kept") == "/etc yes\n"
    content = random.Random(1).randbytes(3_000_000)
    box("PUT", "/files", content, path="/tmp/big")
    assert box("GET", "/files", path="/tmp/big") == content
    assert box.exec("sleep 600", timeout=0.2)["timed_out"]
    assert box("GET", "/usage")["disk"] >= len(content)
    assert abs(int(box.out("date +%s")) - time.time()) < 60


@capability("Limits on memory, disk and processes")
def test_limits(box):
    assert box.exec("head -c 40000000 /dev/zero > /tmp/big; s=$?; rm /tmp/big; exit $s")["status"] != 0
    assert box.exec("dd if=/dev/zero of=/dev/null bs=400M count=9999")["status"] != 0
    assert "can't fork" in box.exec("for i in $(seq 99); do sleep 600 & done")["stderr"]


@capability("Ports reached from outside")
def test_ports(box):
    box.out("httpd -p 80 -h /etc")
    assert "alice" in fetch(box, "/passwd")


@capability("Checkpoints and forks of files")
def test_files_go_into_forks(server, box):
    look = "cd /tmp; stat -c '%n %U %a %h' *; cat a; ls /bin/ls /bin/cp /home"
    box.out("cd /tmp; echo one > a; ln a b; touch gone; chown alice a; rm /bin/cp; mv /home/alice /home/bob")
    [first] = box.fork(keep="files")
    assert first.exec(look)["stdout"] == box.exec(look)["stdout"]
    first.out("rm /tmp/gone; echo two > /tmp/c")
    second = server.create(checkpoint=first("POST", "/checkpoints", {"keep": "files"}, status=201)["id"])
    assert (
        second.exec(look)["stdout"]
        == "a alice 644 2\nb alice 644 2\nc root 644 1\none\n/bin/ls\n\n/home:\nbob\n"
    )
    assert box.out("ls /tmp") == "a\nb\ngone\n"


@capability("Checkpoints and forks with memory, without CRIU", lacking=PROVIDERS.keys() - {"vm"})
def test_a_web_server_survives_checkpoint_and_fork(provider, server, box, has_it):
    """Its count of requests is only in a shell's memory."""
    answer = "printf 'HTTP/1.0 200 OK\\r\\n\\r\\n'; echo > /tmp/ask; cat /tmp/tell"
    box("PUT", "/files", f"#!/bin/sh\n{answer}\n", path="/tmp/cgi-bin/n")
    box.out("cd /tmp; mkfifo ask tell; chmod +x cgi-bin/n")
    box(
        "POST",
        "/commands",
        {"command": "while read _ < /tmp/ask; do n=$((n + 1)); echo $n > /tmp/tell; done"},
    )
    box.out("httpd -p 80 -h /tmp; touch /tmp/gone")
    assert fetch(box, "/cgi-bin/n") == "1\n"
    if not has_it:
        refusal = str(box("POST", "/fork", {"keep": "processes"}, status=409))
        assert ("criu" if provider.name == "native" else "cannot keep processes") in refusal
        return
    stored = box("POST", "/checkpoints", {"keep": "processes"}, status=201)["id"]
    assert fetch(box, "/cgi-bin/n") == "2\n"
    [fork] = box.fork(keep="processes")
    resumed = server.create(checkpoint=stored)
    assert [fetch(each, "/cgi-bin/n") for each in (fork, fork, resumed, box)] == ["3\n", "4\n", "2\n", "3\n"]
    assert len({each.out("head -c 9 /dev/urandom | base64") for each in (fork, resumed, box)}) == 3
    fork.out("rm /tmp/gone")
    assert fork.fork(keep="files")[0].out("ls /tmp") == "ask\ncgi-bin\ntell\n"


@capability("The image `host`", lacking={"e2b", "program"})
def test_the_host_image(server, has_it):
    if not has_it:
        assert "/usr" in str(server("POST", "/v1/sandboxes", {"image": "host"}, status=400))
        return
    box = server.create(image="host")
    assert box.out("python3 -ISc 'print(6 * 7)'; ls /root; test ! -w /usr/bin/env") == "42\n"
    box("DELETE")


@capability("Network policy")
def test_network_policy(provider, tmp_path):
    get = "nc -w 20 {}.example 80 < /dev/null | grep ."
    folder = write_task(
        tmp_path / "task",
        image="busybox",
        solve=f"{get.format('a')} && ! {get.format('b')} && touch /tmp/done",
        test=DONE,
        network="allowlist",
        environment='allowed_hosts = ["a.example"]',
    )
    with provider.in_private_internet(tmp_path) as (rollcage, internet):
        for host in "a.example", "b.example":
            internet.serve(host, 80, greet)
        assert rollcage.run_one(folder, "--agent", "oracle")["reward"] == 1


@capability("Sidecars")
def test_sidecars(provider, tmp_path):
    compose = "services: {shop: {image: busybox, command: httpd -f -h /etc}}"
    folder = write_task(
        tmp_path,
        image="busybox",
        solve="for _ in $(seq 99); do wget -qO /tmp/got shop/passwd && break; sleep 0.2; done",
        test=check("grep alice /tmp/got"),
        files={"environment/docker-compose.yaml": compose},
    )
    outcome = provider.rollcage.run_one(folder, "--agent", "oracle")
    assert outcome["reward"] == 1


@capability("Volumes that sandboxes share", lacking=REMOTE)
def test_shared_volumes(provider, tmp_path, has_it):
    compose = """
        services:
          main: {volumes: ["queue:/queue"]}
          worker: {image: busybox, command: sh -c 'touch /queue/job; sleep 600', volumes: ["queue:/queue"]}
        volumes: {queue: {}}
        """
    folder = write_task(
        tmp_path,
        image="busybox",
        solve="until [ -e /queue/job ]; do sleep 0.1; done; touch /tmp/done",
        test=DONE,
        files={"environment/docker-compose.yaml": compose},
    )
    outcome = provider.rollcage.run_one(folder, "--agent", "oracle", status=0 if has_it else 1)
    assert outcome["reward"] == (1 if has_it else None)
    assert has_it or f"the provider {provider.name} cannot share a volume" in outcome["error"]


if __name__ == "__main__":
    print(table(), end="")
