"""Bundles from git, from a registry that misbehaves and from a client, and their listing."""

import gzip
import json
import os
import shutil
import signal
import tarfile
import threading
import tomllib
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from support.docs import fenced
from support.git_server import GitHandler, commit, git
from support.image_server import ImageServer
from support.images import entry, hard_link, symlink, tar_bytes
from support.oci import MANIFEST, digest
from support.program import PROJECT, json_lines
from support.server import eventually
from support.sharing import ONLINE, cards, pull, rewards, shelved, write_bundle
from support.tasks import refusal, write_files, write_task

import rollcage as package

TYPES = "application/vnd.rollcage.bundle."
TASK = [entry("task.toml"), entry("instruction.md", b"Do it.")]


@pytest.fixture
def repository(tmp_path):
    folder = write_bundle(tmp_path / "git/bench.git")
    git(folder, "init", "--initial-branch=main")
    return folder


@pytest.fixture
def registry(rollcage):
    rollcage.env |= ONLINE
    with ImageServer() as server:
        yield server


def offer(registry, name, layer, config=None, config_type=TYPES + "config.v1+json", **layer_changes):
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": registry.blobs.store(config or {}, config_type),
        "layers": [registry.blobs.store(layer, TYPES + "layer.v1.tar") | layer_changes],
    }
    return f"oci://{registry.address}/{registry.tag(name, manifest)}"


def install_program(rollcage, name, script):
    path = write_files(rollcage.folder, {name: f"#!/bin/sh\n{script}\n"}) / name
    path.chmod(0o755)
    return path


def test_a_git_url_is_pinned_to_its_commit(rollcage, repository):
    rollcage.env |= ONLINE
    first = commit(repository)
    git(repository, "tag", "--annotate", "--message", "One", "v1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), GitHandler)
    server.root = repository.parent
    url = f"http://127.0.0.1:{server.server_port}/bench.git"
    threading.Thread(target=server.serve_forever, args=(0.005,)).start()
    try:
        outcomes = rollcage.run(url)
        assert rewards(outcomes) == {"easy": 1, "hard": 0}
        write_task(repository / "tasks/hard")
        second = commit(repository)
        assert rewards(rollcage.run(f"{url}#main:tasks/hard")) == {"hard": 1}
        assert pull(rollcage, f"git+{url}@v1#subdirectory=tasks")["reference"] == f"{url}#{first}:tasks"
        rollcage("gc", "--forget", f"{url}#{first}")
        assert f"pulling {url}#{first}" in rollcage("resume", outcomes[0]["run"]).stderr
        assert "no branch or tag v2" in refusal(rollcage, f"{url}#v2")
        assert "no folder absent" in refusal(rollcage, f"{url}#{first}:absent")
    finally:
        server.shutdown()
        server.server_close()

    runs = json_lines(rollcage("runs", "--json").stdout)
    assert [run["targets"] for run in runs] == [[f"{url}#{second}:tasks/hard"], [f"{url}#{first}"]]
    assert "what was pulled before is used" in rollcage("prepare", f"{url}#main").stderr
    assert rollcage("prepare", f"{url}#v1", "--offline").stderr.count("warning") == 0
    rollcage("pull", f"{url}#main", status=1)

    rollcage("gc", "--forget", f"{url}#v1")
    assert [card["reference"] for card in cards(rollcage, "bench.git", "mit")] == [f"{url}#{second}"]
    assert "has not been pulled" in refusal(rollcage, f"{url}#v1", "--offline")


def test_every_command_with_targets_takes_a_reference(rollcage, repository):
    url = f"file://{repository}#{commit(repository)}"
    [report] = json_lines(rollcage("audit", f"{url}:tasks/easy", "--probe", "idle", "--json").stdout)
    assert (report["task"], report["findings"]) == ("easy", [])
    assert [line["name"] for line in json_lines(rollcage("save", url, "--json").stdout)] == ["easy", "hard"]
    rollcage("export", "verifiers", url, "-o", "package")
    assert 'name = "rollcage_bench"' in (rollcage.folder / "package/pyproject.toml").read_text()

    run = rollcage.run_one(f"{url}:tasks/hard", "--keep")["run"]
    write_task(repository / "tasks/hard")
    commit(repository)
    regraded = rollcage("regrade", run, f"file://{repository}#:tasks/hard", "--json").stdout
    assert [json_lines(regraded)[0][when]["reward"] for when in ("before", "after")] == [0, 1]


def test_ssh_runs_as_the_user_and_git_runs_nothing_of_a_repository(rollcage, repository):
    mark = rollcage.folder / "mark"
    attributes = "tasks/hard/** export-ignore\nversion export-subst\n"
    write_files(repository, {".gitattributes": attributes, "version": "$Format:%H$", ".gitmodules": ""})
    commit(repository)
    for hook in ("post-checkout", "reference-transaction"):
        install_program(rollcage, f"hooks/{hook}", f'[ "$PWD" = {repository}/.git ] || touch {mark}')
    write_files(rollcage.folder, {".gitconfig": f"[core]\nhooksPath = {rollcage.folder}/hooks\n"})
    ssh = install_program(
        rollcage, "ssh", f'id -u > {rollcage.folder}/id; for last; do :; done; exec sh -c "$last"'
    )
    rollcage.env |= ONLINE | {"GIT_SSH": str(ssh)}

    result = rollcage("prepare", f"git@example.invalid:{repository}", "--json")
    assert [line["task"] for line in json_lines(result.stdout)] == ["easy", "hard"]
    assert "submodules, which are not fetched" in result.stderr
    assert int((rollcage.folder / "id").read_text()) == os.getuid()
    [card] = cards(rollcage, "bench.git")
    assert Path(card["folder"], "version").read_text() == "$Format:%H$"
    assert not Path(card["folder"], ".git").exists()
    assert not mark.exists()


def test_a_bad_reference_is_refused_before_anything_starts(rollcage):
    # Both programs only leave a mark, and Rollcage is offline.
    for name in ("git", "ssh"):
        install_program(rollcage, f"bin/{name}", f"touch {rollcage.folder}/mark")
    rollcage.env["PATH"] = f"{rollcage.folder}/bin:/usr/bin"
    for reference, cause in {
        "ext://sh": "a URL starts with",
        "git+ext://sh": "a URL starts with",
        "ssh://-oProxyCommand=x/y": "needs a host and a path",
        "ssh://git@-oProxyCommand=x/y": "needs a host and a path",
        "git@-oProxyCommand:x": "HOST/REPOSITORY",
        "file:///x#--upload-pack=x": "cannot be a branch",
        "file:///x#+main": "cannot be a branch",
        "file:///x#main:../y": "leads out",
        "https://me:hunter2@127.0.0.1/x.git": "cannot hold a login",
        "https://127.0.0.1/x.git?token=hunter2": "cannot hold a login",
        "oci://127.0.0.1/Upper:1": "lower case",
        "oci://127.0.0.1/a/../b:1": "HOST/REPOSITORY",
        "oci://lab/tasks": "HOST/REPOSITORY",
        "oci://127.0.0.1/a\x1b[2J": "control characters",
        f"upload://..@{digest(b'')}": "an upload is",
    }.items():
        message = rollcage("pull", reference, status=2).stderr
        assert cause in message, reference
        assert "hunter2" not in message
    assert not (rollcage.folder / "mark").exists()


def test_a_repository_keeps_to_the_rules_of_any_bundle(rollcage, repository):
    (repository / "tasks/easy/tests/key").symlink_to("/etc/passwd")
    linked = commit(repository)
    (repository / "tasks/easy/tests/key").unlink()
    write_files(repository, {"zeros": bytes(2**20)})
    packs_well = commit(repository)
    write_files(repository, {"zeros": os.urandom(2**18)})
    packs_badly = commit(repository)
    rollcage.configure('[limits]\nbundle_size = "128K"')

    assert "can lead out of the bundle" in refusal(rollcage, f"file://{repository}#{linked}")
    assert "limits.bundle_size" in refusal(rollcage, f"file://{repository}#{packs_well}")
    assert "limits.bundle_size" in rollcage("pull", f"file://{repository}#{packs_badly}", status=1).stderr
    assert shelved(rollcage) == []


def test_an_unsafe_layer_leaves_nothing(rollcage, registry, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    rollcage.configure('[limits]\nbundle_size = "1M"\nbundle_files = 20')
    whole = tar_bytes(*TASK)
    for layer, cause in [
        (tar_bytes(entry(f"{outside}/a")), "outside the bundle"),
        (tar_bytes(entry("a/../../b")), "outside the bundle"),
        (tar_bytes(symlink("a", outside), entry("a/b")), "can lead out"),
        (tar_bytes(symlink("a/b", "../..")), "can lead out"),
        (tar_bytes(symlink("a/up", ".."), symlink("b", "a/up/..")), "can lead out"),
        (tar_bytes(symlink("a/up", ".."), symlink("a/up/b", "../x")), "in its way"),
        (tar_bytes(symlink("a", "b"), entry("a", b"x")), "in its way"),
        (tar_bytes(entry("a"), hard_link("b", "a")), "only files, folders and symbolic links"),
        (tar_bytes(entry("a", kind=tarfile.FIFOTYPE)), "only files, folders and symbolic links"),
        (tar_bytes(entry("a", kind=tarfile.CHRTYPE)), "only files, folders and symbolic links"),
        (tar_bytes(entry("a" * 300)), "too long"),
        (tar_bytes(entry("a/" * 30 + "b")), "limits.bundle_files"),
        (tar_bytes(*(entry(f"{number}") for number in range(21))), "limits.bundle_files"),
        (
            gzip.compress(tar_bytes(entry("a", bytes(2**19)), entry("b", bytes(2**19 + 1)))),
            "limits.bundle_size",
        ),
        (bytes(2**20 + 1), "limits.bundle_size"),
        (whole[:512], "truncated"),
    ]:
        assert cause in rollcage("pull", offer(registry, "bad", layer), status=2).stderr, cause
    assert (shelved(rollcage), list(outside.iterdir())) == ([], [])

    odd = [entry("run", mode=0o6777, uid=1234), entry("./.git/config", b"[core]")]
    folder = Path(
        pull(rollcage, offer(registry, "good", tar_bytes(*TASK, *odd, symlink("a/b", "../run"))))["folder"]
    )
    status = (folder / "a/b").stat()
    assert (status.st_mode & 0o7777, status.st_uid) == (0o755, os.getuid())
    assert not (folder / ".git").exists()


def test_what_a_registry_sends_is_checked(rollcage, registry):
    layer = tar_bytes(*TASK)
    for options, status, cause in [
        ({"size": 512}, 2, "more than the 512 bytes"),
        ({"size": len(layer) + 1}, 1, "layer that the registry sent does not match"),
        ({"digest": "sha256:../x"}, 2, "manifest is malformed"),
        ({"config": {"task": "../x"}}, 2, "configuration is malformed"),
        ({"config_type": TYPES + "config.v2+json"}, 2, "needs a later Rollcage"),
        ({"config_type": "application/vnd.oci.image.config.v1+json"}, 2, "use `rollcage image pull`"),
    ]:
        assert cause in rollcage("pull", offer(registry, "odd", layer, **options), status=status).stderr

    reference = offer(registry, "odd", layer)
    pin = digest(registry.tags["odd", "latest"])
    for part, blob in {"layer": digest(layer), "configuration": digest(b"{}"), "manifest": pin}.items():
        registry.blobs[blob] = registry.blobs[blob][:-1] + b" "
        assert f"the {part} that the registry sent" in rollcage("pull", f"{reference}@{pin}", status=1).stderr
    assert "has no such version" in refusal(rollcage, f"{reference}:2")
    assert shelved(rollcage) == []


def test_a_pull_outlasts_a_broken_download_and_ends_on_a_signal(rollcage, registry):
    reference = offer(
        registry, "slow", tar_bytes(*TASK), {"description": "\x1b[2Jtwo\nlines", "baselines": [7]}
    )
    registry.stalled.add("slow")
    with rollcage.start("run", reference) as process:
        eventually(lambda: len(registry.requests) == 4)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert cards(rollcage, "slow") == []

    registry.stalled.clear()
    cuts = [700]
    registry.hook = lambda request: request.is_layer and cuts and request.serve(cut=cuts.pop())
    assert pull(rollcage, reference)["baselines"] == []
    assert (cuts, len(shelved(rollcage))) == ([], 1)
    shown = rollcage("list", "slow").stdout
    assert "no licence stated" in shown
    assert "\x1b" not in shown
    assert len(shown.splitlines()) == 3


def test_a_pulled_task_reads_nothing_around_the_home(rollcage, registry):
    rollcage.env["ROLLCAGE_HOME"] = str(rollcage.folder / "tasks/home")
    world = write_files(rollcage.folder / "worlds/private", {"world.toml": "[apps.mail]"})
    layer = tar_bytes(entry("task.toml", f'world = "{world}"'.encode()), TASK[1])
    assert "leads out of the bundle" in refusal(rollcage, offer(registry, "nosy", layer))


def test_a_dry_run_shows_what_would_be_sent(rollcage):
    card = "\ufeff" + fenced("sharing.md", "toml").replace("\n", "\r\n")
    bundle = write_bundle(rollcage.folder / "a", card)
    extras = [".env", ".git/config", "results/1", "tasks/run.log", "tasks/easy/environment/.env"]
    write_files(bundle, dict.fromkeys(extras, "x"))
    (bundle / "sparse").write_bytes(bytes(2**16))

    def plan(folder):
        return json.loads(rollcage("push", folder, "127.0.0.1:1/lab/x", "--dry-run", "--json").stdout)

    first = plan(bundle)
    assert (first["tag"], first["license"]) == ("1.0", "CC-BY-4.0")
    assert first["left_out"] == [".env", ".git", "results", "tasks/run.log"]
    assert "tasks/easy/environment/.env" in first["files"]

    copy = shutil.copytree(bundle, rollcage.folder / "b", copy_function=shutil.copyfile)
    (copy / "bundle.toml").chmod(0o600)
    os.truncate(copy / "sparse", 0)
    os.truncate(copy / "sparse", 2**16)
    assert plan(copy) == first
    (copy / "sparse").chmod(0o700)
    assert plan(copy)["reference"] != first["reference"]


def test_a_bundle_that_would_not_work_elsewhere_is_not_pushed(rollcage):
    def complaint(folder, reference="oci://127.0.0.1:1/x"):
        return rollcage("push", folder, reference, status=2).stderr

    bundle = write_files(rollcage.folder / "whole", {"worlds/town/world.toml": "[apps.mail]"})
    task = write_task(bundle / "tasks/a", toml='world = "town"')
    rollcage("save", bundle)
    assert "Rollcage is offline" in complaint(bundle)
    assert f"does not load by itself: {task}/task.toml" in complaint(task)
    assert "push to oci://" in complaint(bundle, f"oci://127.0.0.1:1/x@{digest(b'')}")
    assert "neither a folder" in complaint("absent")
    for card, cause in {
        'version = "one two"': "cannot be a tag",
        'licence = "MIT"': "bundle.toml:1",
        'exclude = ["instruction.md"]': "does not load by itself",
        "[[baseline]]\nagent = 'nop'\nreward = nan": "bundle.toml:3",
        "[[baseline]]\nagent = 'nop'": "needs an agent and a reward",
    }.items():
        assert cause in complaint(write_files(bundle, {"bundle.toml": card}))
    (bundle / "bundle.toml").unlink()
    (bundle / "key").symlink_to("../config.toml")
    assert "key: is a link to ../config.toml" in complaint(bundle)


def test_baselines_come_from_whole_runs_of_the_tasks_as_they_are(rollcage):
    bundle = write_bundle(rollcage.folder / "bundle")

    def baselines():
        return cards(rollcage, "--in", bundle)[0]["baselines"]

    rollcage.run(bundle, "--include", "easy")
    assert baselines() == []
    rollcage.run(bundle, "-n", 2)
    rollcage.run(bundle)
    rollcage.run(bundle, "--agent", rollcage.script("true"), "--timeout-multiplier", 2)
    both = {"tasks": 2, "source": "local"}
    assert baselines() == [
        both
        | {
            "agent": "script:script-1.jsonl",
            "note": "--timeout-multiplier=2",
            "reward": 0,
            "scored": 2,
            "attempted": 2,
        },
        both | {"agent": "oracle", "reward": 0.5, "scored": 4, "attempted": 4},
    ]

    kept = rollcage("versions").stdout
    write_task(bundle / "tasks/hard")
    assert baselines() == []
    assert rollcage("versions").stdout == kept


def test_the_built_in_bundles_are_listed_and_searched(rollcage):
    listed = cards(rollcage)
    assert [card["name"] for card in listed] == sorted(path.name for path in (PROJECT / "bundles").iterdir())
    assert all(card["description"] and card["license"] for card in listed)
    command, shown = fenced("sharing.md", "console").split("\n", 1)
    assert rollcage(*command.split()[2:]).stdout == shown
    assert cards(rollcage, "card", "invoices") == []


@pytest.mark.parametrize(
    "name",
    [
        "hello",
        "whist",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("demo", "support-desk", "workplace")),
        *(
            pytest.param(name, marks=[pytest.mark.peers, pytest.mark.extended])
            for name in ("accounts-payable", "computer-use", "swe")
        ),
    ],
)
def test_a_built_in_bundle_declares_what_its_runs_give(rollcage, name):
    declared = tomllib.loads((PROJECT / "bundles" / name / "bundle.toml").read_text())["baseline"]
    rollcage("run", name, *(f"--agent={baseline['agent']}" for baseline in declared), timeout=900)
    [card] = (card for card in cards(rollcage, name) if card["name"] == name)
    assert [baseline for baseline in card["baselines"] if baseline.pop("source") == "local"] == declared


def test_a_server_takes_uploads_and_references(rollcage, service, repository, tmp_path):
    commit(repository)
    with service.run(f"file://{repository}") as run:
        assert [task.name for task in run.tasks()] == ["easy", "hard"]

    bundle = write_files(write_bundle(tmp_path / "my tâsks"), {".env": "KEY=1"})
    reference = service.client.upload_bundle(bundle)
    os.utime(bundle / "bundle.toml", (1, 1))
    assert service.client.upload_bundle(bundle) == reference
    shutil.rmtree(bundle)
    for path in (bundle, "C:\\Users\\me\\tasks"):
        with pytest.raises(package.BadRequestError, match="upload_bundle"):
            service.run(path).__enter__()
    with service.run(reference) as run, run.start("easy") as episode:
        episode.call("bash", {"command": "touch /done"})
        assert episode.finish().require_reward() == 1
    [card] = cards(rollcage, "upload://")
    assert sorted(os.listdir(card["folder"])) == ["bundle.toml", "tasks"]

    for name, tar in {"a": tar_bytes(entry("../a")), "b": b"no tar", "%2E%2E": tar_bytes(*TASK)}.items():
        service("PUT", f"/v1/bundles/{name}", tar, status=400)
    rollcage("gc")
    assert len(shelved(rollcage)) == 2
    rollcage.configure("[versions]\ndays = 0")
    rollcage("gc")
    assert len(shelved(rollcage)) == 1
    assert "send the folder again" in refusal(rollcage, reference)


def test_only_a_server_of_runs_takes_uploads(server):
    assert "--runs" in server("PUT", "/v1/bundles/a", tar_bytes(*TASK), status=403)["error"]["message"]
