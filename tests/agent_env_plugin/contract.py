"""What AgentEnv asks of a sandbox provider, through its own registry. The images `web` and `broken` exist."""

import asyncio
import contextlib
import os
import random
import subprocess
import sys
import urllib.request

from agent_env.config import ConfigError, get_config
from agent_env.providers import build_sandbox_provider
from agent_env.providers.sandbox_providers.sandbox import NetworkPolicy
from agent_env.providers.sandbox_providers.sandbox_provider import SandboxNotFoundError

import rollcage
from rollcage.agentenv import RollcageProvider

CLIENT = rollcage.Client(os.environ["SERVER_URL"], token=os.environ["SERVER_TOKEN"])
POLICY = NetworkPolicy(mode="allowlist", allow_hosts=["allowed.test"], allow_cidrs=["192.0.2.0/24"])


@contextlib.contextmanager
def raises(kind, words):
    try:
        yield
    except kind as error:
        if words not in str(error):
            raise
    else:
        raise AssertionError(f"no {kind.__name__}")


def get(url):
    """It blocks the loop, as some of AgentEnv's steps do."""
    with urllib.request.urlopen(url, timeout=60) as answer:
        return answer.read()


async def container(provider):
    terms = {"cpu": 0.5, "memory": 256, "disk_size_gb": 0.5, "timeout": 900, "attribution": {"team": "a b"}}
    web = await provider.create_sandbox(
        image_name="web", port=8000, env={"A": "$b"}, network_policy=POLICY, **terms
    )
    [info] = CLIENT.list_sandboxes(labels={"team": "a b"})
    assert (info.id, info.cpus, info.memory, info.disk, info.ttl) == (
        web.sandbox_id,
        0.5,
        256 << 20,
        1 << 29,
        900,
    )
    assert {"allowed.test", "192.0.2.0/24"} <= set(info.network)

    data = random.Random(0).randbytes(3 << 20)
    stored = get_config().get_object_store().put("data", data)
    await web.write_file_from_text("é\n", "/srv/a folder/text")
    await web.write_file_from_object(stored, "/srv/data")
    await web.write_file_from_url(f"{web.tunnel_urls[8000]}/data", "/srv/again")
    assert get(f"{web.tunnel_urls[8000]}/a%20folder/text") == "é\n".encode()
    assert await (await web.exec("cat", "/srv/again")).stdout.read() == data
    assert await web.exec_with_output("sh", "-c", "echo $A; echo no >&2; exit 3") == (3, "$b\n", "no\n")
    assert (await web.exec_with_output("no-such-program"))[0] == 127
    with raises(ValueError, "no HTTP URL"):
        await web.write_file_from_url(f"file://{__file__}", "/srv/leak")

    subprocess.run([sys.executable, __file__, web.sandbox_id], check=True)
    await web.terminate()
    await web.terminate()
    with raises(OSError, "refused"):
        get(web.tunnel_urls[8000])
    with raises(SandboxNotFoundError, web.sandbox_id):
        await provider.get_sandbox(web.sandbox_id)
    with raises(rollcage.NoSuchSandboxError, web.sandbox_id):
        await web.exec("true")
    with raises(rollcage.UnreachableError, "status 3: no such module"):
        await provider.create_container(image_name="broken", port=8000, env={})


async def machine(provider):
    box = await provider.create_vm(network_policy=NetworkPolicy(mode="allowlist"))
    await box.write_host_file(b"\xff", "/made/file")
    assert await box.exec_script("id -u; wc -c < /made/file") == "0\n1\n"
    assert (box.type, box.mode) == ("rollcage", "vm")
    with raises(RuntimeError, 'env_provider_type = "server"'):
        await box.load_docker_images([])
    await provider.terminate_sandbox(box.sandbox_id)


async def public_ports():
    provider = RollcageProvider(
        url=os.environ["SERVER_URL"], token=os.environ["SERVER_TOKEN"], public_ports=True
    )
    box = await provider.create_vm(exposed_ports=[80])
    assert box.tunnel_urls[80].startswith(f"http://80-{box.sandbox_id}.")
    assert CLIENT.list_sandboxes()[0].public_ports
    await box.terminate()


async def main():
    provider = build_sandbox_provider("rollcage")
    await container(provider)
    await machine(provider)
    await public_ports()
    assert CLIENT.list_sandboxes() == []
    with raises(ConfigError, "no setting 'uri'"):
        RollcageProvider.from_config(uri="")


async def from_another_process(sandbox_id):
    web = await build_sandbox_provider("rollcage").get_sandbox(sandbox_id)
    assert (web.mode, web.network_policy.allow_cidrs) == ("container", POLICY.allow_cidrs)
    assert get(f"{web.tunnel_urls[8000]}/a%20folder/text") == "é\n".encode()


asyncio.run(from_another_process(sys.argv[1]) if sys.argv[1:] else main())
