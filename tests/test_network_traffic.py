"""Connections carry what they should, directly and through the host's proxy."""

import base64
import hashlib
import json
import random
import socket
import struct
import threading

from support.builds import File, merge_layers
from support.host import peak_memory
from support.namespaces import ROUTER
from support.probes import failures, greet, probe, python, reached
from support.program import SANITIZED
from support.proxy import Proxy
from support.tasks import check, write_files

MIB = 1 << 20


def echo(connection):
    while block := connection.recv(MIB):
        connection.sendall(block)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def output(rollcage, folder, command, **options):
    return rollcage.play(folder, command, **options)[1][0]["text"]


def test_large_transfers_arrive_intact_with_flat_memory(rollcage, internet, task):
    blocks, noise = 96, random.Random(1).randbytes(MIB)
    sent, received, peaks = hashlib.sha256(), hashlib.sha256(), []

    def exchange(connection):
        peaks.append(peak_memory(process.pid))
        for number in range(blocks):
            block = noise[number:] + noise[:number]
            sent.update(block)
            connection.sendall(block)
        connection.shutdown(socket.SHUT_WR)
        while block := connection.recv(MIB):
            received.update(block)
        peaks.append(peak_memory(process.pid))

    # It reads nothing at first, and sends only once the server has ended its own half.
    client = """
import socket, time
connection = socket.create_connection(("a.example", 9))
time.sleep(0.1)
with open("/tmp/all", "wb+") as file:
    while block := connection.recv(1 << 20):
        file.write(block)
    file.seek(0)
    connection.sendfile(file)
connection.shutdown(socket.SHUT_WR)
connection = socket.create_connection(("a.example", 10))
connection.recv(1)
"""
    finished = threading.Event()
    internet.serve("a.example", 9, lambda connection: (exchange(connection), finished.set()))
    internet.serve("a.example", 10, lambda _: finished.wait(60))

    with rollcage.start("run", task(network="public", solve=python(client)), "--json") as process:
        assert json.loads(process.communicate()[0])["stop"] == "done"

    assert received.hexdigest() == sent.hexdigest()
    assert SANITIZED or peaks[1] - peaks[0] < 8 * 1024


def test_many_connections_run_at_once(rollcage, internet, task):
    count = 200
    all_here = threading.Barrier(count, timeout=60)
    internet.serve("a.example", 7, lambda connection: (all_here.wait(), echo(connection)))
    client = f"""
import os, socket, threading
intact = []
def talk():
    message = os.urandom(100_000)
    with socket.create_connection(("a.example", 7)) as connection:
        connection.sendall(message)
        connection.shutdown(socket.SHUT_WR)
        intact.append(connection.makefile("rb").read() == message)
threads = [threading.Thread(target=talk) for _ in range({count})]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(sum(intact))
"""
    assert output(rollcage, task(network="public"), python(client)) == f"{count}\n"


def test_a_burst_of_look_ups_is_answered_whole(rollcage, internet, task):
    internet.serve("a.example", 7, echo)
    client = rf"""
import socket
query = b"id\1\0\0\1\0\0\0\0\0\0\1a\7example\0\0\1\0\1"
askers = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(350)]
for asker in askers:
    asker.sendto(query, ("{ROUTER}", 53))
for asker in askers:
    asker.settimeout(30)
print(sum(asker.recv(512)[7] for asker in askers))
"""
    assert output(rollcage, task(network="public"), python(client)) == "350\n"


def test_connections_past_the_limit_are_refused_by_its_name(rollcage, internet, task):
    internet.serve("a.example", 7, echo)
    internet.serve("a.example", 80, greet)
    rollcage.configure("[network]\nconnections = 3")
    hold = "exec 3<> /dev/tcp/a.example/7 4<> /dev/tcp/a.example/7"

    outcome, results = rollcage.play(
        task(network="public"),
        f"{hold} 5<> /dev/tcp/a.example/7; {probe('a.example:80')}",
        f"exec 3>&- 4>&- 5>&-; until [ $({probe('a.example:80')}) ]; do sleep 0.01; done; echo free",
    )

    assert [result["text"] for result in results] == ["", "free\n"]
    assert "at its limit of network.connections" in failures(rollcage, outcome)[0]


def test_a_reset_passes_each_way_after_the_last_words(rollcage, internet, task):
    seen = []

    def watch(connection):
        greet(connection)
        try:
            connection.recv(9)
        except ConnectionResetError:
            seen.append("reset")

    internet.serve("a.example", 1, lambda c: (c.recv(9), c.sendall(b"too large"), reset(c)))
    internet.serve("a.example", 2, watch)
    client = """
import socket, struct
with socket.create_connection(("a.example", 2)) as connection:
    connection.recv(9)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
with socket.create_connection(("a.example", 1)) as connection:
    try:
        for _ in range(1000):
            connection.sendall(bytes(100_000))
    except ConnectionError:
        print(connection.recv(99).decode())
"""
    assert output(rollcage, task(network="public"), python(client)) == "too large\n"
    assert seen == ["reset"]


def test_a_server_inside_does_not_catch_outbound_connections(rollcage, internet, task):
    internet.serve("44.0.0.9", 80, greet)
    client = """
import select, socket
server = socket.create_server(("", 80))
connection = socket.create_connection(("44.0.0.9", 80))
print(connection.recv(9), connection.getpeername(), select.select([server], [], [], 0)[0])
"""
    assert output(rollcage, task(network="public"), python(client)) == "b'hello\\n' ('44.0.0.9', 80) []\n"


def test_a_hundred_sandboxes_keep_their_ports_and_connections_apart(rollcage, internet, task, busybox):
    count, names = 100, []
    all_here = threading.Barrier(count, timeout=100)

    def register(connection):
        name = connection.makefile("rb").readline()
        names.append(name)
        all_here.wait()
        connection.sendall(name)

    internet.serve("a.example", 8000, register)
    # All have the same address, and each serves its own name on it while the others are alive.
    solve = """
mkdir /www; cp /proc/sys/kernel/random/uuid /www/name; httpd -p 8000 -h /www
nc a.example 8000 < /www/name > /outside
wget -qO /inside http://198.18.0.2:8000/name
"""
    test = check("cmp /www/name /outside && cmp /www/name /inside")
    folder = task(image=busybox, network="public", solve=solve, test=test)

    assert [outcome["reward"] for outcome in rollcage.run(folder, "-n", count, "-j", count)] == [1] * count
    assert len(set(names)) == count


def test_a_network_is_reused_only_while_nothing_has_tried_to_leave_it(rollcage, internet, task):
    internet.serve("44.0.0.9", 80, greet)
    # Each namespace has a cookie that the kernel never gives out again.
    report = python("import socket; print(socket.socket().getsockopt(socket.SOL_SOCKET, 71, 8).hex())")

    def namespaces(command):
        outcomes = rollcage.run(task(network="public", solve=f"{command}\n{report}"), "-n", 2, "-j", 1)
        return len({rollcage.events(outcome, "tool_result")[0]["text"] for outcome in outcomes})

    assert namespaces("true") == 1
    assert namespaces(probe("44.0.0.9:80")) == 2
    assert namespaces(probe("10.0.0.9:80")) == 2
    assert namespaces(probe("gone.example:80")) == 2


def test_slow_names_hold_up_neither_other_names_nor_the_end(rollcage, internet, task):
    internet.serve("a.example", 80, greet)
    internet.silent = {f"slow{number}.example" for number in range(80)}
    client = f"""
import socket
asker = socket.socket(type=socket.SOCK_DGRAM)
def ask(name):
    labels = b"".join(b"%c%s" % (len(label), label.encode()) for label in name.split("."))
    asker.sendto(b"id\\1\\0\\0\\1" + bytes(6) + labels + b"\\0\\0\\1\\0\\1", ("{ROUTER}", 53))
for number in range(20):
    ask(f"slow{{number}}.example")
print(socket.create_connection(("a.example", 80)).recv(9))
for number in range(20, 65):
    ask(f"slow{{number}}.example")
print(asker.recv(512)[3] & 15)
"""
    # The resolver would wait for minutes.
    patient = {"RES_OPTIONS": "timeout:30 attempts:5"}

    outcome, [result] = rollcage.play(task(network="public"), python(client), env=patient)

    assert result["text"] == "b'hello\\n'\n2\n"
    assert "slow64.example was refused: the sandbox has too many look-ups" in failures(rollcage, outcome)[0]


def test_the_hosts_proxy_carries_everything_unseen(rollcage, internet, task, tmp_path):
    proxy = Proxy(internet, login="me:p%40ss@")
    proxy.routes["safe.example:443"] = internet.serve_folder(
        "safe.example", write_files(tmp_path / "site", {"a": "secure"}), tls=True
    )
    proxy.routes["ssh.example:22"] = internet.serve("ssh.example", 22, greet)
    internet.serve("near.direct.example", 80, greet)
    # As behind many proxies, the host cannot resolve outside names by itself.
    del internet.names["safe.example"], internet.names["ssh.example"]
    env = proxy.env | {"no_proxy": "localhost,.direct.example", "SSL_CERT_FILE": str(internet.authority)}

    _, results = rollcage.play(
        task(network="public"),
        "curl -sS http://plain.example/one http://plain.example/two https://safe.example/a",
        probe("ssh.example:22", "near.direct.example:80"),
        "env | grep -i proxy || echo none",
        env=env,
    )

    assert [r["text"] for r in results] == [
        "/one/twosecure",
        "ssh.example:22\nnear.direct.example:80\n",
        "none\n",
    ]
    assert proxy.requests == [
        "GET http://plain.example/one",
        "GET http://plain.example/two",
        "CONNECT safe.example:443",
        "CONNECT ssh.example:22",
    ]
    login = base64.b64encode(b"me:p@ss").decode()
    assert all(f"\r\nProxy-Authorization: Basic {login}\r\n" in head for head in proxy.heads)


def test_the_policy_holds_through_a_proxy(rollcage, internet, task):
    proxy = Proxy(internet)
    internet.names |= {"intranet.example": ["10.1.2.3"], "mixed.example": ["44.0.0.7", "10.1.2.3"]}
    hosts = ["intranet.example", "mixed.example", "10.1.2.3", "db", "db.internal", "x.localhost"]

    assert reached(rollcage, task(network="public"), [f"{host}:443" for host in hosts], env=proxy.env) == []
    assert proxy.requests == []

    # A request cannot name another host than the one that its connection was admitted for.
    client = r"""
import socket
def ask(request):
    connection = socket.create_connection(("a.example", 80))
    connection.sendall(b"GET /1 HTTP/1.1\r\nHost: b.example\r\n\r\n")
    connection.recv(999)
    connection.sendall(request)
    try:
        print(connection.recv(999).split()[-1].decode())
    except ConnectionResetError:
        print("reset")
ask(b"GET /2 HTTP/1.1\r\nHost: b.example\r\n\r\n")
ask(b"GET http://b.example/ HTTP/1.1\r\n\r\n")
ask(b"CONNECT b.example:443 HTTP/1.1\r\n\r\n")
ask(b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n")
"""
    folder = task(network="allowlist", environment='allowed_hosts = ["a.example"]')
    assert output(rollcage, folder, python(client), env=proxy.env).split() == [
        "/2",
        "reset",
        "reset",
        "reset",
    ]
    assert set(proxy.requests) == {"GET http://a.example/1", "GET http://a.example/2"}
    assert not any("b.example" in head for head in proxy.heads)


def test_a_proxys_failures_are_named_without_its_password(rollcage, internet, task):
    proxy = Proxy(internet, login="me:hush@")

    def cause(**env):
        outcome, _ = rollcage.play(task(network="public"), probe("a.example:443"), env=proxy.env | env)
        [event] = rollcage.events(outcome, "network")
        return event["cause"]

    assert cause() == "the proxy in https_proxy answered with status 403"
    assert (
        cause(https_proxy="socks5://me:hush@127.0.0.1")
        == "the proxy in https_proxy: it is not an http:// URL"
    )
    proxy.server.stop()
    assert cause() == "the proxy in https_proxy: Connection refused"


def test_sandboxes_trust_what_the_host_does(rollcage, internet, task, tmp_path):
    internet.serve_folder("safe.example", write_files(tmp_path / "site", {"a": "secure"}), tls=True)
    bundle = tmp_path / "with-key.pem"
    bundle.write_text(internet.authority.with_suffix(".key").read_text() + internet.authority.read_text())
    folder = task(network="public")
    fetch = "curl -s https://safe.example/a || echo $?; ! grep -s 'PRIVATE KEY' /etc/rollcage*"

    assert output(rollcage, folder, fetch) == "60\n"
    assert output(rollcage, folder, fetch, env={"REQUESTS_CA_BUNDLE": str(bundle)}) == "secure"
    rollcage.configure(f'[network]\nca_bundle = "{bundle}"')
    assert output(rollcage, folder, fetch) == "secure"
    assert output(rollcage, folder, "wget -qO- https://safe.example/a") == "secure"
    rollcage.configure("[network]\nca_bundle = false")
    assert output(rollcage, folder, fetch, env={"SSL_CERT_FILE": str(bundle)}) == "60\n"


def test_a_build_uses_the_hosts_proxy_and_certificates_and_keeps_neither(rollcage, internet, build, tmp_path):
    proxy = Proxy(internet)
    proxy.routes["safe.example:443"] = internet.serve_folder(
        "safe.example", write_files(tmp_path / "site", {"a": "secure"}), tls=True
    )
    rollcage.env |= proxy.env | {"SSL_CERT_FILE": str(internet.authority)}
    build.network = "safe.example"

    image = build("FROM host\nRUN curl -sSo /fetched https://safe.example/a")

    assert proxy.requests == ["CONNECT safe.example:443"]
    assert merge_layers([image.layers[-1].read_bytes()]) == {"/fetched": File("secure")}
    assert image.settings == build("FROM host").settings
