"""[secrets]: where values come from, and that nothing which Rollcage writes has them."""

import base64
import json
import subprocess
import sys

import pytest
from support.catalog import sql
from support.clouds import AWS_KEYS, Cloud
from support.docs import fenced
from support.model_server import Reply, failure, run
from support.program import BINARY, PROJECT, json_lines
from support.rollouts import Service, policy
from support.runs import model_flags
from support.server import Server
from support.tasks import check, write_files, write_task

VALUES = {
    "PLAIN": "Vq7-from-the-environment",
    "FILED": 'Vq7 "from"/a\\filé',
    "AMAZON": "Vq7-from-amazon",
    "GOOGLE": "Vq7-from-google",
}
ARN = "arn:aws:secretsmanager:eu-west-3:123456789012:secret:lab/keys-AbCdEf"
REFERENCES = {
    "PLAIN": "env:ELSEWHERE",
    "FILED": "file:~/filed",
    "AMAZON": f"aws:{ARN}#hub",
    "GOOGLE": "gcp:projects/lab/secrets/hub",
    "OPENAI_API_KEY": "gcp:projects/lab/secrets/model/versions/3",
    "UNUSED": "aws:never-asked-for",
}
KEY = "Vq7-the-models-key"


def answer_as_managers(request):
    if request.headers["X-Amz-Target"] == "secretsmanager.GetSecretValue":
        signer = request.signer(AWS_KEYS["AWS_SECRET_ACCESS_KEY"])
        if signer[2:] != ["eu-west-3", "secretsmanager"] or json.loads(request.body) != {"SecretId": ARN}:
            return request.reply(400, {"__type": "ResourceNotFoundException", "Message": "No such secret."})
        return request.reply(200, {"SecretString": json.dumps({"hub": VALUES["AMAZON"]})})
    values = {"hub/versions/latest:access": VALUES["GOOGLE"] + "\n", "model/versions/3:access": KEY}
    value = values.get(request.path.removeprefix("/v1/projects/lab/secrets/"))
    if value and request.headers["Authorization"] == "Bearer made-up":
        return request.reply(200, {"payload": {"data": base64.b64encode(value.encode()).decode()}})
    return False


def grant(home, cloud, references=REFERENCES, more=""):
    lines = "".join(f"{name} = {json.dumps(reference)}\n" for name, reference in references.items())
    home.configure(f"{more}\n[sandbox]\nallow_env = {json.dumps(list(VALUES))}\n[secrets]\n{lines}")
    write_files(home.folder, {"filed": f"\ufeff{VALUES['FILED']}\r\n"})
    home.env |= AWS_KEYS | {"AWS_ENDPOINT_URL": cloud.url, "ELSEWHERE": VALUES["PLAIN"]}
    home.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = "made-up"
    home.env["CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER"] = cloud.url


def wanting(*names):
    return "env = { " + ", ".join(f'{name} = "${{{name}}}"' for name in names) + " }"


def test_a_sandbox_has_the_values_and_no_log_outcome_trajectory_store_or_model_does(homes):
    home = homes()
    has_all = " && ".join(
        f'[ "${name}" = "$(echo {base64.b64encode(value.encode()).decode()} | base64 -d)" ]'
        for name, value in VALUES.items()
    )
    # The output is cut in its middle, so some of these lines are cut within a value.
    floods = [f'head -c {shift} /dev/zero | tr "\\0" .; yes "$PLAIN" | head -5000' for shift in (0, 13)]
    folder = homes.folder / "tasks"
    write_task(folder / "good", environment=wanting(*VALUES), test=f"echo $GOOGLE\n{check(has_all)}")
    write_task(folder / "bad", environment=wanting("PLAIN"), test="echo $PLAIN > /logs/verifier/reward.txt")
    steps = [run("env; echo -n x$AMAZON | base64"), *map(run, floods), Reply("Done.")]
    with Cloud(answer_as_managers) as cloud, policy(*steps) as model:
        grant(home, cloud, more=home.config.read_text())
        good = home("run", folder / "good", *model_flags(model), "--tokens", "--keep-turns", "--json")
        assert len(cloud.requests) == 3
        bad = home("run", folder / "bad", "--json", status=1)
        with Service(home) as service, service.run(folder / "good") as stepped, stepped.start() as episode:
            assert episode.call("bash", {"command": "echo $GOOGLE"}).text == "[secret:GOOGLE]\n"
            service("GET", f"/v1/sandboxes/{VALUES['PLAIN']}", status=404)

    outcome = json.loads(good.stdout)
    assert (outcome["reward"], outcome["trainable"]) == (1, True)
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "[secret:PLAIN]" in json.loads(bad.stdout)["error"]
    first, *cut = (result["text"] for result in home.events(outcome, "tool_result"))
    assert all(f"{name}=[secret:{name}]\n" in first for name in VALUES)
    assert first.count("[secret:AMAZON]") == 2
    for text in cut:
        [note] = set(text.replace("[secret:PLAIN]", "").replace(".", "").splitlines()) - {""}
        assert note.startswith("[truncated: ")

    files = [path for place in (home.home, homes.store) for path in place.rglob("*") if path.is_file()]
    written = [path.read_bytes().decode("latin-1") for path in [*files, service.log]]
    written += [good.stdout, good.stderr, bad.stdout, bad.stderr, str([r.body for r in model.requests])]
    assert [text[text.index("Vq7") - 80 :][:200] for text in written if "Vq7" in text] == []


@pytest.mark.parametrize("image", ["host", "busybox"])
def test_an_episode_resumes_with_its_secrets_but_not_from_a_point_that_lost_one(
    rollcage, task, request, image
):
    commands = [
        "cd /tmp; MINE=1; export GOOGLE=other",
        "COPY=$PLAIN",
        'echo "$MINE $GOOGLE $COPY $FILED" > seen',
    ]
    image = request.getfixturevalue(image) if image == "busybox" else image
    has_seen = check('[ "$(cat /tmp/seen)" = "1 other $PLAIN $FILED" ]')
    folder = task(image=image, environment=wanting("PLAIN", "FILED", "GOOGLE"), test=has_seen)
    steps = [
        run(commands[0]),
        run(commands[1]),
        failure(400),
        run(commands[1]),
        run(commands[2]),
        Reply("Done."),
    ]
    with Cloud(answer_as_managers) as cloud, policy(*steps) as model:
        grant(rollcage, cloud)
        first = rollcage.run_one(folder, *model_flags(model), "--checkpoint-seconds", 0, status=1)
        [[state]] = sql(rollcage, "SELECT state FROM episode_checkpoints WHERE state IS NOT NULL")
        [second] = json_lines(rollcage("resume", first["run"], "--json").stdout)

    shell = base64.b64decode(json.loads(state.splitlines()[0])["state"]["progress"]["shell"])
    assert (b"MINE" in shell, b"Vq7" in shell, second["from"][16:], second["reward"]) == (
        True,
        False,
        "@1",
        1,
    )


def test_a_secret_that_cannot_be_read_stops_the_run_and_is_named(rollcage, task):
    folder = task(environment=wanting("AMAZON"))
    with Cloud(answer_as_managers) as cloud:
        for reference, cause in [
            ("env:UNSET", "the variable UNSET is not set"),
            ("file:/no/such/file", "No such file"),
            ("aws:name", "its region is not known"),
            (f"aws:{ARN}x", "ResourceNotFoundException: No such secret."),
            (f"aws:{ARN}#other", "not a JSON object with a string named other"),
            ("gcp:projects/lab/secrets/absent", "answered 404"),
        ]:
            grant(rollcage, cloud, {"AMAZON": reference})
            message = rollcage("run", folder, status=2).stderr
            assert (f"the secret AMAZON ({reference}): " in message, cause in message) == (True, True), (
                message
            )
        cloud.hook = lambda request: request.reply(503)
        assert ("answered 503" in rollcage("run", folder, status=1).stderr, cloud.count("absent")) == (
            True,
            5,
        )

        grant(rollcage, cloud, {"AMAZON": "Vq7-pasted-in"})
        message = rollcage("run", folder, status=2).stderr
        assert ("must say where the secret is" in message, "Vq7" in message) == (True, False)
        grant(rollcage, cloud, {"KEPT_BACK": "env:ELSEWHERE"})
        assert "to grant it" in rollcage("run", task(environment=wanting("KEPT_BACK")), status=2).stderr


def test_a_compose_file_reads_only_the_secrets_that_it_uses(rollcage, task):
    def composed(variables):
        text = f"services: {{main: {{environment: {variables}}}}}"
        files = {"environment/docker-compose.yaml": text, "environment/.env": "PLAIN=usual\nOWN=kept\n"}
        return task(files=files, test=check(f'[ "$PLAIN $COPY" = "{VALUES["PLAIN"]} kept" ]'))

    with Cloud(lambda request: request.reply(503)) as cloud:
        grant(rollcage, cloud)
        assert (rollcage.run_one(composed("[PLAIN, 'COPY=$OWN']"))["reward"], cloud.requests) == (1, [])
        assert "the secret GOOGLE" in rollcage("run", composed("['COPY=${GOOGLE:-x}']"), status=1).stderr


def test_the_end_of_a_graders_output_has_no_piece_of_a_secret_and_nor_has_an_audit(rollcage, task):
    # The cut falls within a value for at least one of these.
    tests = [f"yes $PLAIN | head -500; echo {end}" for end in ("x", "xxxxxxxxx")]
    folders = [task(environment=wanting("PLAIN"), test=test) for test in tests]
    rollcage.configure('[sandbox]\nallow_env = ["PLAIN"]\n[secrets]\nPLAIN = "env:PLAIN"')
    rollcage.env["PLAIN"] = "Vq7-" * 6
    errors = [outcome["error"] for outcome in rollcage.run(*folders, status=1)]
    audits = [rollcage("audit", folders[0], *flags, status=1).stdout for flags in ([], ["--json"])]
    for text in *errors, *audits, str(sql(rollcage, "SELECT * FROM audit_reports")):
        assert ("[secret:PLAIN]" in text, "q7" in text) == (True, False), text


def test_a_runs_stored_options_hold_no_secret(rollcage, task):
    value = VALUES["PLAIN"]
    with Cloud(answer_as_managers) as cloud, policy(Reply("Done.")) as model:
        grant(rollcage, cloud, {"PLAIN": "env:ELSEWHERE"})
        flags = ["--system-prompt", f"Use {value}.", "--extra-body", json.dumps({"user": value})]
        rollcage.run_one(task(), *model_flags(model), *flags, "--judge-base-url", f"{model.url}/{value}")
    stored = set(map(tuple, sql(rollcage, "SELECT name, value FROM run_options")))
    assert stored >= {("withheld", "extra-body"), ("withheld", "judge-base-url")}
    assert (("system-prompt", "Use [secret:PLAIN].") in stored, value in str(stored)) == (True, False)


def test_the_manuals_example_gives_the_server_its_token(rollcage):
    rollcage.configure(fenced("secrets.md", "toml"))
    write_files(rollcage.folder, {".keys/rollcage": "a-token-from-a-file\n", "home/token": "the-homes"})
    with Server(rollcage, env={}) as server:
        server("GET", "/v1/sandboxes", status=401)
        server.token = "a-token-from-a-file"
        assert server.ids() == []

    # The server that Python starts for itself has the token that Python gives it.
    script = "import rollcage\nwith rollcage.Sandbox() as box: print(box.run('echo up').stdout, end='')"
    env = rollcage.env | {"ROLLCAGE_BINARY": str(BINARY), "PYTHONPATH": str(PROJECT / "python")}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "up\n"
