"""Who gets the user's logins, and where an image's name may lead."""

import base64
import json
import urllib.parse

import pytest
from support.image_server import ImageServer
from support.images import image_names
from support.oci import data_layer
from support.tasks import write_files

AUTH = base64.b64encode("alice:wönder:land".encode()).decode()
BASIC = f"Basic {AUTH}"
LAYER = data_layer("private")


@pytest.fixture
def other():
    """A second host: a private registry, a token server, a store of blobs or a proxy."""
    with ImageServer() as server:
        yield server


def log_in(rollcage, **config):
    write_files(rollcage.folder, {".docker/config.json": json.dumps(config)})


def require(server, authorization, challenge='Basic realm="x"'):
    server.hook = lambda request: (
        request.headers["Authorization"] != authorization and request.reply(401, WWW_Authenticate=challenge)
    )


def require_token(registry, issuer, reply):
    challenge = (
        f'Basic realm="x", Bearer realm="{issuer.url}/token",service="a,b",scope="repository:app:pull"'
    )
    require(registry, "Bearer good", challenge)
    issuer.hook = reply


def credentials(server):
    return {request.headers["Authorization"] for request in server.requests} - {None}


def install_helper(rollcage, script):
    write_files(rollcage.folder, {"bin/docker-credential-test": f"#!/bin/sh\n{script}\n"})
    (rollcage.folder / "bin/docker-credential-test").chmod(0o755)
    rollcage.env["PATH"] += f":{rollcage.folder}/bin"


@pytest.mark.parametrize(
    ("key", "entry", "dress"),
    [
        ("{}", {"auth": AUTH}, "{}"),
        ("https://{}/v1/", {"username": "alice", "password": "wönder:land"}, "\ufeff{}\r\n"),
    ],
)
def test_basic_logins_come_from_dockers_config(rollcage, registry, tmp_path, key, entry, dress):
    require(registry, BASIC)
    name = f"{registry.address}/{registry.add_layers('app', LAYER)}"
    assert (
        f"config.json has no login for {registry.address}" in rollcage("image", "pull", name, status=2).stderr
    )

    config = {"auths": {"127.0.0.1": {"auth": "b3RoZXI6"}, key.format(registry.address): entry}}
    write_files(tmp_path, {"docker/config.json": dress.format(json.dumps(config))})
    rollcage("image", "pull", name, env={"DOCKER_CONFIG": str(tmp_path / "docker")})

    assert credentials(registry) == {BASIC}


def test_a_wrong_login_or_config_is_named_but_not_shown(rollcage, registry):
    require(registry, "Basic other")
    log_in(rollcage, auths={registry.address: {"auth": AUTH}})
    denied = rollcage("image", "pull", "app", status=2).stderr
    write_files(rollcage.folder, {".docker/config.json": f'{{\n"auths": {AUTH}}}'})
    garbled = rollcage("image", "pull", "app", status=2).stderr

    assert f"access is denied; your login for {registry.address} was used" in denied
    assert ".docker/config.json:2: this is not valid JSON" in garbled
    assert AUTH[:8] not in denied + garbled


@pytest.mark.parametrize("login", [None, "auth", "identitytoken"])
def test_a_token_is_fetched_with_the_login_if_there_is_one(rollcage, registry, other, login):
    require_token(
        registry, other, lambda request: request.reply(200, {"access_token" if login else "token": "good"})
    )
    log_in(rollcage, auths={registry.address: {login: AUTH} if login else {}})

    rollcage("image", "pull", registry.add_layers("app", LAYER))

    [request] = other.requests
    form = dict(urllib.parse.parse_qsl(request.body or request.path.removeprefix("/token?")))
    assert (form["service"], form["scope"]) == ("a,b", "repository:app:pull")
    assert form.get("refresh_token") == (AUTH if login == "identitytoken" else None)
    assert credentials(other) == ({BASIC} if login == "auth" else set())
    assert credentials(registry) == {"Bearer good"}


def test_a_token_that_expires_is_renewed(rollcage, registry, other):
    challenge = f'Bearer realm="{other.url}/token"'
    other.hook = lambda request: request.reply(200, {"token": str(len(other.requests))})
    registry.hook = lambda request: (
        request.headers["Authorization"] != f"Bearer {1 + request.is_layer}"
        and request.reply(401, WWW_Authenticate=challenge)
    )
    rollcage("image", "pull", registry.add_layers("app", LAYER))
    assert credentials(registry) == {"Bearer 1", "Bearer 2"}


@pytest.mark.parametrize("key", ["credsStore", "credHelpers"])
def test_a_credential_helper_gives_the_login(rollcage, registry, key):
    require(registry, BASIC)
    answer = json.dumps({"Username": "alice", "Secret": "wönder:land"}, ensure_ascii=False)
    install_helper(rollcage, f"[ \"$1 $(cat)\" = 'get {registry.address}' ] && echo '{answer}'")
    helpers = (
        {"credsStore": "test"}
        if key == "credsStore"
        else {"credsStore": "x", key: {registry.address: "test"}}
    )
    log_in(rollcage, **helpers)
    assert rollcage("image", "pull", registry.add_layers("app", LAYER)).stderr == ""


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("echo credentials not found in native keychain; exit 1", None),
        ("echo the keyring is locked; exit 1", "the keyring is locked"),
        ("echo hunter2", "its answer is not JSON with a Username and a Secret"),
        (None, "cannot run it"),
    ],
)
def test_a_public_image_needs_no_working_helper(rollcage, registry, other, script, warning):
    require_token(registry, other, lambda request: request.reply(200, {"token": "good"}))
    if script:
        install_helper(rollcage, script)
    log_in(rollcage, credsStore="test")
    message = rollcage("image", "pull", registry.add_layers("app", LAYER)).stderr
    assert warning in message if warning else message == ""
    assert "hunter2" not in message


def test_a_login_that_runs_out_during_a_pull_is_asked_for_again(rollcage, registry):
    def check(request):
        password = "1" if request.kind == "manifests" else "2"
        is_right = (
            request.headers["Authorization"]
            == f"Basic {base64.b64encode(f'AWS:{password}'.encode()).decode()}"
        )
        return not is_right and request.reply(401, WWW_Authenticate='Basic realm="ecr"')

    registry.hook = check
    install_helper(rollcage, 'echo >> asked; printf \'{"Username":"AWS","Secret":"%d"}\' $(wc -l < asked)')
    log_in(rollcage, credHelpers={registry.address: "test"})
    rollcage("image", "pull", registry.add_layers("app", LAYER))
    assert (rollcage.folder / "asked").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("script", "cause"),
    [(None, "it is not on the PATH"), ("echo the cloud is down; exit 1", "the cloud is down")],
)
def test_a_helper_that_is_missing_or_fails_is_named_and_is_no_fault_of_the_task(
    rollcage, registry, task, script, cause
):
    require(registry, BASIC)
    if script:
        install_helper(rollcage, script)
    log_in(rollcage, credHelpers={registry.address: "test"})
    outcome = rollcage.run_one(task(image=registry.add("app")), status=1)
    assert (outcome["reward"], outcome["fault"]) == (None, "infra")
    assert "docker-credential-test gave no login" in outcome["error"]
    assert cause in outcome["error"]


@pytest.mark.parametrize("asks", [False, True])
def test_no_login_follows_a_redirect_to_another_host(rollcage, registry, other, asks):
    log_in(rollcage, auths={registry.address: {"auth": AUTH}, other.address: {"auth": AUTH}})
    require(registry, BASIC)
    check_login = registry.hook
    registry.hook = lambda request: (
        check_login(request)
        or (request.kind == "blobs" and request.reply(307, Location=other.url + request.path))
    )
    other.blobs = registry.blobs
    if asks:
        require(other, BASIC, f'Bearer realm="{other.url}/token"')

    result = rollcage("image", "pull", registry.add_layers("app", LAYER), status=2 * asks)

    assert other.requests
    assert credentials(other) == set()
    assert ("the registry's storage answered 401" in result.stderr) == asks


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("/v2/app/manifests/latest", "redirects more than 10 times"),
        ("file:///dev/null", "must start with http"),
    ],
)
def test_a_redirect_that_leads_nowhere_is_refused(rollcage, registry, location, cause):
    registry.hook = lambda request: request.reply(302, Location=location)
    assert cause in rollcage("image", "pull", "app", status=2).stderr


def test_a_tasks_image_cannot_be_on_this_machine(rollcage, registry, other, task):
    other.add("app")
    hosts = ["127.0.0.1", "localhost", "LocalHost", "127.1", "2130706433", "0x7f.1"]
    outcomes = rollcage.run(*(task(image=f"{host}:{other.server_port}/app") for host in hosts), status=1)

    assert [(outcome["reward"], outcome["fault"]) for outcome in outcomes] == [(None, "task")] * len(hosts)
    assert all("in registry.trusted to allow it" in outcome["error"] for outcome in outcomes)
    assert other.connections == 0


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ('trusted = ["{}"]', None),
        ('trusted = ["{}/team"]', None),
        ('[images.substitutes]\n"*/team/app:*" = "{}/team/app:v2"', None),
        ('trusted = ["{}/te"]', "cannot lead to"),
        ('plain_http = ["{}"]', "gets your login only if registry.trusted lists"),
    ],
)
def test_a_tasks_image_gets_the_login_only_where_the_user_says(
    rollcage, registry, other, task, setting, error
):
    require(other, BASIC)
    log_in(rollcage, auths={other.address: {"auth": AUTH}})
    other.tags["team/app", "v2"] = other.tags[other.add("team/app"), "latest"]
    rollcage.configure(f'[registry]\nmirror = "{registry.url}"\n{setting.format(other.address)}\n')

    outcome = rollcage.run_one(task(image=f"{other.address}/team/app"), status=int(bool(error)))

    assert error in outcome["error"] if error else outcome["reward"] == 1
    assert credentials(other) == (set() if error else {BASIC})
    assert len(image_names(rollcage)) == (not error)
