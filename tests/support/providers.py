"""Each provider, ready to use, with all that it needs on this machine."""

import contextlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.dockerd import private_dockerd
from support.docs import fenced
from support.images import write_busybox_root
from support.internet import Internet
from support.kernel import debian_kernel
from support.program import Rollcage
from support.server import Server

LIMITS = 'memory = "128M"\ndisk = "32M"\nprocesses = 64\ncpus = 1\n'


@dataclass
class Provider:
    name: str
    rollcage: Rollcage
    computers: object  # Counts those that exist now.

    @contextlib.contextmanager
    def in_private_internet(self, folder):
        """A service on loopback has to be started again in there."""
        with contextlib.closing(Internet(folder / "internet")) as internet, contextlib.ExitStack() as stack:
            there = (
                stack.enter_context(open_provider("e2b", folder, internet.enter))
                if self.name == "e2b"
                else self
            )
            there.rollcage.enter = internet.enter
            stack.callback(setattr, there.rollcage, "enter", None)
            yield there.rollcage, internet


def processes_in(folder):
    """How many processes have their working folder beneath this one."""
    count = 0
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            count += str(link.readlink()).startswith(f"{folder}/")
    return count


def vm_settings():
    [kernel] = (debian_kernel() / "boot").glob("vmlinuz-*")
    return f'[providers.vm]\naccelerator = "tcg"\nkernel = "{kernel}"\n'


def program_settings(name, script, **options):
    more = "".join(f'{key} = "{value}"\n' for key, value in options.items())
    return f'[providers.{name}]\ncommand = ["{sys.executable}", "-IS", "{script}"]\n{more}'


@contextlib.contextmanager
def native(rollcage, _):
    yield "", lambda: len(list(rollcage.scratch.glob("computers-*")))


@contextlib.contextmanager
def vm(rollcage, _):
    yield vm_settings(), lambda: processes_in(rollcage.scratch)


@contextlib.contextmanager
def docker(_, folder):
    with private_dockerd(folder / "docker") as daemon:
        yield (
            f'[providers.docker]\nsocket = "{daemon.socket}"\n',
            lambda: len(daemon("ps", "-aq").split() + daemon("volume", "ls", "-q").split()),
        )


@contextlib.contextmanager
def e2b(rollcage, folder):
    """The service is a second Rollcage."""
    second = Rollcage(folder / "service")
    second.enter = rollcage.enter
    second.configure("[sandbox]\nallow_nesting = true\n")
    with Server(second) as service:
        rollcage.env["E2B_API_KEY"] = service.token
        yield (
            f'[providers.e2b]\napi_url = "{service.url}"\nsandbox_url = "{service.url}"\n',
            lambda: len(service.ids()),
        )
    second.remove_scratch()


@contextlib.contextmanager
def program(_, folder):
    """The manual's example."""
    script = folder / "provider.py"
    script.write_text(fenced("providers.md", "python"))
    (computers := folder / "computers").mkdir()
    yield program_settings("program", script, folder=computers), lambda: len(list(computers.iterdir()))


PROVIDERS = {"native": native, "vm": vm, "docker": docker, "e2b": e2b, "program": program}


@contextlib.contextmanager
def open_provider(name, folder, enter=None):
    """It is chosen by config.toml alone, and has the image busybox."""
    rollcage = Rollcage(folder / "rollcage")
    rollcage.enter = enter
    root = write_busybox_root(folder / "busybox")
    subprocess.run(["chown", "1000:1000", root / "home/alice"], check=True)
    rollcage("image", "import", "busybox", root)
    with PROVIDERS[name](rollcage, folder) as (settings, computers):
        rollcage.configure(f'[sandbox]\nprovider = "{name}"\ncriu = false\n{LIMITS}{settings}')
        yield Provider(name, rollcage, computers)
    rollcage.remove_scratch()
