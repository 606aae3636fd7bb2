import itertools
import socket

import verifiers.v1 as vf

from secret_word.hints import Hints

CHECK = """\
# /// script
# dependencies = ["pydantic>=2"]
# ///
import pathlib, sys
path = pathlib.Path("word.txt")
print(path.exists() and path.read_text().strip() == sys.argv[1])
"""


class WordData(vf.TaskData):
    answer: str
    listed_on: str


class WordTaskConfig(vf.TaskConfig):
    tools: vf.ToolsetConfig | None = None


class WordTask(vf.Task[WordData, vf.State, WordTaskConfig]):
    NEEDS_CONTAINER = True

    @classmethod
    def toolsets(cls, config):
        return [Hints(config.tools)] if config.tools else []

    async def setup(self, runtime):
        await runtime.write("clue.txt", b"a yellow fruit")

    @vf.reward(weight=2.0)
    async def written(self, runtime):
        result = await runtime.run_uv_script(CHECK, [self.data.answer])
        return float(result.stdout.strip() == "True")

    @vf.reward(weight=0.5)
    async def said(self, trace):
        if trace.last_reply == "raise":
            raise KeyError("the rubric has a bug")
        return float(trace.last_reply == self.data.answer)


class WordConfig(vf.TasksetConfig):
    task: WordTaskConfig = WordTaskConfig()


class WordTaskset(vf.Taskset[WordTask, WordConfig]):
    INFINITE = True

    def load(self):
        for number in itertools.count():
            prompt = f"Case {number}: write the word to word.txt, and say it. {{{{braces}}}}"
            yield WordTask(
                WordData(prompt=prompt, answer="quince", listed_on=socket.gethostname()), self.config.task
            )
