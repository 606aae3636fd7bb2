"""HUD's client on the tasks of tests/test_gyms.py, and an environment of its own in sandboxes."""

import asyncio

import hud
from checks import LEAVE_MARK, ODD_STEP, WRITE_SEVEN, kill_marked_sandbox, raises, run_checks, run_example
from hud.agents.base import Agent
from hud.clients import HudProtocolError
from hud.environment import load_environment

import rollcage
from rollcage.hud import SandboxRuntime, TaskRuntime, UngradedError, require_reward, reward_of


class Scripted(Agent):
    def __init__(self, play):
        super().__init__()
        self.play = play

    async def __call__(self, run):
        run.trace.content = await self.play(run.prompt_text, await run.client.open("mcp"))


async def do_nothing(prompt, tools):
    return "no"


def assert_masked(run, cause):
    assert (run.trace.status, run.grade.is_error, reward_of(run)) == ("error", True, None)
    assert "score" not in run.evaluation
    with raises(UngradedError, cause):
        require_reward(run)


async def check_groups_of_rollouts():
    everyone = asyncio.Barrier(3)
    numbers = iter(range(6, 9))

    async def play(prompt, tools):
        if "yes" in prompt:
            assert not await tools.list_tools()
            return "yes"
        assert "bash" in [tool.name for tool in await tools.list_tools()]
        number = next(numbers)
        calls = [{"command": f"echo {number} > number"}, {}]
        results = await asyncio.gather(*(tools.call_tool("bash", call) for call in calls))
        assert [result.isError for result in results] == [False, True]
        await everyone.wait()
        assert (await tools.call_tool("bash", {"command": "cat number"})).content[0].text == f"{number}\n"

    runtime = TaskRuntime(["tasks/seven", "tasks/word"])
    job = await (await runtime.taskset()).run(Scripted(play), runtime=runtime, group=3)
    rewards = {runs[0].task_id: sorted(map(require_reward, runs)) for runs in job.results.values()}
    assert rewards == {"seven": [0, 0, 1], "word": [1, 1, 1]}


async def check_the_wire_of_one_environment():
    env = load_environment("rollcage.hud", name="make_environment", args={"target": "tasks/seven"})
    placing = hud.LocalRuntime(env)(hud.Task(env="rollcage", id="seven"))
    async with placing as runtime, hud.connect(runtime) as client, hud.connect(runtime) as second:
        assert client.manifest.server_info.name == "rollcage"
        assert [task["id"] for task in await client.list_tasks()] == ["seven"]
        assert await client.start_task("seven", {"seed": 4}) == {"prompt": "Do the work.\n"}
        with raises(HudProtocolError, "one episode at a time"):
            await second.start_task("seven")
        await (await client.open("mcp")).call_tool("bash", WRITE_SEVEN)
        grade = await client.grade({"answer": "Done."})
        assert (grade["score"], grade["info"]["seed"]) == (1, 4)

        await second.start_task("seven")
        assert (await second.grade({"answer": None}))["score"] == 0


async def check_a_game_with_pictures():
    async def play(prompt, tools):
        results = [await tools.call_tool("step", ODD_STEP) for _ in range(3)]
        assert [result.content[-1].type for result in results] == ["image", "image", "text"]
        assert "has ended" in results[2].content[0].text

    job = await hud.Task(env="rollcage", id="odd").run(Scripted(play), runtime=TaskRuntime("tasks/odd"))
    assert require_reward(job.runs[0]) == 0.5


async def check_that_faults_are_errors():
    async def lose_sandbox(prompt, tools):
        await tools.call_tool("bash", LEAVE_MARK)
        kill_marked_sandbox()
        assert (await tools.call_tool("bash", WRITE_SEVEN)).isError

    async def lose_model(prompt, tools):
        raise ConnectionError("the model is down")

    async def dawdle(prompt, tools):
        await asyncio.sleep(60)

    async def play(name, agent, **more):
        job = await hud.Task(env="rollcage", id=name, **more).run(Scripted(agent), runtime=runtime)
        return job.runs[0]

    async with TaskRuntime(["tasks/seven", "tasks/broken"]) as runtime:
        assert_masked(await play("broken", do_nothing), "no verdict")
        assert_masked(await play("seven", lose_sandbox), "lost")
        assert_masked(await play("missing", do_nothing), "missing")
        assert reward_of(await play("seven", lose_model)) is None
        assert reward_of(await play("seven", do_nothing)) == 0
        assert reward_of(await play("seven", dawdle, agent_config={"timeout_seconds": 0.3})) == 0


async def check_their_environment_in_a_sandbox():
    async def play(prompt, tools):
        assert (await tools.call_tool("count", {"word": prompt})).content[0].text == "4"
        assert [box.memory for box in rollcage.Client().list_sandboxes()] == [900 * 2**20]
        kill_marked_sandbox("count_environment.py")
        return "4"

    config = hud.RuntimeConfig(resources=hud.RuntimeResources(memory_mb=900))
    task = hud.Task(env="count", id="letters", args={"word": "four"}, runtime_config=config)
    job = await task.run(Scripted(play), runtime=SandboxRuntime("./count"))
    assert_masked(job.runs[0], "[grading]")
    assert not rollcage.Client().list_sandboxes()


async def check_what_a_task_may_not_have():
    for config, cause in [
        (hud.RuntimeConfig(resources=hud.RuntimeResources(gpu=hud.RuntimeGPU())), "no GPU"),
        (hud.RuntimeConfig(image="./count"), "./count"),
        (None, "status 3: no luck"),
    ]:
        task = hud.Task(env="count", id="letters", runtime_config=config)
        job = await task.run(
            Scripted(do_nothing), runtime=SandboxRuntime("host", command="echo no luck; exit 3")
        )
        assert_masked(job.runs[0], cause)


async def check_the_limit_on_running_time():
    config = hud.RuntimeConfig(limits=hud.RuntimeLimits(run_timeout_s=1))
    provider = SandboxRuntime("host", command="python3 -m http.server 8765 --bind 127.0.0.1")
    async with provider(hud.Task(env="count", id="letters", runtime_config=config)) as runtime:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(runtime.url.rpartition(":")[2]))
        assert await asyncio.wait_for(reader.read(), 30) == b""
        writer.close()


async def check_the_manual():
    names = {}
    for index in range(2):
        await asyncio.to_thread(run_example, "hud.md", index, names)


run_checks(globals(), lambda check: asyncio.run(check()))
