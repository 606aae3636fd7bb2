import itertools
import os

import pytest
from hypothesis import HealthCheck, settings
from support.builds import Builder
from support.image_server import ImageServer
from support.images import write_busybox_root
from support.internet import Internet
from support.page import Tab, open_chromium
from support.program import Rollcage
from support.ray_cluster import Cluster
from support.rollouts import Service
from support.sdk import open_face
from support.server import Server
from support.stores import Homes
from support.tasks import write_files, write_task

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

# In CI, a skip for any other reason is a failure.
EXPECTED_SKIPS = (
    "needs root",
    "needs an ordinary user",
    "needs many ids",
    "needs one id",
    "needs shared data",
    "needs x86-64",
)

# A file that asks who runs it depends on privileges. So do these, whose engine code differs by user.
ASKS_WHO = {"IS_ROOT", "has_many_ids", "has_cgroups"}
DIFFER_BY_USER = {
    "build_cache",
    "command_agents",
    "images",
    "lifetime",
    "network",
    "ports",
    "shell",
    "sidecars",
}

# These reach code that only root runs, such as that for cgroups.
ROOT_CODE = {
    "checkpoints",
    "doctor",
    "host_image",
    "image_layers",
    "isolation",
    "limits",
    "neighbours",
    "settings",
    "without_criu",
}

# These spend their time in a bundle's own Lua or Python, where the sanitizers show nothing.
SLOW = {"support_desk", "swe", "tutorial", "workplace"}


def pytest_itemcollected(item):
    name = item.path.stem.removeprefix("test_")
    if name in SLOW:
        item.add_marker("slow")
    if name in ROOT_CODE:
        item.add_marker("root_code")
    if ASKS_WHO & vars(item.module).keys() or name in DIFFER_BY_USER:
        item.add_marker("privileges")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not any(r in str(report.longrepr) for r in EXPECTED_SKIPS):
        report.outcome = "failed"
        report.longrepr = f"unexpected skip: {report.longrepr}"
    return report


@pytest.fixture
def rollcage(tmp_path):
    program = Rollcage(tmp_path / "rollcage")
    yield program
    program.remove_scratch()


@pytest.fixture
def homes(tmp_path):
    """Makes homes that share a store; see support/stores.py."""
    maker = Homes(tmp_path)
    yield maker
    for home in maker.made:
        home.remove_scratch()


@pytest.fixture
def server(rollcage):
    """A running `rollcage serve`; see support/server.py. For other settings, make a Server yourself."""
    with Server(rollcage) as running:
        yield running


@pytest.fixture
def service(rollcage):
    """A running `rollcage serve --runs`; see support/rollouts.py."""
    with Service(rollcage) as running:
        yield running


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    """Debian's, through Playwright; see support/page.py."""
    with open_chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def tab(chromium):
    """A page of a fresh profile. The test fails if its console had an error that was not expected."""
    with Tab(chromium) as opened:
        yield opened


@pytest.fixture(params=["blocking", "async"])
def sdk(request, server):
    """Each face of the Python package in turn, on `server`; see support/sdk.py."""
    with open_face(request.param, server) as face:
        yield face


@pytest.fixture
def internet(rollcage, tmp_path):
    """Moves `rollcage` into a network of the test's own; see support/internet.py."""
    network = Internet(tmp_path / "internet")
    rollcage.enter = network.enter
    yield network
    rollcage.enter = None
    network.close()


@pytest.fixture(scope="module")
def ray_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("ray")) as running:
        yield running


@pytest.fixture
def cluster(ray_cluster, rollcage):
    """Three nodes, on which a test may leave no server and no file; see support/ray_cluster.py."""
    if missing := 3 - len(ray_cluster.living()):
        ray_cluster.add(missing)
    ray_cluster.admit(rollcage)
    yield ray_cluster
    for node in ray_cluster.living():
        node.await_tidy()


@pytest.fixture
def task(tmp_path):
    """Writes a task folder under tasks/; see write_task()."""
    numbers = itertools.count()
    return lambda name=None, **parts: write_task(
        tmp_path / "tasks" / (name or f"task{next(numbers)}"), **parts
    )


@pytest.fixture
def busybox(rollcage, tmp_path):
    """The name of an imported throwaway image."""
    rollcage("image", "import", "busybox", write_busybox_root(tmp_path / "busybox"))
    return "busybox"


@pytest.fixture
def build(rollcage, tmp_path):
    """Builds Dockerfiles; see support/builds.py."""
    return Builder(rollcage, tmp_path / "context")


@pytest.fixture
def outside(tmp_path):
    """A folder that no image may change or link to."""
    place = write_files(tmp_path / "outside", {"victim": "untouched"})

    def state():
        paths = [place, *place.iterdir()]
        return [(path, path.lstat().st_ctime_ns, path.lstat().st_nlink) for path in paths]

    before = state()
    yield place
    assert state() == before
    assert (place / "victim").read_text() == "untouched"


@pytest.fixture
def registry(rollcage):
    """A scripted registry on loopback. It stands in for Docker Hub, and the program is no longer offline."""
    with ImageServer() as server:
        server.connect(rollcage)
        yield server
