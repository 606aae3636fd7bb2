"""Gymnasium's and GEM's environments, with actions as JSON and observations as MCP content."""

from __future__ import annotations

import base64
import importlib
import json
import struct
import sys
import types
import zlib
from typing import Any

Json = dict[str, Any]
Content = list[Json]
Transition = tuple[Content, Any, Any, Any]
"""An observation, and then the reward, `terminated` and `truncated`."""


class InvalidActionError(Exception):
    pass


def text_block(text: str) -> Json:
    return {"type": "text", "text": text.encode(errors="replace").decode()}


def image_block(pixels: Any) -> Json:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = pixels.shape
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)))
    png = b"\x89PNG\r\n\x1a\n" + head + rows + chunk(b"IEND", b"")
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png).decode()}


def to_plain(value: Any, images: Content) -> Any:
    """As JSON has it. Pictures move to `images`."""
    if isinstance(value, dict):
        return {str(key): to_plain(item, images) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item, images) for item in value]
    if not hasattr(value, "dtype"):
        return value
    if value.dtype == "uint8" and value.ndim == 3 and value.shape[2] == 3:
        images.append(image_block(value))
        return f"image {len(images)}"
    # Through text, a float32 keeps its own few digits.
    return (value.astype(str).astype(float) if value.dtype == "float32" else value).tolist()


class GymnasiumGame:
    def __init__(self, name: str, options: Json) -> None:
        import gymnasium

        self.spaces = gymnasium.spaces
        self.env = gymnasium.make(name, **options)
        self.schema = self.describe(self.env.action_space)
        self.rules = (
            f"You are playing {name}, for as much reward as you can get. "
            "Call `step` with one action at a time, until it ends.\n"
            f"Actions: {self.env.action_space}\nObservations: {self.env.observation_space}\n\n"
        )

    def describe(self, space: Any) -> Json:
        spaces = self.spaces
        if isinstance(space, spaces.Discrete):
            return {"type": "integer", "minimum": int(space.start), "maximum": int(space.start + space.n - 1)}
        if isinstance(space, spaces.Text):
            return {"type": "string"}
        if isinstance(space, spaces.Dict):
            members = {key: self.describe(member) for key, member in space.items()}
            return {"type": "object", "properties": members, "required": list(members)}
        if isinstance(space, spaces.Tuple):
            return {"type": "array", "items": {"anyOf": [self.describe(member) for member in space]}}
        if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
            return {}
        schema: Json = {"type": "number" if space.dtype.kind == "f" else "integer"}
        for size in reversed(space.shape):
            schema = {"type": "array", "items": schema, "minItems": size, "maxItems": size}
        return schema

    def convert(self, space: Any, value: Any) -> Any:
        import numpy

        spaces = self.spaces
        if isinstance(space, spaces.Dict):
            return {key: self.convert(space[key], member) for key, member in value.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(self.convert(*pair) for pair in zip(space, value, strict=True))
        if isinstance(space, spaces.Text):
            return value
        if not isinstance(space, spaces.Discrete | spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
            return space.from_jsonable([value])[0]
        given = numpy.asarray(value)
        array = given.astype(space.dtype)
        if given.dtype.kind not in "iuf" or (space.dtype.kind != "f" and (array != given).any()):
            raise ValueError(value)
        return array.item() if isinstance(space, spaces.Discrete) and array.ndim == 0 else array

    def read_action(self, value: Any) -> Any:
        space = self.env.action_space
        try:
            action = self.convert(space, value)
            if space.contains(action):
                return action
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            pass
        raise InvalidActionError(f"the action must be in {space}")

    def show(self, observation: Any) -> Content:
        images: Content = []
        plain = to_plain(observation, images)
        text = observation if isinstance(observation, str) else json.dumps(plain, default=str)
        return [text_block(text), *images]

    def reset(self, seed: int) -> Content:
        self.env.action_space.seed(seed)
        return self.show(self.env.reset(seed=seed)[0])

    def sample(self) -> Any:
        return self.env.action_space.sample()

    def step(self, action: Any) -> Transition:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        return self.show(observation), reward, terminated, truncated


def import_gem(name: str) -> Any:
    """GEM loads all of Reasoning Gym to list its names, which takes seconds. Only those names need it."""
    if name.startswith("rg:") or "gem" in sys.modules:
        return importlib.import_module("gem")
    stand_in: Any = types.ModuleType("reasoning_gym")
    stand_in.factory = types.SimpleNamespace(DATASETS={})
    sys.modules["reasoning_gym"] = stand_in
    try:
        return importlib.import_module("gem")
    finally:
        del sys.modules["reasoning_gym"]


class GemGame:
    def __init__(self, name: str, options: Json) -> None:
        gem = import_gem(name)
        # As in Gymnasium, MODULE:ID imports a module that registers the id.
        if name.count(":") == 2 and name not in gem.envs.registration.ENV_REGISTRY:
            module, name = name.split(":", 1)
            importlib.import_module(module)
        self.env = gem.make(name, **options)
        self.schema: Json = {"type": "string"}
        self.rules = (
            "Give each of your responses as the `action` of a call to `step`, until the game ends.\n\n"
        )

    def read_action(self, value: Any) -> str:
        if not isinstance(value, str):
            raise InvalidActionError("the action must be a string")
        return value

    def show(self, observation: Any, info: Json) -> Content:
        """The prefix and the suffix go around it, as in GEM's own wrapper. A board is often there."""
        parts = (info.get("prefix"), observation, info.get("suffix"))
        return [text_block("\n".join(str(part) for part in parts if part))]

    def reset(self, seed: int) -> Content:
        return self.show(*self.env.reset(seed=seed % 2**32))

    def sample(self) -> Any:
        try:
            return self.env.sample_random_action()
        except NotImplementedError:
            return "\\boxed{1}"

    def step(self, action: Any) -> Transition:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self.show(observation, info), reward, terminated, truncated
