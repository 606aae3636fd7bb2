"""Where the clouds' credentials come from. Every server is a script on loopback."""

import base64
import json
import os
import subprocess
from urllib.parse import parse_qs

import pytest
from support.clouds import Cloud
from support.tasks import write_files

pytestmark = pytest.mark.peers

EMPTY_LISTING = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
# Longer than a block of SHA-256, which HMAC treats differently.
SECRET = "made-up-" * 9
ROLES = "/latest/meta-data/iam/security-credentials/"


def temporary(name, token="Token"):
    return {"AccessKeyId": name, "SecretAccessKey": SECRET, token: name, "Expiration": "2999-01-01T00:00:00Z"}


def install(home, name, script):
    write_files(home.folder, {f"bin/{name}": f"#!/bin/sh\n{script}\n"})
    (home.folder / "bin" / name).chmod(0o755)


def start_home(homes, cloud, scheme, more=""):
    """Its PATH has nothing but what a test installs."""
    homes.table = f'objects = "{scheme}://shared"\nendpoint = "{cloud.url}"\n{more}'
    home = homes()
    home.env["PATH"] = str(home.folder / "bin")
    return home


def answer_as_aws(request):
    form = parse_qs(request.body.decode())
    has_token = request.headers["X-aws-ec2-metadata-token"] == "pass"
    if request.line == "PUT /latest/api/token":
        return request.headers["X-aws-ec2-metadata-token-ttl-seconds"] and request.reply(200, b"pass")
    if request.path in (ROLES, ROLES + "worker"):
        return has_token and request.reply(200, b"worker" if request.path == ROLES else temporary("instance"))
    if request.path == "/container":
        return request.headers["Authorization"] == "pod" and request.reply(200, temporary("container"))
    if form.get("WebIdentityToken") == ["a+jwt"] and form["Action"] == ["AssumeRoleWithWebIdentity"]:
        fields = temporary(form["RoleArn"][0], "SessionToken")
        return request.reply(200, "".join(f"<{k}>{v}</{k}>" for k, v in fields.items()).encode())
    request.server.seen = request.signer(SECRET), request.headers["X-Amz-Security-Token"]
    return request.reply(200, EMPTY_LISTING)


def test_each_of_aws_sources_comes_before_those_that_follow_it(homes):
    with Cloud(answer_as_aws) as cloud:
        home = start_home(homes, cloud, "s3")

        def used():
            home("store", "fetch")
            (name, _, region, service), token = cloud.seen
            assert (service, token in (None, name)) == ("s3", True)
            return name, region, bool(token)

        def refusal():
            return home("store", "fetch", status=1).stderr

        home.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = cloud.url
        assert ("there are no AWS credentials" in refusal(), cloud.requests) == (True, [])
        del home.env["AWS_EC2_METADATA_DISABLED"]
        assert used() == ("instance", "us-east-1", True)

        write_files(home.folder, {"pod": "pod\n", "jwt": "a+jwt\n"})
        home.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{cloud.url}/container"
        home.env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = "pod"
        assert used()[0] == "container"
        settings = home.config.read_text()
        cloud.requests.clear()
        home.configure(settings + "metadata = false")
        assert ("there are no AWS credentials" in refusal(), cloud.requests) == (True, [])

        config = "[default]\nregion=eu-west-1\ns3 =\n  region = no\n[profile sso]\nsso_session = x\n"
        config += '[profile  own]\ncredential_process = keys "a b"\n'
        keys = f"\ufeff; Mine\r\n[default]\r\nAWS_ACCESS_KEY_ID = file\r\naws_secret_access_key={SECRET}\r\n"
        write_files(home.folder, {".aws/config": config, ".aws/credentials": keys})
        assert used() == ("file", "eu-west-1", False)
        for profile, program, arguments, cause in [
            (
                "sso",
                "aws",
                "configure export-credentials --format process --profile sso",
                "takes aws, which is not",
            ),
            ("own", "keys", "a b", "keys: not found"),
        ]:
            home.env["AWS_PROFILE"] = profile
            assert cause in refusal()
            answer = json.dumps(temporary(profile, "SessionToken"))
            install(home, program, f"[ \"$*\" = '{arguments}' ] && echo '{answer}'")
            assert used()[0] == profile

        home.env |= {
            "AWS_WEB_IDENTITY_TOKEN_FILE": "jwt",
            "AWS_ROLE_ARN": "web",
            "AWS_ENDPOINT_URL_STS": cloud.url,
        }
        assert used()[0] == "web"
        home.env |= {"AWS_ACCESS_KEY_ID": "variable", "AWS_REGION": "ap-south-1"}
        assert "must give both" in refusal()
        home.configure(f'{settings}[secrets]\nAWS_SECRET_ACCESS_KEY = "env:OTHER"')
        home.env["OTHER"] = SECRET
        assert used() == ("variable", "ap-south-1", False)
        home.configure(f'{settings}profile = "default"\nregion = "us-west-2"')
        assert used() == ("file", "us-west-2", False)
        home.configure(f'{settings}profile = "absent"')
        assert "have no profile absent" in refusal()


def test_an_expired_key_is_renewed_and_a_bucket_is_followed_to_its_region(homes):
    def answer(request):
        if request.path == "/container":
            return request.reply(200, temporary(f"key{cloud.count('/container')}"))
        name, _, region, _ = request.signer(SECRET)
        if name == "key1":
            return request.reply(400, b"<Error><Code>ExpiredToken</Code></Error>")
        return request.reply(
            200 if region == "eu-north-1" else 301, EMPTY_LISTING, x_amz_bucket_region="eu-north-1"
        )

    with Cloud(answer) as cloud:
        home = start_home(homes, cloud, "s3")
        home("store", "fetch", env={"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{cloud.url}/container"})
        assert (cloud.count("/container"), cloud.count("^GET /shared.list-type=2&prefix=runs%2F$")) == (2, 3)


def test_each_of_googles_sources_comes_before_those_that_follow_it(homes, tmp_path):
    def openssl(*words, **options):
        return subprocess.run(["openssl", *words], cwd=tmp_path, capture_output=True, check=True, **options)

    def check_assertion(assertion):
        signed, signature = assertion.rsplit(".", 1)
        head, claims = (json.loads(base64.urlsafe_b64decode(part + "==")) for part in signed.split("."))
        (tmp_path / "signature").write_bytes(base64.urlsafe_b64decode(signature + "=="))
        openssl("dgst", "-sha256", "-prverify", "key", "-signature", "signature", input=signed.encode())
        assert (head["alg"], claims["exp"] - claims["iat"], "=" in assertion) == ("RS256", 3600, False)
        return claims["iss"]

    def answer(request):
        form = {name: value for name, [value] in parse_qs(request.body.decode()).items()}
        if request.path.startswith("/computeMetadata/") and request.headers["Metadata-Flavor"] == "Google":
            token = "revoked" if cloud.count("computeMetadata") == 1 else "machine"
        elif request.path == "/token":
            token = check_assertion(form["assertion"]) if "assertion" in form else form["refresh_token"]
        else:
            cloud.seen = request.headers["Authorization"], request.headers["X-Goog-User-Project"]
            return request.reply(401 if cloud.seen[0] == "Bearer revoked" else 200, {})
        return request.reply(200, {"access_token": token, "expires_in": 3599})

    with Cloud(answer) as cloud:
        home = start_home(homes, cloud, "gs")

        def used():
            home("store", "fetch")
            return cloud.seen

        def refusal():
            return home("store", "fetch", status=1).stderr

        def log_in(path, **fields):
            write_files(home.folder, {path: json.dumps(fields | {"token_uri": f"{cloud.url}/token"})})

        home.env["GCE_METADATA_HOST"] = cloud.address
        assert ("there are no Google credentials" in refusal(), cloud.requests) == (True, [])
        del home.env["NO_GCE_CHECK"]
        assert used() == ("Bearer machine", None)
        cloud.requests.clear()
        home.configure(home.config.read_text() + "metadata = false")
        assert ("there are no Google credentials" in refusal(), cloud.requests) == (True, [])

        user = {"client_id": "a", "client_secret": "b", "refresh_token": "1//me", "quota_project_id": "lab"}
        log_in(".config/gcloud/application_default_credentials.json", type="authorized_user", **user)
        assert used() == ("Bearer 1//me", "lab")

        home.env["GOOGLE_APPLICATION_CREDENTIALS"] = "account.json"
        assert "account.json" in refusal()
        log_in("account.json", type="service_account", client_email="robot", private_key="hunter2")
        assert refusal().endswith("its private_key is not an RSA key in PEM\n")
        openssl("genrsa", "-out", "key", "2048")
        log_in(
            "account.json",
            type="service_account",
            client_email="robot",
            private_key=(tmp_path / "key").read_text(),
        )
        assert used() == ("Bearer robot", None)

        log_in("account.json", type="external_account")
        assert "takes gcloud, which is not on the PATH" in refusal()
        install(
            home, "gcloud", "[ \"$*\" = 'auth application-default print-access-token' ] && echo federated"
        )
        assert used()[0] == "Bearer federated"
        home.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = "given"
        assert used()[0] == "Bearer given"


def test_googles_token_does_not_follow_an_upload_to_another_server(homes, tmp_path):
    tokens = {}

    def answer(request):
        tokens[request.server] = request.headers["Authorization"]
        if "resumable" in request.path:
            return request.reply(200, Location=f"{elsewhere.url}/session")
        return request.command != "GET" and request.reply(200, {})

    write_files(tmp_path, {"root/filler": os.urandom(6 << 20).hex()})
    with Cloud(answer) as cloud, Cloud(answer) as elsewhere:
        home = start_home(homes, cloud, "gs", "part_size = 5242880")
        home("image", "import", "large", tmp_path / "root", env={"GOOGLE_OAUTH_ACCESS_TOKEN": "made-up"})
    assert tokens == {cloud: "Bearer made-up", elsewhere: None}
