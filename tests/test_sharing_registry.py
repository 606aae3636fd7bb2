"""Pushing to and pulling from Debian's docker-registry, on loopback."""

import base64
import json
import os
import ssl
import subprocess
import time
import urllib.parse
from pathlib import Path

import pytest
from support.docs import fenced
from support.image_server import ImageServer
from support.oci import data_layer
from support.program import BINARY, Rollcage, json_lines
from support.sharing import ONLINE, cards, pull, rewards, write_bundle
from support.tasks import refusal, write_files, write_task

import registry as real

pytestmark = pytest.mark.peers


@pytest.fixture
def host(rollcage, tmp_path):
    rollcage.env |= ONLINE
    with real.serve(tmp_path / "registry") as address:
        yield address


@pytest.fixture
def colleague(tmp_path):
    program = Rollcage(tmp_path / "colleague")
    program.env |= ONLINE
    yield program
    program.remove_scratch()


def files_of(folder):
    return {
        path.relative_to(folder): path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes()
        for path in folder.rglob("*")
    }


def test_the_manuals_example(rollcage, host, colleague, tmp_path):
    bundle = write_bundle(rollcage.folder / "my-tasks", 'license = "MIT"\ndescription = "Two shell tasks"')
    write_files(bundle, {"data/größe.bin": os.urandom(3 * 2**20), os.fsdecode(b"data/\xff" + b"x" * 200): ""})
    (bundle / "empty").mkdir()
    (bundle / "data/link").symlink_to("../tasks")
    env = rollcage.env | {"REGISTRY": host, "PATH": f"{BINARY.parent}:{rollcage.env['PATH']}"}
    subprocess.run(["sh", "-ec", fenced("sharing.md", "sh")], env=env, cwd=rollcage.folder, check=True)
    assert files_of(rollcage.folder / "a-copy-to-edit") == files_of(bundle)
    assert "name a new folder" in rollcage("pull", f"{host}/lab/my-tasks:1.0", "my-tasks", status=2).stderr

    [card] = cards(colleague, "--in", f"oci://{host}", "shell", "mit")
    scores = [(line["agent"], line["reward"], line["scored"], line["source"]) for line in card["baselines"]]
    assert scores == [("oracle", 0.5, 2, "measured"), ("nop", 0, 2, "measured")]
    assert rewards(colleague.run(f"{host}/lab/my-tasks:1.0")) == {"easy": 1, "hard": 0}
    assert json_lines(colleague("runs", "--json").stdout)[0]["targets"] == [card["reference"]]
    [layer] = (path for path in tmp_path.glob("registry/**/blobs/**/data") if path.stat().st_size > 2**20)
    unpacked = subprocess.run(["tar", "-xmf", layer], cwd=colleague.folder, capture_output=True, text=True)
    assert (unpacked.stderr, files_of(colleague.folder / "data")) == ("", files_of(bundle / "data"))
    [pulled] = cards(colleague, "my-tasks")
    assert (pulled["version"], pulled["baselines"][2]) == ("1.0", card["baselines"][0] | {"source": "local"})


def test_a_tag_moves_only_by_force_and_a_digest_never(rollcage, host, colleague):
    task = write_task(rollcage.folder / "greet", files={"bundle.toml": 'version = "1.0+a"'})
    place = f"oci://{host}/lab/other-name"
    first = rollcage("push", task, place).stdout.strip()
    assert rollcage("push", task, place).stdout.strip() == first
    assert rollcage("push", task, f"{place}:latest").stdout.strip() == first
    assert rewards(colleague.run(place)) == {"greet": 1}

    write_task(task, test="echo 0.25 > /logs/verifier/reward.txt")
    assert "--force" in rollcage("push", task, place, status=2).stderr
    second = rollcage("push", task, f"{place}:latest").stdout.strip()
    versions = {card["tag"]: card["reference"] for card in cards(colleague, "--in", place)}
    assert versions == {"1.0_a": first, "latest": second}
    assert rewards(colleague.run(place, "--offline")) == {"greet": 1}
    assert rewards(colleague.run(place)) == {"greet": 0.25}
    rollcage("push", task, place, "--force")
    assert pull(colleague, f"{place}:1.0_a")["reference"] == second
    assert rewards(rollcage.run(first)) == {"greet": 1}


def test_images_are_told_from_bundles_in_a_catalog_of_several_pages(rollcage, tmp_path):
    rollcage.env |= ONLINE
    with real.serve(tmp_path / "registry", catalog={"maxentries": 2}) as host:
        real.push(host, "lab/image", [data_layer("image")])
        for name in ("lab/whist", "lab/hello", "labs/hello"):
            rollcage("push", Path(name).name, f"oci://{host}/{name}")
        assert [card["name"] for card in cards(rollcage, "--in", f"oci://{host}/lab")] == ["hello", "whist"]
        assert rewards(rollcage.run(f"oci://{host}/lab/whist")) == {"one-deal": 1}
        assert "not a bundle" in refusal(rollcage, f"oci://{host}/lab/image")
        assert "--force" in rollcage("push", "hello", f"oci://{host}/lab/image", status=2).stderr
    stale = rollcage("run", f"oci://{host}/lab/whist").stderr
    assert "what was pulled before is used" in stale


def sign(key, certificate, claims):
    def encode(content):
        return base64.urlsafe_b64encode(content).rstrip(b"=")

    chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(certificate.read_text())).decode()]
    text = b".".join(encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "x5c": chain}, claims))
    signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", key], input=text)
    return (text + b"." + encode(signature)).decode()


def test_a_registry_that_checks_tokens(rollcage, colleague, tmp_path):
    rollcage.env |= ONLINE
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = ["openssl", "req", "-x509", "-noenc", "-newkey", "rsa:2048", "-subj", "/CN=issuer"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    login = base64.b64encode(b"alice:made-up").decode()

    def grant(request):
        """Anyone may pull, and Alice may push."""
        kind, name, actions = urllib.parse.parse_qs(request.path.partition("?")[2])["scope"][0].split(":")
        allowed = actions.split(",") if request.headers["Authorization"] == f"Basic {login}" else ["pull"]
        access = [{"type": kind, "name": name, "actions": allowed}]
        claims = {"iss": "issuer", "aud": "registry", "exp": int(time.time()) + 600, "access": access}
        return request.reply(200, {"token": sign(key, certificate, claims)})

    with ImageServer() as issuer:
        issuer.hook = grant
        token = {
            "realm": issuer.url,
            "service": "registry",
            "issuer": "issuer",
            "rootcertbundle": str(certificate),
        }
        with real.serve(tmp_path / "registry", auth={"token": token}) as host:
            place = f"oci://{host}/lab/hello"
            assert f"has no login for {host}" in colleague("push", "hello", place, status=2).stderr
            write_files(
                rollcage.folder, {".docker/config.json": json.dumps({"auths": {host: {"auth": login}}})}
            )
            pinned = rollcage("push", "hello", place).stdout.strip()
            assert pull(colleague, place)["reference"] == pinned
            assert len(cards(rollcage, "--in", host)) == len(cards(colleague, "--in", place)) == 1
            assert "does not list its own" in colleague("list", "--in", host, status=2).stderr
