"""Amazon's own credential helper for ECR, and Secrets Manager, against moto on loopback."""

import base64
import json
import os
import subprocess
import sys

import pytest
from support.clouds import AWS_KEYS, ask, free_ports, running
from support.debian import fetched
from support.pins import packages_of
from support.program import PROJECT
from support.server import eventually
from support.tasks import check, write_files

pytestmark = [pytest.mark.peers, pytest.mark.extended]

HELPER = "github.com/awslabs/amazon-ecr-credential-helper/ecr-login/cli/docker-credential-ecr-login@v0.13.0"
ACCOUNT = "123456789012"


@pytest.fixture
def moto(rollcage, tmp_path):
    packages = packages_of("moto", PROJECT / "tests/stores/moto-requirements.txt")
    [port] = free_ports(1)
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with running(tmp_path, command, PYTHONPATH=str(packages), AWS_EC2_METADATA_DISABLED="true"):
        eventually(lambda: ask(port, "GET", "/moto-api/data.json"), 120)
        rollcage.env |= AWS_KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_REGION": "us-east-1"}
        yield port


def test_amazons_helper_logs_in_to_a_registry(rollcage, registry, moto):
    def build(folder):
        subprocess.run(["go", "install", HELPER], env=os.environ | {"GOBIN": str(folder)}, check=True)

    helper = fetched("ecr-login", HELPER, build) / "docker-credential-ecr-login"
    # It takes only ECR's own names, and asks the emulator about them.
    script = f"#!/bin/sh\necho {ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com | {helper} get\n"
    config = json.dumps({"credHelpers": {registry.address: "ecr"}})
    write_files(rollcage.folder, {"bin/docker-credential-ecr": script, ".docker/config.json": config})
    (rollcage.folder / "bin/docker-credential-ecr").chmod(0o755)
    rollcage.env["PATH"] += f":{rollcage.folder}/bin"
    login = "Basic " + base64.b64encode(f"AWS:{ACCOUNT}-auth-token".encode()).decode()
    registry.hook = lambda request: (
        request.headers["Authorization"] != login and request.reply(401, WWW_Authenticate='Basic realm="ecr"')
    )
    assert rollcage("image", "pull", registry.add("app")).stderr == ""


def test_secrets_manager_gives_text_and_bytes(rollcage, task, moto):
    headers = {
        "X-Amz-Target": "secretsmanager.CreateSecret",
        "Content-Type": "application/x-amz-json-1.1",
        "Authorization": "AWS4-HMAC-SHA256 Credential=x/20270101/us-east-1/secretsmanager/aws4_request",
    }
    text = {"Name": "lab/text", "SecretString": '{"key": "first-value"}'}
    binary = {"Name": "lab/bytes", "SecretBinary": base64.b64encode(b"second-value").decode()}
    _, arn = (
        json.loads(ask(moto, "POST", "/", json.dumps(one), headers).body)["ARN"] for one in (text, binary)
    )
    references = f'A = "aws:lab/text#key"\nB = "aws:{arn}"\nC = "aws:absent"'
    rollcage.configure(f'[sandbox]\nallow_env = ["A", "B", "C"]\n[secrets]\n{references}')
    folder = task(
        environment='env = { A = "${A}", B = "${B}" }', test=check("[ $A/$B = first-value/second-value ]")
    )
    assert rollcage.run_one(folder)["reward"] == 1
    assert (
        "ResourceNotFoundException"
        in rollcage("run", task(environment='env = { C = "${C}" }'), status=2).stderr
    )
