"""Harbor tasks with a docker-compose.yaml, and services in a graph."""

import json
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import pytest
from support.docs import fenced
from support.program import BINARY, has_many_ids
from support.tasks import by_task, check, refusal, write_files

COMPOSE = "environment/docker-compose.yaml"


def web(text, port=80):
    """The lines of a service that serves one text, after the shell has expanded it."""
    serve = f"mkdir -p /www; echo {text} > /www/index.html; exec httpd -f -p {port} -h /www"
    return f"{{image: busybox, command: [sh, -c, '{serve}']"


def get(place):
    return f"timeout 10 wget -qO- http://{place}"


@pytest.fixture
def project(task, busybox):
    def write(compose, files=None, **parts):
        files = {COMPOSE: textwrap.dedent(compose)} | (files or {})
        return task(files=files, **{"image": busybox} | parts)

    return write


def texts(results):
    return [result["text"].strip() for result in results]


def test_the_agent_and_the_grader_find_services_by_every_name(rollcage, project):
    folder = project(
        f"""
        services:
          shop: {web("shop")}, container_name: the-shop,
            networks: {{default: {{aliases: [shop.test]}}, back: {{}}}}}}
          vault: {web("vault", 8080)}, networks: [back]}}
          shy: {web("shy", "127.0.0.1:80")},
            healthcheck: {{test: "{get("127.0.0.1")}", interval: 10ms, retries: 1000}}}}
          caller:
            image: busybox
            depends_on: [vault]
            networks: [default, back]
            command: sh -c 'mkdir /www; {get("vault:8080")} > /www/index.html; exec httpd -f -h /www'
          unused: {{image: absent, profiles: [debug]}}
        networks:
          back: {{internal: true}}
        """,
        test=check(f'[ "$({get("shop")})" = shop ]'),
    )
    calls = [get(name) for name in ("shop", "the-shop", "shop.test", "caller", "vault:8080", "shy")]
    outcome, results = rollcage.play(folder, *calls)
    assert texts(results[:4]) == ["shop", "shop", "shop", "vault"]
    assert "bad address" in results[4]["text"]
    assert "can't connect" in results[5]["text"]
    assert (outcome["reward"], outcome["image"]) == (1, "busybox")


def test_a_service_reaches_what_the_agent_serves_and_large_bodies_arrive_whole(rollcage, project):
    copy = f"echo; {get('main:81/big')} | md5sum"
    folder = project(
        "services: {proxy: {image: busybox, command: httpd -f -h /www, volumes: ['./www:/www']}}",
        files={"environment/www/cgi-bin/sum": f"#!/bin/sh\n{copy}\n"},
    )
    (folder / "environment/www/cgi-bin/sum").chmod(0o755)
    serve = "head -c 5000000 /dev/urandom > /tmp/big; httpd -p 81 -h /tmp; md5sum < /tmp/big"
    _, results = rollcage.play(folder, serve, get("proxy/cgi-bin/sum"))
    assert texts(results)[0] == texts(results)[1] != ""


def test_builds_commands_variables_and_the_order_of_starting(rollcage, project):
    rollcage.configure('[sandbox]\nallow_env = ["GRANTED"]')
    compose = """
        x-base: &base
          build: {context: ./api, dockerfile: api.Dockerfile, target: last, args: {WORD: built}}
        services:
          main:
            build: {context: "${CONTEXT_DIR}"}
            image: ${MAIN_IMAGE_NAME}
            environment: [ROLE=main]
            volumes: ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"]
            depends_on: {api: {condition: service_healthy}}
          api:
            <<: *base
            entrypoint: [sh, /start.sh]
            command: one "two words"
            working_dir: /srv
            env_file: api.env
            environment:
              SEEN: ${FROM_TASK} ${FROM_DOT_ENV} ${GRANTED} ${SECRET:-hidden} $$HOME
              SECRET:
            depends_on: {seed: {condition: service_completed_successfully}}
            healthcheck: {test: [CMD, test, -e, /ready], interval: 1s}
          seed:
            <<: *base
            # From a file, since nc would not wait for a pipe once the store has closed its own half.
            command: sh -c 'sleep 0.1; echo seeded > /note; nc store 9 < /note'
            depends_on: [store]
          store:
            image: busybox
            command: sh -c 'mkdir /www; nc -l -p 9 > /www/index.html; exec httpd -f -h /www'
        """
    start = f"""until {get("store")} > index.html; do sleep 0.02; done
        echo "$(cat /word)|$2|$PWD|$SEEN|$FROM_FILE|$SECRET" >> index.html
        (sleep 0.2; echo ready >> index.html; touch /ready) &
        exec httpd -f -h ."""
    files = {
        "environment/.env": "FROM_DOT_ENV=dot\n",
        "environment/api.env": '\ufeff# A comment\r\nFROM_FILE="a b"\r\n',
        "environment/api/start.sh": start,
        "environment/api/api.Dockerfile": "FROM busybox AS last\nARG WORD\nRUN echo $WORD > /word\n"
        "COPY start.sh /\nFROM absent\n",
    }
    folder = project(
        compose, files, dockerfile="FROM busybox\nRUN touch /made", environment='env = {FROM_TASK = "task"}'
    )
    env = {"GRANTED": "granted", "SECRET": "leaked"}
    _, results = rollcage.play(folder, get("api"), "ls /made; echo $ROLE", env=env)
    assert texts(results) == [
        "seeded\nbuilt|two words|/srv|task dot granted hidden $HOME|a b|\nready",
        "/made\nmain",
    ]


def test_services_share_volumes_and_binds_live(rollcage, project):
    compose = """
        services:
          main:
            depends_on: [web]
            volumes: ["site:/site", "site:/view:ro", "./conf:/conf", "/conf/private", "site:/logs/site"]
          web:
            build: ./web
            command: httpd -f -h /www
            volumes: ["site:/www", "./conf/mode.txt:/www/mode.txt:ro"]
        volumes: {site: }
        """
    files = {
        "environment/web/Dockerfile": "FROM busybox\nRUN mkdir /www && echo old > /www/a && chown 1234 /www",
        "environment/conf/mode.txt": "slow\n",
        "environment/conf/private/key": "",
    }
    grader = check("[ -e /site/b ] && [ ! -L /site/lure ]")
    folder = project(compose, files, test=grader)
    calls = [
        "cat /site/a /logs/site/a; ls /site/b 2> /dev/null; ls /conf/private",
        f"echo new > /site/b; {get('web/b')}",
        f"cat /conf/mode.txt; echo fast > /conf/mode.txt; {get('web/mode.txt')}",
        "touch /view/c",
        "stat -c %u /site; ln -s /tests/test.sh /site/lure",
    ]
    for outcome in rollcage.run(folder, "--agent", rollcage.script(*calls), "-n", 2, "-j", 1):
        seen = texts(rollcage.events(outcome, "tool_result"))
        assert seen[:3] == ["old\nold", "new", "slow\nfast"]
        assert "Read-only file system" in seen[3]
        assert seen[4] == ("1234" if has_many_ids() else "0")
        assert outcome["reward"] == 1
    assert (folder / "environment/conf/mode.txt").read_text() == "slow\n"


def test_episodes_at_once_each_have_their_own_services(rollcage, project):
    folder = project(
        """
        services:
          notes: {image: busybox, command: "nc -ll -p 9 -e sh -c 'head -n1 >> /notes; cat /notes'"}
        """,
    )
    call = "echo one | nc notes 9 > /dev/null; sleep 0.2; echo two | nc notes 9"
    for outcome in rollcage.run(folder, "--agent", rollcage.script(call), "-n", 4, "-j", 4):
        assert rollcage.events(outcome, "tool_result")[0]["text"].startswith("one\ntwo\n")


def is_running(mark):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if mark.encode() in path.read_bytes():
                return True
        except OSError:
            continue
    return False


def wait_until(holds):
    for _ in range(3000):
        if holds():
            return
        time.sleep(0.01)
    pytest.fail("waited in vain")


def test_a_service_outlives_neither_its_episode_nor_the_engine(rollcage, project):
    mark = f"/mark-{time.time_ns()}"
    folder = project(f"services: {{web: {{image: busybox, command: httpd -f -r {mark}}}}}")
    plain = project("services: {}")
    with rollcage.start("run", folder, "--agent", rollcage.script("sleep 60")) as engine:
        wait_until(lambda: is_running(mark))
        engine.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_running(mark))

    agent = rollcage.script(f"{get('web')} 2>&1 | grep -q 404 || sleep 60")
    with rollcage.start("run", folder, plain, "--agent", agent, "-j", 1, "--json") as engine:
        assert '"scored"' in engine.stdout.readline()
        assert engine.poll() is None
        assert not is_running(mark)
        engine.send_signal(signal.SIGINT)


def test_a_service_that_fails_by_itself_is_an_error_and_one_that_the_agent_ends_is_not(rollcage, project):
    def service(command, more=""):
        return f"services: {{db: {{image: busybox, command: [sh, -c, '{command}']{more}}}}}"

    fails = check("false")
    cases = {
        "status 3; its output: no disk": project(service("echo no disk; exit 3")),
        "did not pass within": project(
            service("httpd -f", ", healthcheck: {test: exit 1, interval: 10ms, retries: 2}"),
            toml="rollcage.entrypoint_wait_sec = 0.1",
        ),
        "died by itself": project(service("httpd; sleep 0.2; exit 1"), test=f"sleep 0.5; {fails}"),
        None: project(service("nc -l -p 9; exit 1"), test=f"sleep 0.1; {fails}"),
    }
    agent = rollcage.script("echo | nc db 9")
    outcomes = rollcage.run(*cases.values(), "--agent", agent, "-j", 4, status=1)
    for message, outcome in zip(cases, by_task(outcomes, *cases.values()), strict=True):
        if message:
            assert (outcome["status"], outcome["fault"]) == ("error", "task")
            assert message in outcome["error"]
            assert "the service db" in outcome["error"]
        else:
            assert (outcome["status"], outcome["reward"]) == ("scored", 0)
            assert "a service ended" in " ".join(outcome["warnings"])


def test_ending_a_service_through_a_shared_volume_dodges_no_grade(rollcage, project):
    folder = project(
        """
        services:
          main: {volumes: ["queue:/queue"]}
          worker:
            image: busybox
            command: sh -c 'until [ -e /queue/bad ]; do sleep 0.02; done; exit 1'
            volumes: ["queue:/queue"]
        volumes: {queue: {}}
        """,
        test=f"sleep 0.2; {check('false')}",
        toml="rollcage.entrypoint_wait_sec = 0.05",
    )
    outcome, _ = rollcage.play(folder, "touch /queue/bad")

    assert (outcome["status"], outcome["reward"]) == ("scored", 0)
    assert "a service ended" in " ".join(outcome["warnings"])


def test_stopping_a_service_may_be_part_of_the_task(rollcage, project):
    folder = project(
        "services: {db: {image: busybox, command: sh -c 'nc -l -p 9; exit 1'}}",
        solve="echo | nc db 9; touch /noted",
        test=f"sleep 0.1; {check('[ -e /noted ]')}",
    )
    assert rollcage.play(folder, "echo | nc db 9")[0]["reward"] == 0


def test_a_separate_grader_gets_a_sidecars_evidence_and_no_forgery(rollcage, project):
    toml = """
        artifacts = [{source = "/evidence", service = "db"}]
        [verifier]
        environment_mode = "separate"
        collect = [{command = "cp /notes /evidence", service = "db"}]
        """
    folder = project(
        """services: {db: {image: busybox, command: "nc -ll -p 9 -e sh -c 'head -n1 > /notes; echo ok'"}}""",
        toml=toml,
        test=check('[ "$(cat /evidence)" = sent ] && [ "$(echo | nc db 9)" = ok ]'),
    )
    assert rollcage.play(folder, "echo sent | nc db 9; echo forged > /evidence")[0]["reward"] == 1


def test_a_sidecar_is_no_way_around_the_agents_policy(rollcage, internet, project, tmp_path):
    internet.serve_folder("far.example", write_files(tmp_path / "far", {"index.html": "far"}))
    folder = project(
        """
        services:
          relay: &relay {image: busybox, command: httpd -f -h /www, volumes: ['./www:/www:ro']}
          inner: {<<: *relay, networks: [back]}
          main: {networks: [default, back]}
        networks: {back: {internal: true}}
        """,
        files={"environment/www/cgi-bin/ask": f"#!/bin/sh\necho; {get('far.example')} || echo cut\n"},
        network="public",
        toml='[agent]\nnetwork_mode = "no-network"',
        test=check(f'[ "$({get("relay/cgi-bin/ask")}) $({get("inner/cgi-bin/ask")})" = "far cut" ]'),
    )
    (folder / "environment/www/cgi-bin/ask").chmod(0o755)
    outcome, results = rollcage.play(folder, get("relay/cgi-bin/ask"))
    assert (texts(results), outcome["reward"]) == (["cut"], 1)


def test_a_kept_episode_starts_again_with_new_services(rollcage, project):
    folder = project(
        """
        services:
          main: {volumes: ["site:/site"]}
          web: {image: busybox, command: httpd -f -h /www, volumes: ["site:/www"]}
        volumes: {site: }
        """
    )
    kept = rollcage.run_one(folder, "--agent", rollcage.script("echo a > /site/a; echo b > /b"), "--keep")
    again = rollcage.script(f"ls /site; cp /b /site; {get('web/b')}")
    outcome = rollcage.run_one(folder, "--from", kept["episode"], "--agent", again)
    assert texts(rollcage.events(outcome, "tool_result")) == ["b"]


def test_the_manuals_examples(rollcage, task):
    script = 'rollcage() { "$0" "$@" --json; }\n' + fenced("sidecars.md", "sh")
    output = subprocess.check_output(["bash", "-ec", script, BINARY], env=rollcage.env, cwd=rollcage.folder)
    assert json.loads(output)["reward"] == 1

    servers = task(files={"task.toml": fenced("sidecars.md", "toml")})
    assert rollcage.run_one(servers)["reward"] == 1

    visitor = '[[step]]\nid = "desk"\ntype = "sandbox"\n[[step]]\ntype = "agent"\nsandbox = "desk"'
    graph = task(test=None, solve=None, files={"task.toml": fenced("sidecars.md", "toml", 1) + visitor})
    assert texts(rollcage.play(graph, ": > /dev/tcp/shop.test/80 && echo open")[1]) == ["open"]


def test_a_health_check_holds_the_agent_back(rollcage, task, busybox):
    dockerfile = """FROM busybox\nENTRYPOINT ["sh", "-c", "(sleep 0.2; touch /up) & exec sleep infinity"]"""
    health = 'healthcheck = {command = "%s", interval_sec = %s, retries = 2}'
    waits = task(dockerfile=dockerfile, environment=health % ("ls /up", 10), test=check("[ -e /up ]"))
    never = task(environment=health % ("echo down; false", 0.01))
    good, bad = by_task(rollcage.run(waits, never, "--agent", "nop", status=1), waits, never)
    assert good["reward"] == 1
    assert bad["fault"] == "task"
    assert "the health check did not pass within 0.02 s; its output: down" in bad["error"]


def test_a_graphs_sandboxes_serve_each_other(rollcage, task, busybox):
    toml = f"""
        [[step]]
        id = "shop"
        type = "sandbox"
        image = "busybox"
        names = ["shop.test"]
        command = "sleep 0.1; echo open > /tmp/index.html; exec httpd -f -h /tmp"
        healthcheck = {{command = "{get("127.0.0.1")}"}}
        [[step]]
        id = "desk"
        type = "sandbox"
        image = "busybox"
        [[step]]
        type = "agent"
        sandbox = "desk"
        """
    folder = task(test=None, solve=None, files={"task.toml": toml})
    assert texts(rollcage.play(folder, get("shop.test"))[1]) == ["open"]


NEVER = "a task is never given"
REFUSALS = [
    ("privileged: true", f"services.db.privileged: {NEVER}"),
    ("cap_add: [CHOWN, SYS_ADMIN]", f"services.db.cap_add[1]: {NEVER}"),
    ("network_mode: host", f"services.db.network_mode: {NEVER}"),
    ("pid: host", f"services.db.pid: {NEVER}"),
    ("devices: [/dev/fuse]", f"services.db.devices: {NEVER}"),
    ("security_opt: ['seccomp:unconfined']", NEVER),
    ("volumes: ['/srv/data:/data']", "/srv/data is outside the task's folder"),
    ("volumes: ['../../other:/data']", "../../other is outside the task's folder"),
    ("volumes: ['./escape:/data']", "escape"),
    ("volumes: ['..:/task']", "binds the whole task folder"),
    ("volumes: ['${HOST_VERIFIER_LOGS_PATH}:/v']", "only the grader may write"),
    ("volumes: ['data:/data']", "the volume data is not declared"),
    ("volumes: ['./a:/dev/shm', './a:/b']", "a shared volume cannot be at /dev/shm"),
    ("env_file: ../../other.env", "is outside the task's folder"),
    ("build: ../..", "is outside the task's folder"),
    ("environment: {KEY: '${SECRET:?}'}", "needs the variable SECRET"),
    ("ports: ['53:53/udp']", "UDP is not carried"),
    ("network_mode: 'service:main'", "services.db.network_mode: not supported"),
    ("deploy: {replicas: 2}", "services.db.deploy.replicas: not supported"),
    ("secrets: [a]", "services.db.secrets: not supported"),
    ("depends_on: [nobody]", "there is no service nobody"),
    ("depends_on: [db]", "is part of a cycle"),
    ("comand: x", "did you mean command?"),
    ("command: [a", ""),
]


def test_what_cannot_be_honoured_is_refused_by_name_and_line(rollcage, task, tmp_path):
    folder = task(files={"environment/a/file": ""})
    (folder / "environment/escape").symlink_to(tmp_path)
    for line, message in REFUSALS:
        (folder / COMPOSE).write_text(f"services:\n  db:\n    image: host\n    {line}")
        said = refusal(rollcage, folder, env={"SECRET": "leaked"})
        assert f"{COMPOSE}:" in said
        assert message in said
        assert not message or f"{COMPOSE}:4" in said


def test_aliases_cannot_make_a_small_file_huge(rollcage, task):
    levels = [f"x-{n}: &n{n} [{', '.join([f'*n{n - 1}' if n else 'a'] * 10)}]" for n in range(12)]
    for text in ("\n".join(levels), "x-a: &a [*a]", "x-a: " + "[" * 5000):
        assert COMPOSE in refusal(rollcage, task(files={COMPOSE: text}), timeout=20)


def test_a_service_restarts_and_a_job_hands_over_files(rollcage, project):
    folder = project(
        """
        services:
          main:
            volumes: ["out:/out"]
            depends_on: {job: {condition: service_completed_successfully}}
          job:
            image: busybox
            restart: on-failure
            volumes: ["out:/out"]
            command: sh -c 'echo try >> /out/log; [ $$(wc -l < /out/log) = 2 ]'
        volumes: {out: }
        """
    )
    assert texts(rollcage.play(folder, "cat /out/log")[1]) == ["try\ntry"]


def test_how_the_file_was_saved_changes_nothing(rollcage, project):
    clean = f"services:\n  shop: {web('shop')}}}\n"
    spoilt = b"\xef\xbb\xbf" + clean.replace("\n", "\r\n").encode()
    folders = [project("", {COMPOSE: text}, test=check(get("shop"))) for text in (clean, spoilt)]
    one, other = rollcage.run(*folders, "--agent", "nop")
    assert one["reward"] == other["reward"] == 1
    assert one["task_version"] == other["task_version"]
