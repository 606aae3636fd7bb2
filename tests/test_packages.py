"""The wheel, a build from source and the .deb, each installed away from the checkout."""

import json
import re
import shlex
import ssl
import subprocess
import sys
import zipfile

import pytest
from support.debian import debian_tar, python_index, suite
from support.model_server import ModelServer
from support.program import IS_ROOT, PROJECT, has_many_ids
from support.sdk import examples
from support.server import Server
from support.tasks import write_task

import rollcage as package

pytestmark = pytest.mark.peers

THREE_LINES = examples("python.md", "python")[0]


def run(*command, **options):
    """What it prints. It must succeed."""
    result = subprocess.run(command, text=True, capture_output=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@pytest.fixture(scope="module")
def dist():
    run(PROJECT / "dev", "package")
    return PROJECT / "build/dist"


@pytest.fixture(scope="module")
def index():
    """What the package needs in order to be built and used, in the versions that ./dev pins."""
    pins = (PROJECT / "scripts/requirements.txt").read_text().split()
    return python_index(*(pin for pin in pins if re.match("(aiohttp|scikit-build-core|urllib3)=", pin)))


def install(rollcage, index, requirement, **env):
    """Makes a clean virtual environment, and returns the variables that use it."""
    venv = rollcage.folder / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile"]
    run(*pip, "--no-index", "--find-links", index, requirement, env=rollcage.env | env, cwd=rollcage.folder)
    return rollcage.env | {"PATH": f"{venv}/bin:{rollcage.env['PATH']}"}


def check_installation(rollcage, env):
    there = {"env": env, "cwd": rollcage.folder}
    assert (rollcage.folder / "venv/bin/rollcage").read_bytes().startswith(b"\x7fELF")
    run("sh", "-ec", examples("install.md", "sh")[0], **there)
    assert json.loads(run("rollcage", "run", "hello", "--json", **there))["reward"] == 1
    for name in ("modal", "vercel"):
        task = write_task(rollcage.folder / name, dockerfile="FROM scratch\nWORKDIR /app\n")
        ended = subprocess.run(["rollcage", "run", task, "--sandbox", name], capture_output=True, **there)
        assert f"pip install 'rollcage[{name}]'" in (ended.stdout + ended.stderr).decode()
    # The package finds its program though the environment is not activated.
    there["env"] = rollcage.env
    assert run(rollcage.folder / "venv/bin/python", "-c", THREE_LINES, **there) == "hi\n\n"


def test_the_wheel(rollcage, dist, index):
    [wheel] = dist.glob("rollcage-*-py3-none-manylinux_2_*.whl")
    assert suite() != "bookworm" or "manylinux_2_34_" in wheel.name
    check_installation(rollcage, install(rollcage, index, wheel))

    program = rollcage.folder / "typed.py"
    program.write_text(THREE_LINES + "    reveal_type(box.run('true'))\n    box.run('true', cwd='/')\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", "venv/bin/python", program]
    report = subprocess.run(mypy, cwd=rollcage.folder, text=True, capture_output=True).stdout
    assert 'Revealed type is "rollcage._results.Result"' in report
    assert re.findall("error: (.{33})", report) == ['Unexpected keyword argument "cwd"']

    with zipfile.ZipFile(wheel) as archive:
        [notices] = [archive.read(name).decode() for name in archive.namelist() if "THIRD-PARTY" in name]
    for words in (
        "from curl ",
        "from libarchive ",
        "from gnutls",
        "from glibc ",
        "GNU LESSER GENERAL PUBLIC",
    ):
        assert words in notices


def test_the_wheel_for_other_systems_is_the_package_alone(dist):
    [whole], [client] = dist.glob("rollcage-*-manylinux*.whl"), dist.glob("rollcage-*-py3-none-any.whl")
    with zipfile.ZipFile(whole) as one, zipfile.ZipFile(client) as other:
        package_files = {name for name in one.namelist() if name.startswith("rollcage/")}
        assert {name for name in other.namelist() if ".dist-info/" not in name} == package_files


def test_a_build_from_source(rollcage, index, tmp_path):
    git = ["git", "-c", "user.name=-", "-c", "user.email=-", "--git-dir", tmp_path / "source.git"]
    run(*git, "init", "--bare")
    run(*git, "--work-tree", PROJECT, "add", "--all")
    run(*git, "--work-tree", PROJECT, "commit", "--message", "The work tree")
    # Optimising would take twice as long.
    quick = {"SKBUILD_CMAKE_BUILD_TYPE": "None"}
    check_installation(rollcage, install(rollcage, index, f"git+file://{tmp_path}/source.git", **quick))


def test_a_build_names_the_packages_that_it_lacks(tmp_path):
    nothing_found = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    cmake = ["cmake", "-S", PROJECT, "-B", tmp_path / "build", *nothing_found]
    [named] = re.findall("apt-get install (.*)", subprocess.run(cmake, text=True, capture_output=True).stderr)
    wanted = run("bash", "-c", 'source scripts/setup.sh; echo "${BUILD_PACKAGES[*]}"', cwd=PROJECT).split()
    assert set(named.split()) == {name for name in wanted if name.endswith("-dev")} | {
        "libllhttp-dev",
        "tzdata",
    }


@pytest.mark.skipif(not IS_ROOT, reason="needs root")
def test_the_wheel_on_a_host_without_its_libraries(dist, index, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    run("tar", "-xf", debian_tar(), "-C", root, "--exclude=./dev/*")
    assert not [*root.glob("usr/lib/*/libuv.*"), *root.glob("usr/lib/*/libcurl.so*")]
    run("cp", *dist.glob("*.whl"), *index.glob("*.whl"), root / "srv")

    # The host keeps its certificates as RHEL does.
    run("rm", "-r", root / "etc/ssl/certs")
    bundle, key = root / "etc/pki/tls/certs/ca-bundle.crt", tmp_path / "key"
    bundle.parent.mkdir(parents=True)
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-noenc", "-newkey", "ed25519", *subject, "-keyout", key, "-out", bundle)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(bundle, key)

    with ModelServer(tls) as model:
        script = f"""
            mount --bind {root} {root} && cd {root}
            for folder in dev proc sys; do mount --rbind /$folder $folder; done
            pivot_root . mnt && umount --lazy /mnt && cd /
            pip install -q --break-system-packages --no-compile --no-index --find-links /srv rollcage >&2
            rollcage run hello --json
            python3 -c {shlex.quote(THREE_LINES)}
            export LD_DEBUG=libs LD_DEBUG_OUTPUT=/loaded
            rollcage run hello --agent model:m --base-url {model.url} >&2
        """
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/root", "ROLLCAGE_OFFLINE": "1"}
        outcome, greeting = run("unshare", "--mount", "sh", "-ec", script, env=env).strip().split("\n")
    assert (json.loads(outcome)["reward"], greeting, len(model.requests)) == (1, "hi", 1)

    loaded = re.findall(r"calling init: (\S+)", "".join(log.read_text() for log in root.glob("loaded.*")))
    from_host = {path.split("/")[-1].split(".")[0] for path in loaded if "/lib/rollcage/" not in path}
    assert from_host <= {"ld-linux-aarch64", "ld-linux-x86-64", "libc", "libgcc_s", "libm", "libresolv"}
    assert any(path.endswith("/lib/rollcage/libcurl.so.4") for path in loaded)


def test_the_debs_content(dist, tmp_path):
    [deb] = dist.glob("*.deb")
    run("dpkg-deb", "--extract", deb, tmp_path)
    for path in (
        "bash-completion/completions/rollcage",
        "doc/rollcage/copyright",
        "fish/vendor_completions.d/rollcage.fish",
        "man/man1/rollcage.1.gz",
        "zsh/vendor-completions/_rollcage",
    ):
        assert (tmp_path / "usr/share" / path).stat().st_size > 1000

    # Each library that the program names, to load at its start or later, comes from a package that it names.
    depends = set(re.findall(r"[\w.+-]+", run("dpkg-deb", "--field", deb, "Depends")))
    program = (tmp_path / "usr/bin/rollcage").read_bytes()
    for name in set(re.findall(rb"\0(lib[\w+-]+\.so\.\d+)(?=\0)", program)):
        assert depends & set(re.findall(r"^[^:]+", run("dpkg-query", "--search", f"*/{name.decode()}"), re.M))
    run("apt-get", "install", "--simulate", deb)

    unit = tmp_path / "usr/lib/systemd/system/rollcage.service"
    unit.write_text(unit.read_text().replace("=/usr/bin/", f"={tmp_path}/usr/bin/"))
    check = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], text=True, capture_output=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


@pytest.mark.skipif(not has_many_ids(), reason="needs many ids")
def test_the_deb_installs_and_purges_in_a_sandbox(rollcage, dist):
    rollcage("image", "import", "debian", debian_tar())
    with Server(rollcage) as server:
        box = package.Sandbox("debian", client=package.Client(server.url, token=server.token))
        box.files.upload(*dist.glob("*.deb"), "/tmp/a.deb")
        profile = "/etc/apparmor.d/rollcage"

        box.run("mkdir -p /etc/apparmor.d/abi && dpkg --install --force-depends /tmp/a.deb", check=True)
        assert 0 < int(box.run("id -u rollcage").stdout) < 1000
        assert re.fullmatch(r"(rollcage:\d+:65536\n){2}", box.run("cat /etc/subuid /etc/subgid").stdout)
        assert box.run("find /etc -name 'rollcage*'").stdout == ""

        box.run("touch /etc/apparmor.d/abi/4.0 && dpkg --install --force-depends /tmp/a.deb", check=True)
        assert "userns," in box.files.read_text(profile)

        box.run("mkdir /var/lib/rollcage && dpkg --purge rollcage", check=True)
        assert box.run("find /etc /usr /var/lib -name '*rollcage*'").stdout == ""
        box.destroy()
