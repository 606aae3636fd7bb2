"""OpenEnv's clients on the tasks of tests/test_gyms.py, and an environment of its own in sandboxes."""

import asyncio
import contextlib
import socket

import uvicorn
from checks import LEAVE_MARK, ODD_STEP, WRITE_SEVEN, kill_marked_sandbox, raises, run_checks, run_example
from openenv.core import GenericEnvClient, MCPToolClient
from openenv.core.env_server import CallToolAction, ListToolsAction
from websockets import ConnectionClosed

import rollcage
from rollcage.openenv import SandboxProvider, create_app

ANSWER = CallToolAction(tool_name="submit_answer", arguments={"answer": "yes"})


def bash(arguments):
    return CallToolAction(tool_name="bash", arguments=arguments)


@contextlib.asynccontextmanager
async def serving(*targets, **options):
    with rollcage.Run(*targets, **options) as run:
        async with serving_app(create_app(run)) as url:
            yield url


@contextlib.asynccontextmanager
async def serving_app(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task


async def check_many_sessions_at_once():
    everyone = asyncio.Barrier(16)

    async def play(url, number):
        async with GenericEnvClient(url) as env:
            start = await env.reset(task="seven", seed=number)
            assert (start.observation["instruction"], start.done) == ("Do the work.\n", False)
            await env.step(bash({"command": f"echo {number} > number"}))
            await everyone.wait()
            assert (await env.step(bash({"command": "cat number"}))).observation["result"] == f"{number}\n"
            end = await env.step(ANSWER)
            assert (end.done, end.metadata["truncated"], (await env.state())["step_count"]) == (
                True,
                False,
                3,
            )
            return end.reward

    async with serving("tasks/seven", "tasks/word") as url:
        rewards = await asyncio.gather(*(play(url, number) for number in range(16)))
    assert rewards == [float(number == 7) for number in range(16)]


async def check_tools_budgets_and_mcp():
    async with serving("tasks/seven", "tasks/word", max_turns=2) as url:
        async with GenericEnvClient(url) as env:
            with raises(RuntimeError, "reset()"):
                await env.step(ANSWER)
            await env.reset(task="seven")
            tools = (await env.step(ListToolsAction())).observation["tools"]
            assert {"bash", "submit_answer"} < {tool["name"] for tool in tools}
            assert "needs the argument" in (await env.step(bash({}))).observation["error"]["message"]
            end = await env.step(bash(WRITE_SEVEN))
            assert (end.reward, end.done, end.metadata["truncated"]) == (1, True, True)
        async with MCPToolClient(url) as env:
            assert "yes" in (await env.reset(task="word")).observation.instruction
            assert [tool.name for tool in await env.list_tools()] == ["submit_answer"]
            assert (await env.call_tool("submit_answer", answer="yes"))["reward"] == 1


async def check_rewards_pictures_and_messages_on_the_way():
    async with serving("tasks/odd", "tasks/twice") as url, GenericEnvClient(url) as env:
        await env.reset(task="odd")
        results = [await env.step(CallToolAction(tool_name="step", arguments=ODD_STEP)) for _ in range(2)]
        assert [(result.reward, result.done) for result in results] == [(0.25, False), (0.25, True)]
        assert results[0].metadata["images"][0]["mime_type"] == "image/png"

        await env.reset(task="twice")
        result = await env.step(ANSWER)
        assert (result.observation["result"], result.done) == ("Say two.", False)


async def check_that_faults_are_errors():
    async with serving("tasks/seven", "tasks/broken") as url, GenericEnvClient(url) as env:
        await env.reset(task="broken")
        with raises(RuntimeError, "no verdict"):
            await env.step(ANSWER)
        await env.reset(task="seven")
        await env.step(bash(LEAVE_MARK))
        kill_marked_sandbox()
        for action in (bash(WRITE_SEVEN), ANSWER):
            with raises(RuntimeError, "lost"):
                await env.step(action)


async def check_their_environment_in_a_sandbox():
    provider = SandboxProvider()
    env = await GenericEnvClient.from_docker_image("./echo", provider=provider, env_vars={"GREETING": "hi"})
    async with env:
        assert (await env.reset()).observation["text"] == "hi"
        result = await env.step({"text": "x" * 2_000_000})
        assert (len(result.observation["text"]), result.reward) == (2_000_000, 2_000_000)
        assert [box.id for box in rollcage.Client().list_sandboxes()] == [provider.sandbox_id]

        kill_marked_sandbox("echo_environment:app")
        with raises(ConnectionClosed, ""):
            await env.step({"text": "x"})
    assert not rollcage.Client().list_sandboxes()


async def check_a_server_that_does_not_start():
    with raises(rollcage.UnreachableError, "status 3: no luck"):
        await GenericEnvClient.from_docker_image(
            "host", provider=SandboxProvider(command="echo no luck; exit 3")
        )
    with SandboxProvider("host", command="echo wait; sleep 60") as provider:
        url = provider.start_container()
        with raises(rollcage.TimedOutError, "port 8000 within 0.2 s"):
            provider.wait_for_ready(url, 0.2)
    with raises(ValueError, "no CMD"):
        SandboxProvider("host").start_container()
    assert not rollcage.Client().list_sandboxes()


async def check_the_manual():
    names = {}
    run_example("openenv.md", 0, names)
    async with serving_app(names["app"]) as url:
        await asyncio.to_thread(
            run_example, "openenv.md", 1, {}, lambda code: code.replace("http://127.0.0.1:8000", url)
        )
    await asyncio.to_thread(run_example, "openenv.md", 2, {})


run_checks(globals(), lambda check: asyncio.run(check()))
