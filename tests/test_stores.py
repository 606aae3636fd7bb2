"""Homes that share a folder as their store. test_cloud_stores.py has S3 and Google Cloud Storage."""

import base64
import contextlib
import hashlib
import json
import subprocess

from support.images import image_names, write_busybox_root
from support.model_server import HANG, Reply, failure, run
from support.program import json_lines
from support.rollouts import Service, policy, rewards, turn, write_tasks
from support.runs import model_flags, run_id
from support.server import Server, eventually
from support.stores import BIG, IS_BIG, outcomes, share_everything, unsent
from support.tasks import check, write_task

COMMANDS = ["cd /tmp; export R=1", BIG, "date +%N >> log", f"{IS_BIG} && echo $R > reward"]


def work(request):
    return run(COMMANDS[turn(request)]) if turn(request) < len(COMMANDS) else Reply("Done.")


def hang_late(model, instruction):
    """The list of the requests that hang, which are those for the last command of that task."""
    hung = []

    def answer(request):
        hangs = turn(request) == 3 and request.body["messages"][0]["content"].strip() == instruction
        return hung.append(request) or HANG if hangs else work(request)

    model.script(answer)
    return hung


def cut_off(homes):
    """Puts a file in the store's place, and gives the function that undoes that."""
    away = homes.store.rename(homes.folder / "away")
    homes.store.touch()
    return lambda: (homes.store.unlink(), away.rename(homes.store))


def test_a_second_home_gets_images_checkpoints_and_trajectories_and_gc_takes_only_what_it_is_told(homes):
    kept = share_everything(homes)
    first, second = homes.made
    third = homes()
    assert json.loads(third("store", "fetch", "--json").stdout) == {"episodes": 2}
    assert json.loads(third("store", "fetch", kept["run"], "--json").stdout) == {"episodes": 0}
    assert [listed["run"] for listed in json_lines(third("runs", "--json").stdout)][1:] == [kept["run"]]
    assert json_lines(homes()("regrade", kept["run"], "--json").stdout)[0]["change"] == "same"

    def sweep(*flags):
        return json.loads(third("gc", "--store", "--json", *flags).stdout)["store_objects"]

    (homes.store / "objects/layers/notes.txt").write_text("Someone else's.")
    homes.age(2)
    everything = homes.keys()
    first("image", "rm", "tiny")
    first("gc", "--forget", kept["run"])
    assert (sweep(), homes.keys()) == (0, everything)

    homes.age(0.9)
    second("image", "rm", "--store", "tiny")
    assert "there is no image named" in second("image", "rm", "--store", "tiny", status=2).stderr
    assert (sweep("--forget", kept["run"]), homes.keys("kept"), homes.keys("images")) == (0, [], [])
    (homes.store / "objects/layers/.0123456789abcdef").write_text("Half of a layer.")
    homes.age(2)
    first("image", "import", "again", homes.folder / "root")
    [image] = homes.keys("images")
    (homes.store / image).unlink()
    # The layer is spared, since a record that needs it could be on its way.
    assert (sweep(), len(homes.keys("objects/layers"))) == (1, 2)
    homes.age(2)
    assert (sweep(), homes.keys("objects")) == (1, ["objects/layers/notes.txt"])
    assert outcomes(homes(), kept["run"]) == [kept]


def test_a_run_whose_machine_is_lost_resumes_in_another_home_at_its_turn(homes):
    folder = write_tasks(homes.folder / "t", "a", "b")
    lost, heir = homes(), homes()
    with policy() as model:
        hung = hang_late(model, "b")
        flags = [*model_flags(model), "--checkpoint-seconds", 0, "-j", 1, "--json"]
        with lost.start("run", folder, *flags) as process:
            done = json.loads(process.stdout.readline())
            eventually(lambda: hung)
            process.kill()
            killed = run_id(process.stderr.read())
        # The last point and its files, and nothing of the earlier ones.
        assert (len(homes.keys("resumes")), homes.keys("objects")) == (2, [])
        model.requests.clear()
        model.script(work)
        earlier, resumed = json_lines(heir("resume", killed[:9], "--json").stdout)
        assert "nothing is left to play" in lost("resume", killed).stderr

    assert [turn(request) for request in model.requests] == [3, 4]
    assert (earlier, resumed["task"], resumed["reward"], resumed["from"][16:]) == (done, "b", 1, "@3")
    assert (homes.keys("resumes"), outcomes(lost, killed)) == ([], [done, resumed])


def test_a_group_goes_on_from_its_lineage_on_another_server_and_kept_turns_fork_there(homes):
    folder = write_tasks(homes.folder / "t", "a")
    options = {"group_size": 2, "parallel": 2, "checkpoint_seconds": 0, "drop_equal": False}
    with policy() as model, Service(homes()) as lost, Service(homes()) as heir:
        hung = hang_late(model, "a")
        lost.train(folder, model, keep_turns=True, **options).submit("a", lineage="step 7/a")
        eventually(lambda: len(hung) == 2)
        lost.process.kill()
        lost.process.wait()
        model.script(work)
        with heir.train(folder, model, **options) as training:
            model.requests.clear()
            training.submit("a", lineage="step 7/a")
            [group] = training.take()
            assert (rewards(group), sorted(map(turn, model.requests))) == ([1, 1], [3, 3, 4, 4])
            assert homes.keys("resumes") == []

            starts = [member.outcome.details["from"] for member in group.episodes]
            assert len(set(starts)) == 2
            assert (
                homes()("export", "jsonl", training.id).stdout
                == heir.rollcage("export", "jsonl", training.id).stdout
            )
            model.requests.clear()
            training.submit("a", from_=starts[0].replace("@3", "@2"), size=1)
            assert (rewards(training.take()[0]), list(map(turn, model.requests))) == ([1], [2, 3, 4])


def test_a_servers_checkpoint_starts_on_another_with_its_image_and_all_below_it(homes, tmp_path):
    maker = homes()
    maker("image", "import", "tiny", write_busybox_root(tmp_path / "root"))
    with Server(maker) as one, Server(homes()) as other:
        box = one.create(image="tiny")
        box.out(BIG)
        child = one.create(checkpoint=box("POST", "/checkpoints", {})["id"])
        child.out("echo more > /tmp/more")
        saved = child("POST", "/checkpoints", {})["id"]
        maker("image", "rm", "--store", "tiny")
        homes.age(2)
        maker("gc", "--store")

        assert other.create(checkpoint=saved).out(f"{IS_BIG} && cat /tmp/more") == "more\n"
        other("DELETE", f"/v1/checkpoints/{saved}")
        other("GET", f"/v1/checkpoints/{saved}", status=404)
        assert len(homes.keys("checkpoints")) == 1

        mend = cut_off(homes)
        assert "only in this server's home" in str(box("POST", "/checkpoints", {}, status=500))
        assert "Not a directory" in str(other("GET", f"/v1/checkpoints/{saved}", status=500))
        mend()
        eventually(lambda: len(homes.keys("checkpoints")) == 2 and not unsent(maker))


def test_an_outage_is_an_infra_error_for_a_reader_and_loses_nothing_of_a_writer(homes, tmp_path):
    writer, reader = homes(), homes()
    writer("image", "import", "tiny", write_busybox_root(tmp_path / "root"))
    task = write_task(tmp_path / "task", image="tiny", solve=BIG, test=check(IS_BIG))
    mend = cut_off(homes)

    result = writer("run", task, "--keep", "--json", status=1)
    [kept] = json_lines(result.stdout)
    assert (kept["reward"], unsent(writer)) == (1, ["episode", "kept checkpoint", "run"])
    assert "3 records are only in this home, until `rollcage store send`" in result.stderr
    assert outcomes(writer, kept["run"]) == [kept]

    failed = reader.run_one(task, status=1)
    assert (failed["status"], failed["reward"], failed["fault"]) == ("error", None, "infra")
    assert f"in the store {homes.store}" in failed["error"]
    for command in ["show", kept["episode"]], ["run", task, "--from", kept["episode"]], ["gc", "--store"]:
        assert "Not a directory" in reader(*command, status=1).stderr

    mend()
    assert writer("store", "send").stdout == "sent 3 records\n"
    assert reader.run_one(task, "--agent", "nop", "--from", kept["episode"])["reward"] == 1
    assert (unsent(reader), outcomes(writer, failed["run"])) == ([], [failed])


def test_what_is_damaged_is_refused_and_can_be_mended(homes, rollcage, tmp_path):
    rollcage("image", "import", "tiny", write_busybox_root(tmp_path / "root"))
    task = write_task(tmp_path / "task", image="tiny")
    earlier = rollcage.run_one(task)
    assert "set store.objects" in rollcage("store", "send", status=2).stderr
    assert (unsent(rollcage), homes.store.exists()) == ([], False)
    rollcage.configure(f"[store]\n{homes.table}")
    rollcage("store", "send", "--all")

    reader = homes()
    [layer], [image] = (homes.store / key for key in homes.keys("objects")), homes.keys("images")
    for path, spoil, cause in [
        (layer, lambda content: content[:-1] + b"!", "does not match its hash"),
        (homes.store / image, lambda content: content[:-9], "does not match its hash"),
        (homes.store / image, lambda content: content.replace(b":1,", b":2,", 1), "a newer Rollcage"),
    ]:
        path.write_bytes(spoil(path.read_bytes()))
        failed = reader.run_one(task, status=1)
        assert (failed["fault"], cause in failed["error"], image_names(reader)) == ("infra", True, [])
    assert "a newer Rollcage" in reader("gc", "--store", status=1).stderr

    rollcage("store", "send", "--all")
    assert (reader.run_one(task)["reward"], outcomes(reader, earlier["run"])) == (1, [earlier])


@contextlib.contextmanager
def rewritten(homes, folder, change):
    """The folder's first record has a changed head, and the right hash for it."""
    path = homes.store / homes.keys(folder)[0]
    original = path.read_bytes()
    _, line, rest = original.split(b"\n", 2)
    head = json.loads(line)
    change(head)
    body = json.dumps(head).encode() + b"\n" + rest
    path.write_bytes(b'{"version":1,"sha256":"%s"}\n' % hashlib.sha256(body).hexdigest().encode() + body)
    yield
    path.write_bytes(original)


def test_a_record_with_the_right_hash_and_the_wrong_content_is_refused(homes, tmp_path):
    maker, reader = homes(), homes()
    maker("image", "import", "tiny", write_busybox_root(tmp_path / "root"))
    task = write_task(tmp_path / "task")
    kept = maker.run_one(task, "--keep")
    outside = "../../made-outside"
    encoded = {"text": base64.b64encode(outside.encode()).decode()}
    show, go_on = ["show", kept["run"]], ["run", task, "--from", kept["episode"]]
    for folder, change, command, cause in [
        ("runs", lambda head: head["run"].update(id=outside), show, "is of another run"),
        ("episodes", lambda head: head.update(run=outside), show, "is of another episode"),
        ("episodes", lambda head: head.update(id=outside), ["store", "fetch"], "is of another episode"),
        ("kept", lambda head: head["changes"][0].update(object=encoded), go_on, "no checkpoint's files"),
        ("kept", lambda head: head["changes"][0].update(parent=head["changes"][0]["id"]), go_on, "files"),
        ("kept", lambda head: head["rows"][0].pop("image"), go_on, "describes no checkpoint"),
    ]:
        with rewritten(homes, folder, change):
            message = reader(*command, status=1).stderr
        assert (cause in message, "send --all" in message) == (True, True), message

    with Server(maker) as one, Server(reader) as other:
        saved = one.create(image="tiny")("POST", "/checkpoints", {})["id"]
        for change in (
            lambda head: head["row"].update(id=outside),
            lambda head: head["image"].update(name="mine"),
        ):
            with rewritten(homes, "checkpoints", change):
                assert "no such checkpoint" in str(other("GET", f"/v1/checkpoints/{saved}", status=500))
    assert (image_names(reader), list(tmp_path.rglob("made-outside"))) == ([], [])


def test_an_image_is_pulled_and_built_by_one_home_for_all(homes, registry, tmp_path):
    first, second = homes(), homes()
    registry.connect(first, f"[store]\n{homes.table}")
    root = write_busybox_root(tmp_path / "root")
    registry.add_layers("base", subprocess.check_output(["tar", "--owner=0", "--group=0", "-cC", root, "."]))
    task = write_task(tmp_path / "task", dockerfile="FROM base\nRUN head -c 9 /dev/urandom > /stamp")
    assert first.run_one(task)["image_digest"] == second.run_one(task)["image_digest"]
    assert (registry.pulls("base"), len(homes.keys("images"))) == (1, 2)


def test_two_homes_that_played_the_same_attempt_keep_both_outcomes(homes, tmp_path):
    first, second = homes(), homes()
    with policy(failure(400)) as model:
        lost = first.run_one(write_tasks(tmp_path / "t", "a"), *model_flags(model), status=1)
        model.script(work)
        mend = cut_off(homes)
        [one] = json_lines(first("resume", lost["run"], "--json", status=1).stdout)
        mend()
        _, other = json_lines(second("resume", lost["run"], "--json").stdout)
    first("store", "send")
    assert (one["attempt"], other["attempt"]) == (1, 1)
    assert outcomes(second, lost["run"]) == [lost, other, one]
