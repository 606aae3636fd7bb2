"""A package with `load_environment`, for the releases of verifiers before 0.4."""

import http.client
import importlib
import importlib.metadata
import inspect
import logging
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import verifiers as vf
from datasets import Dataset
from openai import AsyncOpenAI
from package import Play, UnusableError

# Every release logs this, and then counts the function's reward as 0.
RUBRIC_FAILED = "Error calling reward function"
# Some releases know a full context only by these very bytes.
CONTEXT_IS_FULL = b'{"error":{"message":"This model\'s maximum context length is reached."}}'
MODELS_OWN_ERRORS = ("ToolError", "InvalidModelResponseError")


class Gateway(ThreadingHTTPServer):
    """Leads to the model proxy. A spent budget becomes a full context, after which verifiers still grades."""

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), Passage)
        self.port = port
        self.replies = 0
        self.has_refused = False
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Passage(BaseHTTPRequestHandler):
    server: Gateway

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        proxy = http.client.HTTPConnection("work", self.server.port)
        try:
            headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
            proxy.request("POST", self.path, body, headers)
            response = proxy.getresponse()
            status, kind, body = response.status, response.getheader("Content-Type"), response.read()
        except (OSError, http.client.HTTPException):
            status = 400  # The agent has been ended.
        finally:
            proxy.close()
        if status == 400:
            self.server.has_refused = True
            kind, body = None, CONTEXT_IS_FULL
        self.server.replies += status == 200
        self.send_response(status)
        self.send_header("Content-Type", kind or "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def catch_rubric_failures() -> list[str]:
    """They are caught before any level or handler of the package's could drop them."""
    failures: list[str] = []
    log_error = logging.Logger.error

    def note_error(logger: logging.Logger, message: object, *args: Any, **options: Any) -> None:
        if str(message).startswith(RUBRIC_FAILED):
            failures.append(str(message))
        log_error(logger, message, *args, **options)

    logging.Logger.error = note_error  # type: ignore[method-assign, assignment]
    return failures


def only_measures(rubric: Any) -> set[str]:
    """The names of its functions that have no weight, and so cannot spoil the reward by failing."""
    prefix = "_get" if hasattr(rubric, "_get_reward_weights") else "get"
    names, weights = (getattr(rubric, f"{prefix}_reward_{part}")() for part in ("func_names", "weights"))
    return set(names) - {name for name, weight in zip(names, weights, strict=True) if weight}


def catch_states(env: Any, play: Play, states: list[Any]) -> None:
    members = getattr(env, "envs", None) if isinstance(env, vf.EnvGroup) else None
    for member in members or ():
        catch_states(member, play, states)
    if members:
        return
    rollout = env.rollout

    async def watched(*args: Any, **options: Any) -> Any:
        result = await rollout(*args, **options)
        states.append(result[1] if isinstance(result, tuple) else result)
        play.turns_over.set()
        return result

    env.rollout = watched


def text_of(prompt: Any) -> str:
    if isinstance(prompt, str):
        return prompt
    contents = [message.get("content") for message in prompt or () if message.get("role") != "system"]
    return "\n\n".join(content for content in contents if isinstance(content, str))


def read_scores(outputs: Any) -> tuple[Any, Any]:
    """The reward and the metrics, from the shape that this release gives them."""
    if isinstance(outputs, dict) and "outputs" in outputs:
        [output] = outputs["outputs"]
        return output["reward"], output.get("metrics")
    columns = outputs if isinstance(outputs, dict) else vars(outputs)
    return columns["reward"][0], {name: values[0] for name, values in columns.get("metrics", {}).items()}


class Package:
    needs_itself_in_work = False

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        release = f"verifiers {importlib.metadata.version('verifiers')}"
        module = importlib.import_module(name)
        if not hasattr(module, "load_environment"):
            raise UnusableError(f"it has no load_environment, and a taskset needs 0.4 rather than {release}")
        if RUBRIC_FAILED not in inspect.getsource(vf.Rubric):
            raise UnusableError(f"with {release}, a reward function that fails could not be told from a 0")
        self.env = module.load_environment(**arguments)
        if getattr(self.env, "message_type", "chat") != "chat":
            raise UnusableError("it asks for plain completions, and the model proxy serves only chat")

    def rows(self, split: str | None, limit: int | None) -> Iterator[tuple[str, Any]]:
        try:
            dataset = self.env.get_eval_dataset() if split == "eval" else self.env.get_dataset()
        except ValueError:
            if split:
                raise
            dataset = self.env.get_eval_dataset()
        for row in dataset:
            yield text_of(row["prompt"]), row

    async def generate(self, row: Any, play: Play, gateway: Gateway) -> Any:
        url = f"http://127.0.0.1:{gateway.server_port}/v1"
        client = AsyncOpenAI(base_url=url, api_key=play.key, max_retries=0, timeout=None)
        if hasattr(vf, "OpenAIChatCompletionsClient"):
            client = vf.OpenAIChatCompletionsClient(client)
        generate = (
            self.env.generate if inspect.iscoroutinefunction(self.env.generate) else self.env.a_generate
        )
        return await generate(Dataset.from_list([row]), client=client, model=play.model)

    async def play(self, row: Any, play: Play) -> tuple[float, dict[str, Any]]:
        if play.system_prompt:
            others = [message for message in row["prompt"] if message["role"] != "system"]
            row["prompt"] = [{"role": "system", "content": play.system_prompt}, *others]
        gateway = Gateway(play.port)
        failures = catch_rubric_failures()
        states: list[Any] = []
        catch_states(self.env, play, states)
        try:
            outputs = await self.generate(row, play, gateway)
        except Exception:
            if gateway.has_refused and gateway.replies and not states:
                return 0.0, {"note": "the model was cut short, and this release grades only whole rollouts"}
            raise
        for error in filter(None, (state.get("error") for state in states)):
            if not any(kind.__name__ in MODELS_OWN_ERRORS for kind in type(error).__mro__):
                raise UnusableError(f"{error!r}" + (f", from {error.__cause__!r}" if error.__cause__ else ""))
        harmless = tuple(f"{RUBRIC_FAILED} {name}:" for name in only_measures(self.env.rubric))
        grave = [failure for failure in failures if not failure.startswith(harmless)]
        if grave or not gateway.replies:
            raise UnusableError("; ".join(grave) or "the model never replied")
        reward, metrics = read_scores(outputs)
        return float(reward), {"metrics": metrics} | ({"note": "; ".join(failures)} if failures else {})
