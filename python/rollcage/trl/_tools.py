"""A tool's JSON Schema as the signature and docstring from which Transformers makes one again."""

from __future__ import annotations

import inspect
import json
import keyword
import re
from collections.abc import Awaitable, Callable, Container
from typing import Any, Literal

from .._results import Json

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_RESERVED = ("reset", "get_reward")


def _free_name(name: str, taken: Container[str]) -> str:
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _hint(schema: Any) -> tuple[Any, Json]:
    """A type hint, and the part of the schema that it cannot express."""
    rest = dict(schema) if isinstance(schema, dict) else {}
    choices = rest.get("enum")
    if choices and all(isinstance(choice, str) for choice in choices):
        return Literal[tuple(choices)], {key: rest[key] for key in rest if key not in ("type", "enum")}
    if not isinstance(rest.get("type"), str) or rest["type"] not in _TYPES:
        return Any, rest
    hint: Any = _TYPES[rest.pop("type")]
    if hint is list and "items" in rest:
        item, lost = _hint(rest["items"])
        if not lost:
            del rest["items"]
            hint = hint[item]
    return hint, rest


def _plain(text: str) -> str:
    """With nothing that a docstring's parser would take for markup."""
    return re.sub(r"(Args|Returns|Raises|(?i:\(choices)):", r"\1 :", text)


def _method(name: str, tool: Json) -> Callable[..., Awaitable[str]]:
    properties = tool["parameters"].get("properties", {})
    required = tool["parameters"].get("required", ())
    originals: dict[str, str] = {}
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
    lines = []
    for original, schema in properties.items():
        alias = re.sub(r"[^0-9A-Za-z_]|^(?=\d)|^$", "_", original)
        alias = _free_name(alias, {"self", *originals, *(properties.keys() - {original})})
        originals[alias] = original
        hint, rest = _hint(schema)
        words = [rest.pop("description", ""), json.dumps(rest, ensure_ascii=False) if rest else ""]
        lines.append(f"    {alias}: {_plain(' '.join(' '.join(words).split()) or original)}")
        default = inspect.Parameter.empty if original in required else None
        parameters.append(
            inspect.Parameter(alias, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)
        )

    # It takes any arguments, so that the model's mistakes get the same answers as under any other agent.
    async def call(self: Any, /, **arguments: Any) -> str:
        text: str = await self._call(tool["name"], {originals.get(k, k): v for k, v in arguments.items()})
        return text

    call.__name__ = call.__qualname__ = name
    call.__doc__ = "\n".join([_plain(tool["description"] or name), "", "Args:", *lines])
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters[1:]}
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def tool_methods(tools: list[Json]) -> dict[str, Callable[..., Awaitable[str]]]:
    """By name. Each awaits `self._call(tool, arguments)`."""
    methods: dict[str, Callable[..., Awaitable[str]]] = {}
    names = {tool["name"] for tool in tools}
    for tool in tools:
        name = tool["name"]
        if name in _RESERVED or name.startswith("_"):
            name = _free_name(f"tool_{name}", {*names, *methods})
        methods[name] = _method(name, tool)
    return methods
