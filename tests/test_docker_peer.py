"""The same Dockerfiles, built by Docker's BuildKit on a private daemon, give the same files and settings."""

import io
import json
import subprocess
import tarfile

import pytest
from support.builds import Folder, merge_layers
from support.dockerd import private_dockerd
from support.images import write_busybox_root
from support.program import IS_ROOT
from support.recipes import RECIPES

pytestmark = [pytest.mark.peers, pytest.mark.skipif(not IS_ROOT, reason="needs root")]

SETTINGS = (
    *("Env", "WorkingDir", "User", "Entrypoint", "Cmd", "Shell", "Labels"),
    *("ExposedPorts", "Volumes", "Healthcheck", "StopSignal"),
)


@pytest.fixture(scope="module")
def docker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docker")
    root = subprocess.check_output(["tar", "-C", write_busybox_root(folder / "root"), "-c", "."])
    with private_dockerd(folder / "daemon") as call:
        call("import", "-", "busybox", stdin=root)
        yield call


def build_with_docker(docker, context, flags):
    docker("build", "--network=none", "--tag=built", *flags, context)
    with tarfile.open(fileobj=io.BytesIO(docker("save", "built"))) as saved:
        [manifest] = json.load(saved.extractfile("manifest.json"))
        settings = json.load(saved.extractfile(manifest["Config"]))["config"]
        return merge_layers(saved.extractfile(name).read() for name in manifest["Layers"]), settings


@pytest.mark.parametrize("name", [name for name, recipe in RECIPES.items() if not recipe.beyond_docker])
def test_we_build_what_docker_builds(docker, build, busybox, name):
    recipe = RECIPES[name]
    ours = build(recipe.dockerfile, *recipe.flags, files=recipe.context)
    files, settings = build_with_docker(docker, build.folder, recipe.flags)
    for path in {"/dev", "/proc", "/sys", *recipe.mount_points} - ours.files.keys():
        assert files.pop(path, Folder()) == Folder()
    assert ours.files == files
    assert ours.settings == {key: settings[key] for key in SETTINGS if settings.get(key)}
