"""The image cache: budgets, eviction, fetching ahead, substitutes, the shared folder and `prepare`."""

import json
import os
import shutil
import signal
import stat
import threading
import time

import pytest
from support.images import entry, image_names, stored_layers, tar_bytes, unpacked_layers
from support.oci import compressed, shell_entries, shell_layer
from support.program import Rollcage, json_lines
from support.runs import run_id, wait_until
from support.tasks import check, refusal, write_task

KIB = 1024
MIB = 1024 * KIB
# A little more than the shell's layer takes, stored and unpacked.
SHELL = len(shell_layer()) + len(compressed(shell_layer())) + 32 * KIB


@pytest.fixture
def node(tmp_path):
    """A second machine."""
    program = Rollcage(tmp_path / "node")
    yield program
    program.remove_scratch()


def is_named(name):
    return check(f'[ "$(cat /name)" = {name} ]')


def image_task(task, image, name=None, **parts):
    return task(name or image, image=image, test=is_named(image), **parts)


def built_task(folder, dockerfile, **parts):
    return write_task(folder, dockerfile=dockerfile, **parts)


def rewards(outcomes):
    return [outcome["reward"] if outcome["error"] is None else outcome["error"] for outcome in outcomes]


def import_image(rollcage, name):
    tar = rollcage.folder / "import.tar"
    tar.write_bytes(tar_bytes(*shell_entries(), entry("name", name.encode())))
    rollcage("image", "import", name, tar)
    return name


def footprint(rollcage):
    """The bytes and inodes that the cache's files take, layers that are being unpacked included.

    A running build step's own files lie beside those, and are held to build.disk instead.
    """
    folders = [*rollcage.scratch.glob("layers/*"), rollcage.home / "objects/layers"]
    paths = [item.path for folder in folders for item in scan(folder)]
    paths += [
        item.path for work in rollcage.scratch.glob("image-*") for item in scan(work) if item.name == "root"
    ]
    size = inodes = 0
    while paths:
        path = paths.pop()
        status = os.lstat(path)
        size += status.st_blocks * 512
        inodes += 1
        if stat.S_ISDIR(status.st_mode):
            paths += [item.path for item in scan(path)]
    return size, inodes


def scan(folder):
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, PermissionError):
        return []


def watch(rollcage, *runs):
    """Stops the processes again and again to measure the cache. Gives their outcomes, and the peaks."""
    samples = []
    outputs = {}
    readers = [threading.Thread(target=lambda r=run: outputs.update({r: r.communicate()})) for run in runs]
    for reader in readers:
        reader.start()
    deadline = time.monotonic() + 100
    while any(reader.is_alive() for reader in readers) and time.monotonic() < deadline:
        for run in runs:
            run.send_signal(signal.SIGSTOP)
        try:
            samples.append(footprint(rollcage))
        except FileNotFoundError:
            pass  # A system call was still under way.
        finally:
            for run in runs:
                run.send_signal(signal.SIGCONT)
        time.sleep(0.02)
    for run, reader in zip(runs, readers, strict=True):
        run.kill()
        reader.join()
        assert run.returncode == 0, outputs[run]
    assert len(samples) > 5
    return [json_lines(outputs[run][0]) for run in runs], tuple(map(max, zip(*samples, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "data", "size", "inodes"),
    [
        (30, {"size": 1200 * KIB, "files": 4}, SHELL + 3 * MIB, 10000),
        (25, {"size": 6000, "files": 60}, 100 * MIB, 150),
    ],
    ids=["bytes", "inodes"],
)
def test_a_set_ten_times_the_cache_stays_within_budget(rollcage, registry, task, count, data, size, inodes):
    registry.connect(rollcage, cache_size=size, cache_inodes=inodes)
    folders = [image_task(task, registry.add(f"i{number:02}", **data)) for number in range(count)]
    assert count * 2 * data["size"] >= 10 * size or count * data["files"] >= 10 * inodes
    [outcomes], peak = watch(rollcage, rollcage.start("run", *folders, "-n", 2, "-j", 4, "--json"))
    assert rewards(outcomes) == [1] * count * 2
    assert peak[0] <= size
    assert peak[1] <= inodes
    assert peak[0] > size / 2 or peak[1] > inodes / 2


def test_processes_share_the_budget_and_episodes_get_two_images(rollcage, registry, task):
    size = SHELL + 2500 * KIB
    registry.connect(rollcage, cache_size=size)
    folders = []
    for number in range(8):
        agent = registry.add(f"a{number}", size=500 * KIB)
        grader = registry.add(f"g{number}", size=500 * KIB, test=is_named(f"g{number}"))
        toml = f'[verifier.environment]\ndocker_image = "{grader}"\nnetwork_mode = "no-network"'
        folders.append(task(image=agent, test=None, toml=toml))
    runs = [rollcage.start("run", *order, "-j", 3, "--json") for order in (folders, folders[::-1])]
    outcomes, peak = watch(rollcage, *runs)
    assert [rewards(each) for each in outcomes] == [[1] * 8] * 2
    assert peak[0] <= size


def test_the_least_used_image_goes_first_and_a_shared_layer_counts_once(rollcage, registry, task):
    registry.connect(rollcage, cache_size=SHELL + 3300 * KIB)
    folders = {name: image_task(task, registry.add(name, size=500 * KIB)) for name in "abcd"}
    for name in "abcad":
        assert rollcage.run_one(folders[name])["reward"] == 1
    assert image_names(rollcage) == ["a:latest", "c:latest", "d:latest"]
    assert [registry.pulls(name) for name in "abcd"] == [1, 1, 1, 1]
    assert len(registry.downloads(shell_layer())) == 1
    assert rollcage.run_one(folders["b"])["reward"] == 1
    assert registry.pulls("b") == 2


def test_an_imported_image_loses_only_its_unpacked_copy(rollcage, registry, task):
    registry.connect(rollcage, cache_size=SHELL + MIB)
    folders = [image_task(task, import_image(rollcage, name)) for name in "abc"]
    assert len(unpacked_layers(rollcage)) < 3
    assert rewards(rollcage.run(image_task(task, registry.add("pulled")), *folders, "-n", 2)) == [1] * 8
    assert set(image_names(rollcage)) >= {"a:latest", "b:latest", "c:latest"}
    assert not any(registry.pulls(name) for name in "abc")


def test_built_layers_are_evicted_and_a_named_build_is_kept(rollcage, registry, tmp_path, task):
    size = SHELL + 2 * MIB
    registry.connect(rollcage, cache_size=size)
    dockerfile = (
        f"FROM {registry.add('base')}\nRUN echo NAME > /name && head -c 500000 /dev/urandom > /blob\n"
    )
    folders = [
        built_task(tmp_path / name, dockerfile.replace("NAME", name), test=is_named(name))
        for name in "abcdef"
    ]
    [outcomes], peak = watch(rollcage, rollcage.start("run", *folders, "--json"))
    assert rewards(outcomes) == [1] * 6
    assert peak[0] <= size

    rollcage(
        "image",
        "build",
        "mine",
        built_task(tmp_path / "m", dockerfile.replace("NAME", "mine")) / "environment",
    )
    assert rewards(rollcage.run(*folders)) == [1] * 6
    assert rollcage.run_one(image_task(task, "mine"), "--offline")["reward"] == 1


@pytest.mark.parametrize(
    ("data", "keys"),
    [
        ({"size": 8 * MIB}, {"cache_size": SHELL + MIB}),
        ({"size": 800 * KIB}, {"cache_size": SHELL + MIB}),
        ({"files": 200}, {"cache_inodes": 100}),
    ],
    ids=["stored", "unpacked", "inodes"],
)
def test_an_image_larger_than_the_budget_names_the_setting(rollcage, registry, task, data, keys):
    registry.connect(rollcage, **keys)
    folders = [image_task(task, registry.add("huge", **data)), image_task(task, registry.add("small"))]
    outcomes = {outcome["task"]: outcome for outcome in rollcage.run(*folders, status=1)}
    assert outcomes["small"]["reward"] == 1
    assert (outcomes["huge"]["status"], outcomes["huge"]["fault"]) == ("error", "infra")
    assert f"raise {next(iter(keys))} under [images]" in outcomes["huge"]["error"]


def test_what_a_killed_run_reserved_is_given_again(rollcage, registry, task):
    registry.connect(rollcage, cache_size=SHELL + 2500 * KIB)
    first, second = (image_task(task, registry.add(name, size=MIB)) for name in "ab")
    registry.stalled.add("a")
    with rollcage.start("run", first) as run:
        wait_until(lambda: list(rollcage.scratch.glob("layers/*/download-*")))
        run.kill()
    assert rollcage.run_one(second)["reward"] == 1


def test_cold_images_do_not_hold_up_warm_ones(rollcage, registry, task):
    cold = [image_task(task, registry.add(f"cold{number}")) for number in range(10)]
    warm = image_task(task, registry.add("warm"))
    rollcage("prepare", warm)
    registry.stalled.update(folder.name for folder in cold)
    with rollcage.start("run", *cold, warm, task("on-host"), "-n", 3, "-j", 1, "--json") as run:
        early = [json.loads(run.stdout.readline()) for _ in range(6)]
        assert [outcome["task"] for outcome in early] == ["warm"] * 3 + ["on-host"] * 3
        wait_until(lambda: sum(registry.pulls(folder.name) for folder in cold) == 4)
        registry.released.set()
        assert rewards(early + json_lines(run.stdout.read())) == [1] * 36
    assert run.returncode == 0


def test_fetching_keeps_only_a_little_ahead(rollcage, registry, task):
    registry.connect(rollcage, parallel_fetches=2)
    folders = [image_task(task, registry.add(f"i{number:02}"), solve="sleep 100") for number in range(20)]
    with rollcage.start("run", *folders, "-j", 1, "--json") as run:
        wait_until(lambda: len(unpacked_layers(rollcage)) >= 3)
        time.sleep(0.3)
        run.send_signal(signal.SIGINT)
        assert [outcome["status"] for outcome in json_lines(run.stdout.read())] == ["cancelled"]
    assert run.returncode == 130
    assert sum(registry.pulls(folder.name) for folder in folders) <= 4


def test_ctrl_c_stops_a_stalled_pull_and_resume_finishes(rollcage, registry, task):
    folder = image_task(task, registry.add("slow"))
    registry.stalled.add("slow")
    with rollcage.start("run", folder, "-n", 2, "--json") as run:
        wait_until(lambda: registry.pulls("slow"))
        run.send_signal(signal.SIGINT)
        stdout, stderr = run.communicate(timeout=60)
    assert (run.returncode, stdout) == (130, "")
    registry.released.set()
    assert rewards(json_lines(rollcage("resume", run_id(stderr), "--json").stdout)) == [1, 1]


def test_a_failed_pull_or_build_fails_only_its_tasks_and_once(rollcage, registry, task, tmp_path):
    registry.hook = lambda request: request.name == "down" and request.reply(503, Retry_After=3600)
    registry.add("good")
    folders = [image_task(task, name, f"{name}{n}") for n in range(3) for name in ("down", "absent", "good")]
    folders.append(built_task(tmp_path / "broken", "FROM good\nRUN exit 3\n"))
    outcomes = rollcage.run(*folders, "-n", 3, "-j", 1, status=1)
    assert len(outcomes) == 30
    assert {(o["task"].rstrip("012"), o["status"], o["reward"], o["fault"]) for o in outcomes} == {
        ("down", "error", None, "infra"),
        ("absent", "error", None, "task"),
        ("broken", "error", None, "task"),
        ("good", "scored", 1, None),
    }
    assert [registry.pulls(name) for name in ("down", "absent", "good")] == [1, 1, 1]


def test_a_base_that_many_tasks_share_is_pulled_once(rollcage, registry, tmp_path):
    dockerfile = f"FROM {registry.add('base')}\nRUN echo NAME > /name\n"
    folders = [built_task(tmp_path / n, dockerfile.replace("NAME", n), test=is_named(n)) for n in "abcd"]
    assert rewards(rollcage.run(*folders)) == [1] * 4
    assert registry.pulls("base") == 1


@pytest.mark.parametrize("way", ["flag", "variable", "setting"])
def test_offline_a_missing_image_is_refused_before_the_run(rollcage, registry, task, tmp_path, way):
    registry.connect(rollcage, offline=way == "setting")
    del rollcage.env["ROLLCAGE_OFFLINE"]
    flags = ["--offline"] * (way == "flag")
    env = {"ROLLCAGE_OFFLINE": "1"} if way == "variable" else {}
    for folder in (image_task(task, registry.add("far")), built_task(tmp_path / "built", "FROM far\n")):
        message = refusal(rollcage, task(), folder, *flags, env=env)
        assert "no image named far:latest" in message
        assert "offline" in message
    assert not registry.requests


def test_after_prepare_the_run_works_offline(rollcage, registry, task, tmp_path):
    registry.connect(rollcage, cache_size=SHELL + 4 * MIB)
    rollcage.run_one(image_task(task, registry.add("stale", size=1500 * KIB)))
    folders = [image_task(task, registry.add(f"i{number}", size=500 * KIB)) for number in range(6)]
    dockerfile = "FROM i0 AS first\nRUN cat /proc/sys/kernel/random/uuid > /name\n"
    dockerfile += f"FROM {registry.add('last')}\nCOPY --from=first /name /made\n"
    folders.append(built_task(tmp_path / "built", dockerfile, test=check("[ -s /made ]")))
    lines = json_lines(rollcage("prepare", *folders, "--json").stdout)
    assert sorted(line["task"] for line in lines) == sorted(folder.name for folder in folders)

    registry.requests.clear()
    assert "prepared 7 of 7 tasks" in rollcage("prepare", *folders[::-1]).stdout
    for _ in range(2):
        outcomes = rollcage.run(*folders, "--offline")
        assert rewards(outcomes) == [1] * 7
        assert {o["task"]: o["image_digest"] for o in outcomes} == {
            line["task"]: line["images"][0]["digest"] for line in lines
        }
    assert not registry.requests


def test_prepare_says_what_does_not_fit_or_exist(rollcage, registry, task):
    registry.connect(rollcage, cache_size=SHELL + 2 * MIB)
    folders = [image_task(task, registry.add(f"i{number}", size=500 * KIB)) for number in range(6)]
    assert "raise cache_size under [images]" in rollcage("prepare", *folders, status=1).stderr
    assert "prepared 2 of 2" in rollcage("prepare", *folders, "--include", "i[01]").stdout
    result = rollcage("prepare", folders[0], image_task(task, "absent"), status=1)
    assert "prepared 1 of 2" in result.stdout
    assert "task absent: " in result.stderr
    rollcage("prepare", folders[0].parent / "nothing", status=2)


def listing(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_the_shared_folder_comes_before_registries_and_builds(rollcage, node, registry, task, tmp_path):
    dockerfile = f"FROM {registry.add('base')}\nRUN cat /proc/sys/kernel/random/uuid > /name\n"
    folders = [image_task(task, registry.add("pulled")), built_task(tmp_path / "built", dockerfile)]
    folders.append(image_task(task, import_image(rollcage, "imported")))
    digests = {
        o["task"]: o["images"][0]["digest"]
        for o in json_lines(rollcage("prepare", *folders, "--json").stdout)
    }
    shared = shutil.copytree(rollcage.home, tmp_path / "shared 100% #1?")
    before = listing(shared)
    registry.requests.clear()

    registry.connect(node, shared=str(shared))
    outcomes = node.run(*folders, "--offline")
    assert rewards(outcomes) == [1] * 3
    assert {outcome["task"]: outcome["image_digest"] for outcome in outcomes} == digests
    assert not registry.requests
    assert listing(shared) == before


@pytest.mark.parametrize("damage", ["flipped", "missing", "no catalog"])
def test_a_damaged_shared_folder_is_passed_over(rollcage, node, registry, task, damage):
    folder = image_task(task, registry.add("image"))
    rollcage("prepare", folder)
    layer = min(stored_layers(rollcage), key=lambda path: path.stat().st_size)
    if damage == "flipped":
        layer.write_bytes(layer.read_bytes()[::-1])
    else:
        (layer if damage == "missing" else rollcage.home / "catalog.db").unlink()

    registry.connect(node, shared=str(rollcage.home))
    result = node("run", folder, "--json")
    assert rewards(json_lines(result.stdout)) == [1]
    assert f"warning: the shared folder {rollcage.home}" in result.stderr
    assert registry.pulls("image") == 2


SUBSTITUTES = """[images.substitutes]
"python:*" = "wide"
"python:3.1?-*" = "narrow"
"docker.io/library/python:3.13-slim" = "exact"
"ghcr.io/lab/*" = "wide"
"docker.io/lab/*" = "narrow"
"ubuntu" = "host"
"wide" = "exact"
"""


def test_substitutes_are_chosen_by_the_closest_rule_and_recorded(rollcage, task):
    cases = {
        "python:2": "wide",
        "python:3.12-slim": "narrow",
        "python:3.13-slim": "exact",
        "ghcr.io/lab/a/b:1": "wide",
        "lab/c:1": "narrow",
    }
    for name in set(cases.values()):
        import_image(rollcage, name)
    digests = {i["name"]: i["digest"] for i in json_lines(rollcage("image", "list", "--json").stdout)}
    rollcage.configure(SUBSTITUTES)
    outcomes = rollcage.run(*[task(image=asked, test=is_named(used)) for asked, used in cases.items()])
    assert rewards(outcomes) == [1] * 5
    assert {o["image"]: (o["substitutions"], o["image_digest"]) for o in outcomes} == {
        asked: ({asked: f"{used}:latest"}, digests[f"{used}:latest"]) for asked, used in cases.items()
    }
    shown = json.loads(rollcage("show", outcomes[0]["episode"], "--format", "json").stdout)
    assert shown["outcome"] == outcomes[0]
    assert rollcage.run_one(task(image="narrow"))["substitutions"] == {}


def test_host_can_stand_in_for_an_image_or_a_base(rollcage, task, tmp_path):
    rollcage.configure(SUBSTITUTES)
    named = task(image="ubuntu", test=check("python3 -c pass"))
    built = built_task(
        tmp_path / "built", "FROM ubuntu\nRUN python3 -c 'print(7)' > /name\n", test=is_named(7)
    )
    for _ in range(2):
        outcomes = rollcage.run(named, built)
        assert [(o["reward"], o["substitutions"]) for o in outcomes] == [(1, {"ubuntu:latest": "host"})] * 2


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('"a" = "gone"', "the substitute for a: there is no image named gone:latest"),
        ('"a" = "Bad Name"', "[images.substitutes] in the settings"),
        ('ghcr.io = "b"', "config.toml:2: images.substitutes.ghcr: put a name that holds a dot in quotes"),
        ('"a" = 1', "config.toml:2: images.substitutes.a"),
    ],
)
def test_a_bad_substitute_is_refused(rollcage, task, rule, message):
    rollcage.configure(f"[images.substitutes]\n{rule}\n")
    assert message in refusal(rollcage, task(image="a"))
