"""Plays an environment with no Rollcage. As a program, it takes play()'s arguments as a JSON list."""

import importlib
import json
import sys


def play(library, name, seed, actions):
    env = importlib.import_module(library).make(name)
    steps = [{"observation": env.reset(seed=seed)[0]}]
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(action)
        steps.append({"observation": observation, "reward": reward, "end": [terminated, truncated]})
        if terminated or truncated:
            break
    return steps


if __name__ == "__main__":
    print(json.dumps(play(*json.loads(sys.argv[1])), default=lambda array: array.tolist()))
