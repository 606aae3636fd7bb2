"""Data sets by NAME@VERSION, from a registry and a Git server on loopback."""

import json
import shutil
import threading
from http.server import ThreadingHTTPServer

import pytest
from support.git_server import GitHandler, commit, git
from support.program import json_lines
from support.tasks import check, write_files, write_task

ONLINE = {"ROLLCAGE_OFFLINE": "0"}


class Handler(GitHandler):
    """The registry, behind a redirect, and Git's own CGI program."""

    def do_GET(self):
        self.server.paths.append(self.path)
        path = self.path.partition("?")[0]
        if path == "/moved":
            return self.answer(302, [("Location", "/registry.json")], b"")
        if path == "/registry.json":
            return self.answer(200, [], b"\xef\xbb\xbf" + json.dumps(self.server.listing).encode())
        return super().do_GET()


class Hub(ThreadingHTTPServer):
    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.work = root, root / "bench.git"
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths, self.listing = [], []
        write_task(self.work / "set/easy one")
        write_task(self.work / "hard", test=check("false"))
        write_files(self.work, {"unlisted/large.bin": "x" * 1000, "notes/README": ""})
        (self.work / "outside").symlink_to(write_task(root / "private"))
        self.git("init")
        self.git("config", "uploadpack.allowFilter", "true")
        self.first = self.commit()

    def git(self, *words):
        return git(self.work, *words)

    def commit(self):
        return commit(self.work)

    def task(self, name, path, **changes):
        return {
            "name": name,
            "git_url": f"{self.url}/bench.git",
            "git_commit_id": self.first,
            "path": path,
        } | changes

    def offer(self, version, *tasks):
        self.listing.append({"name": "bench", "version": version, "description": "", "tasks": list(tasks)})


@pytest.fixture
def hub(rollcage, tmp_path):
    with Hub(tmp_path / "hub") as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        rollcage.configure(f'registry.harbor = "{server.url}/moved"')
        yield server
        server.shutdown()


def rewards(outcomes):
    return {outcome["task"]: outcome["reward"] for outcome in outcomes}


def test_a_data_set_is_fetched_once_at_its_commits(rollcage, hub, tmp_path):
    write_task(hub.work / "hard")
    hub.offer("2.0", *[hub.task("easy", "set/easy one")] * 2, hub.task("hard", "./hard/"))
    hub.offer("2.1", hub.task("old", "hard"), hub.task("new", "hard", git_commit_id=hub.commit()))
    write_files(rollcage.folder, {".gitconfig": "[core]\nautocrlf = true\n"})
    env = ONLINE | {"GIT_DIR": str(tmp_path / "unrelated")}
    runs = [rollcage.start("run", "bench@2.0", "--json", env=env) for _ in range(2)]

    assert [rewards(json_lines(run.communicate()[0])) for run in runs] == [{"easy": 1, "hard": 0}] * 2
    assert hub.paths.count("/registry.json") == 1
    assert rewards(rollcage.run("bench@2.1", env=ONLINE)) == {"old": 0, "new": 1}
    assert not [*rollcage.home.rglob("large.bin"), *rollcage.home.rglob(".git"), *tmp_path.glob("unrelated")]

    hub.paths.clear()
    assert (rewards(rollcage.run("bench@2.0")), hub.paths) == ({"easy": 1, "hard": 0}, [])


def test_a_local_registry_may_name_local_tasks_and_a_folder_wins(rollcage, hub, tmp_path):
    hub.offer(
        "head",
        {"name": "mine", "path": str(hub.root / "private")},
        hub.task("hard", "hard", git_url=str(hub.work), git_commit_id=None),
    )
    write_files(tmp_path, {"registry.json": json.dumps(hub.listing, indent=1).replace("\n", "\r\n")})
    rollcage.configure(f'registry.harbor = "{tmp_path}/registry.json"')
    result = rollcage("run", "bench@head", "--json")

    assert rewards(json_lines(result.stdout)) == {"mine": 1, "hard": 0}
    assert "names no commit" in result.stderr
    write_task(rollcage.folder / "bench@head")
    assert rewards(rollcage.run("bench@head")) == {"bench@head": 1}


def test_what_cannot_be_fetched_says_why_and_leaves_nothing(rollcage, hub, tmp_path):
    write_files(hub.work, {".gitattributes": "hard/task.toml filter=lfs\n"})
    cases = [
        ([], "lists no task"),
        ([hub.task("a", "absent")], "no folder absent for the task a"),
        ([hub.task("a", "outside")], "no folder outside"),
        ([hub.task("a", "../../../private")], "no folder private"),
        ([hub.task("a", "notes")], "the task a has no task.toml"),
        ([hub.task("../a", "hard")], "a name that suits a folder"),
        ([hub.task("a", "hard"), hub.task("a", "set/easy one")], "two tasks have the name a"),
        ([{"name": "a", "path": str(hub.root / "private")}], "has no git_url"),
        ([hub.task("a", "hard", git_url=str(hub.work))], "not allowed"),
        ([hub.task("a", "hard", git_commit_id="--upload-pack=touch ran")], "git failed"),
        ([hub.task("a", "hard", git_commit_id=hub.commit())], "git-lfs"),
    ]
    (tmp_path / "bin").mkdir()
    env = ONLINE | {"PATH": str(tmp_path / "bin")}
    hub.offer("good", hub.task("a", "hard"))
    assert "takes git, which is not on the PATH" in rollcage("run", "bench@good", env=env, status=1).stderr

    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    for number, (tasks, words) in enumerate(cases):
        hub.offer(str(number), *tasks)
        result = rollcage("run", f"bench@{number}", env=env, status=None)
        assert (result.returncode > 0, result.stdout) == (True, "")
        assert words in result.stderr
    assert "no such version, only good, 0, 1" in rollcage("run", "bench@99", env=env, status=2).stderr
    assert "no data set other" in rollcage("run", "other@1", env=env, status=2).stderr
    assert "offline" in rollcage("run", "bench@good", status=2).stderr
    assert [path.name for path in rollcage.home.glob("datasets/*/*")] == [".lock"]
