"""Environments with the spaces and the faults that the built-in ones lack."""

import gymnasium
import numpy
from gymnasium import spaces


class Odd(gymnasium.Env):
    """Its reward is what it is pushed with. The word "snap" breaks it, and "spin" hangs it."""

    def __init__(self, broken=False):
        self.broken = broken
        pair = spaces.Tuple((spaces.Discrete(2, start=5), spaces.MultiBinary(2)))
        self.action_space = spaces.Dict(push=spaces.Box(-1, 1, (1,)), pair=pair, word=spaces.Text(8))
        self.observation_space = spaces.Dict(screen=spaces.Box(0, 255, (2, 3, 3), numpy.uint8))

    def observe(self):
        print('{"jsonrpc": "2.0", "id": 2, "result": {}}', flush=True)
        return {"screen": numpy.arange(18, dtype=numpy.uint8).reshape(2, 3, 3)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        while action["word"] == "spin":
            pass
        if self.broken or action["word"] == "snap":
            raise RuntimeError("a gear came off")
        return self.observe(), action["push"][0], False, False, {}


gymnasium.register("Odd-v0", Odd, max_episode_steps=2)
