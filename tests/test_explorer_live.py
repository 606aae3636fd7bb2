"""The explorer's page while runs play, in Chromium."""

import re

import pytest
from playwright.sync_api import expect
from support.explorer import Viewer
from support.model_server import HANG, ModelServer, Reply, run
from support.rollouts import Gate, earn, policy, turn, write_tasks
from support.runs import MODEL_ENV, instruction, model_flags

pytestmark = pytest.mark.peers


def test_another_processs_run_and_episode_are_followed_to_their_ends(tab, rollcage, tmp_path):
    tasks = write_tasks(tmp_path / "t", "quick", "slow")
    replies = [run("echo first words"), run("echo second words; echo 1 > /tmp/reward"), Reply("Done.")]

    def gate(inner, at):
        return Gate(inner, lambda request: (instruction(request), turn(request)) == ("slow", at))

    last = gate(lambda request: replies[turn(request)], 2)
    second = gate(last, 1)
    with ModelServer() as model, Viewer(rollcage) as viewer:
        model.script(second)
        tab.sign_in(viewer)
        with rollcage.start("run", tasks, *model_flags(model), env=MODEL_ENV) as process:
            try:
                tab.main.locator("tbody tr", has_text="running").click()
                expect(tab.figure("Progress")).to_have_text("1 of 2")
                expect(tab.figure("In flight")).to_have_text("11 live sandbox")
                expect(tab.card("In flight").locator("tbody tr")).to_contain_text(
                    re.compile(r"agent.*main \(host\)")
                )
                expect(tab.card("In flight")).to_contain_text("straggler")
                expect(tab.figure("Episodes a second")).to_have_text(re.compile(r"^0\.\d+$"))
                tab.card("In flight").get_by_role("link").click()
                outputs = tab.card("Transcript").locator(".tool_result")
                expect(outputs).to_have_text(["first words"])

                # The start of its id is enough to find it.
                tab.go(re.search(r"episodes/\w{8}", tab.page.url)[0])
                expect(tab.main.locator("h1")).to_have_text("slowrunning")
                expect(tab.card("Steps").locator(".running")).to_have_count(1)
                second.open()
                expect(outputs).to_have_text(["first words", "second words"])
                expect(tab.card("Transcript")).to_contain_text("In step agent")
                last.open()
                expect(tab.main.locator("h1")).to_have_text("slow1")
                expect(outputs).to_have_count(2)
                expect(tab.card("Grades")).to_contain_text("reward1")
                assert process.wait() == 0
            finally:
                process.kill()
        tab.leave()


def test_a_served_run_shows_reward_by_version_beside_clients_sandboxes(tab, service, tmp_path):
    box = service.create()
    tasks = write_tasks(tmp_path / "t", "a")
    with policy(earn(0, 0, 0, 1, 1, 1)) as model, service.train(tasks, model, group_size=2) as served:
        tab.sign_in(service)
        expect(tab.card("Clients' sandboxes")).to_contain_text(box.id)
        tab.main.locator("tbody tr", has_text="served").click()
        expect(tab.card("Rewards")).to_contain_text("No episode has been scored.")
        for version in (1, 2, 3):
            served.submit(["a"])
            served.take(1)
            served.pause()
            served.resume(version)
        served.pause()
        dots = tab.card("Reward by policy version").locator("svg a")
        means = enumerate((0, 0.5, 1))
        expect(dots.locator("title")).to_have_text(
            [f"Version {at}: mean {mean} over 2 episodes" for at, mean in means]
        )
        expect(tab.figure("Policy version")).to_have_text("3paused")
        dots.nth(1).click()
        expect(tab.main.get_by_role("status")).to_contain_text("2 episodespolicy version 1")
        tab.leave()


def test_an_episode_whose_process_is_killed_says_so(tab, rollcage, task):
    with ModelServer() as model, Viewer(rollcage) as viewer:
        model.script(HANG)
        with rollcage.start("run", task(), *model_flags(model), env=MODEL_ENV) as process:
            try:
                model.asked.wait(60)
                run_id = viewer.ask("runs")["runs"][0]["run"]
                episode = viewer.ask(f"runs/{run_id}/live")["episodes"][0]["episode"]
                tab.sign_in(viewer)
                tab.go(f"pair?a={episode}&b={episode}")
                expect(tab.main).to_contain_text("Try again when it has ended.")
                tab.go(f"episodes/{episode}")
            finally:
                process.kill()
        expect(tab.page.get_by_role("alert")).to_contain_text(f"rollcage resume {run_id}")
        expect(tab.main.locator("h1")).to_contain_text("no answer")
        tab.leave()
        tab.expect_failed_requests("404")
