"""An OpenEnv environment, as its authors write one."""

import os

from openenv.core.env_server import Action, Environment, Observation, State, create_app


class Say(Action):
    text: str


class Echo(Observation):
    text: str


class EchoEnvironment(Environment):
    def reset(self):
        return Echo(text=os.environ["GREETING"])

    def step(self, action):
        return Echo(text=action.text, reward=len(action.text))

    @property
    def state(self):
        return State()


app = create_app(EchoEnvironment, Say, Echo)
