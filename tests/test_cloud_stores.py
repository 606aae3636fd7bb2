"""Stores in S3, on SeaweedFS, and in Google Cloud Storage, on an emulator. Faults come from a proxy."""

import itertools
import json
import os
import time
from urllib.parse import quote

import pytest
from support.clouds import AWS_KEYS, Cloud, ask, google_storage, seaweedfs
from support.images import write_busybox_root
from support.server import eventually
from support.stores import outcomes, share_everything, unsent
from support.tasks import write_task

pytestmark = pytest.mark.peers

MIB = 2**20
PREFIXES = itertools.count()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as ports:
        yield ports


@pytest.fixture(scope="module")
def gs(tmp_path_factory):
    with google_storage(tmp_path_factory.mktemp("gs")) as port:
        yield port, None


@pytest.fixture(params=["s3", "gs"])
def cloud(request, homes):
    """The proxy through which `homes` reach that kind of store."""
    port, filer = request.getfixturevalue(request.param)
    with Cloud(lambda asked: asked.pass_on(port)) as proxy:
        proxy.kind, proxy.port, proxy.filer = request.param, port, filer
        proxy.prefix = f"team {next(PREFIXES)}/r&d+é"
        homes.table = f'objects = "{request.param}://shared/{proxy.prefix}/"\npart_size = "5MiB"'
        s3_env = AWS_KEYS | {"AWS_ENDPOINT_URL_S3": proxy.url}
        homes.env = s3_env if request.param == "s3" else {"STORAGE_EMULATOR_HOST": proxy.address}
        yield proxy


only_s3 = pytest.mark.parametrize("cloud", ["s3"], indirect=True)


def test_retries_end_and_an_outage_is_then_cheap(homes, cloud):
    cloud.hook = lambda request: request.reply(503)
    home = homes("retry_seconds = 1")
    task = write_task(homes.folder / "task")
    started = time.monotonic()
    played = home.run(task, "-n", 20, status=1)
    # A second of retries for the run's record, and then a try each second and one at the end.
    assert 2 <= len(cloud.requests) <= 8 + time.monotonic() - started
    assert ({outcome["reward"] for outcome in played}, len(unsent(home))) == ({1}, 21)
    failed = homes().run_one(write_task(homes.folder / "other", image="tiny"), status=1)
    assert (failed["reward"], failed["fault"], "answered 503" in failed["error"]) == (None, "infra", True)

    cloud.hook = lambda request: request.pass_on(cloud.port)
    home("store", "send")
    assert outcomes(homes(), played[0]["run"]) == played


@only_s3
def test_a_signal_ends_the_retries(homes, cloud):
    cloud.hook = lambda request: request.reply(503)
    home = homes("retry_seconds = 3600")
    with home.start("run", write_task(homes.folder / "task")) as process:
        eventually(lambda: cloud.requests)
        process.terminate()
        assert "until `rollcage store send`" in process.communicate(timeout=60)[1]
    assert (process.returncode, "run" in unsent(home)) == (143, True)


def test_a_listing_of_many_pages_is_read_to_its_end(homes, cloud):
    played = homes().run(write_task(homes.folder / "task"), "-n", 3)
    folder = f"/buckets/shared/{cloud.prefix}/outcomes/{played[0]['run']}"
    # These sort first, and name no episode.
    for number in range(1000 if cloud.kind == "s3" else 0):
        ask(cloud.filer, "PUT", quote(f"{folder}/0.{number}"), b"")

    def with_short_pages(request):
        """The emulator gives all in one."""
        if "/o?prefix=" not in request.path:
            return request.pass_on(cloud.port)
        number = int(request.path.partition("&pageToken=%2B")[2] or 0)
        items = json.loads(request.repeat_to(cloud.port).body)["items"][number:]
        return request.reply(
            200, {"items": items[:1]} | ({"nextPageToken": f"+{number + 1}"} if items[1:] else {})
        )

    cloud.hook = with_short_pages
    assert outcomes(homes(), played[0]["run"]) == played
    assert cloud.count("continuation-token|pageToken") > 0


@only_s3
def test_s3_refuses_a_wrong_key_and_a_missing_bucket_and_nothing_is_retried(homes, cloud):
    task = write_task(homes.folder / "task")
    for env, cause in [
        ({"AWS_SECRET_ACCESS_KEY": "another-secret"}, "403: SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": "another-id"}, "403: InvalidAccessKeyId"),
    ]:
        cloud.requests.clear()
        home = homes("retry_seconds = 60")
        assert (cause in home("store", "fetch", env=env, status=1).stderr, len(cloud.requests)) == (True, 1)
        result = home("run", task, env=env, status=1)
        assert (cause in result.stderr, "secret" in result.stderr, len(unsent(home))) == (True, False, 2)
    assert homes()("store", "fetch").stdout == "fetched 0 episodes\n"
    homes.table = 'objects = "s3://missing"'
    assert "NoSuchBucket" in homes()("store", "fetch", status=1).stderr


# SeaweedFS holds up parts for its first 15 seconds, so the tests that send them come last.
def test_homes_share_everything_and_large_objects_go_in_parts(homes, cloud):
    kept = share_everything(homes, filler=10 * MIB)
    assert cloud.count("^PUT .*(partNumber|upload_id)=") == 3

    home = homes()
    assert json.loads(home("gc", "--store", "--forget", kept["run"], "--json").stdout)["store_objects"] == 0
    home("image", "rm", "--store", "tiny")
    assert "there is no image named" in home("run", homes.folder / "task", status=2).stderr
    homes.made[0]("store", "send", "--all")
    assert home.run_one(homes.folder / "task", "--agent", "nop", "--from", kept["episode"])["reward"] == 1


def test_each_request_outlasts_a_refusal_a_lost_answer_or_a_broken_download(homes, cloud):
    tries = {}

    def fail_twice(request):
        name = request.line, request.headers["Content-Range"], request.headers["Range"]
        tries[name] = tries.get(name, 0) + 1
        if "layers" in request.path and request.command == "GET" and not request.headers["Range"]:
            return request.pass_on(cloud.port, cut=2 * MIB if tries[name] == 1 else None)
        if tries[name] == 2:
            request.repeat_to(cloud.port)
        return request.reply(503) if tries[name] <= 2 else request.pass_on(cloud.port)

    cloud.hook = fail_twice
    root = write_busybox_root(homes.folder / "root")
    (root / "filler").write_bytes(os.urandom(6 * MIB))
    first, second = homes("retry_seconds = 60"), homes("retry_seconds = 60")
    assert first("image", "import", "tiny", root).stderr == ""
    assert second.run_one(write_task(homes.folder / "task", image="tiny"))["reward"] == 1
    assert f"bytes={2 * MIB}-" in [wanted for _, _, wanted in tries]


@only_s3
def test_an_upload_that_fails_is_aborted_and_one_that_was_left_is_swept(homes, cloud):
    root = write_busybox_root(homes.folder / "root")
    (root / "filler").write_bytes(bytes(5 * MIB))
    home = homes()
    cloud.hook = lambda request: (
        request.reply(403) if "partNumber=2" in request.path else request.pass_on(cloud.port)
    )
    home("image", "import", "tiny", root, status=1)
    assert cloud.count("^DELETE .*uploadId") == cloud.count("^POST .*uploads=") > 0

    def upload(key, year):
        key = f"{cloud.prefix}/{key}".replace("&", "&amp;")
        start = f"<Initiated>{year}-01-01T00:00:00.000Z</Initiated>"
        return f"<Upload><Key>{key}</Key><UploadId>u</UploadId>{start}</Upload>"

    listed = upload("objects/layers/old", 2020) + upload("objects/layers/new", 2999) + upload("theirs", 2020)
    cloud.hook = lambda request: (
        request.reply(200, listed.encode()) if "uploads=" in request.path else request.pass_on(cloud.port)
    )
    cloud.requests.clear()
    home("gc", "--store")
    assert (cloud.count("^DELETE"), cloud.count("^DELETE .*/old.uploadId=u")) == (1, 1)
