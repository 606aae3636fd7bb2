"""Serves the model that is being trained, from the trainer's own process, with the fields that vLLM adds.

The model is too small for JSON tool calls. So it continues a shell script whose first line is the request,
as a comment, and the line that it writes becomes a call of the `bash` tool.
"""

import json
import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import torch

Json = dict[str, Any]

PROMPT = "```bash\n# {request}\n"
QUIET_SECONDS = 0.3
"""Requests are answered as one batch once none has come for this long."""


@dataclass
class Job:
    request: Json
    reply: Future[Json] = field(default_factory=Future)


class Handler(BaseHTTPRequestHandler):
    server: "ModelServer"

    def do_POST(self) -> None:
        job = Job(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.jobs.put(job)
        body = json.dumps(job.reply.result()).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


class ModelServer(ThreadingHTTPServer):
    """It shares the trainer's weights. The trainer waits for its episodes, so the two never run at once."""

    request_queue_size = 256

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = model
        self.tokenizer = tokenizer
        texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
        self.ends = [tokenizer.eos_token_id, *(token for token, text in enumerate(texts) if "\n" in text)]
        self.jobs: queue.Queue[Job] = queue.Queue()
        for work in (self.serve_forever, self.answer_forever):
            threading.Thread(target=work, daemon=True).start()

    def answer_forever(self) -> None:
        while True:
            jobs = [self.jobs.get()]
            try:
                while True:
                    jobs.append(self.jobs.get(timeout=QUIET_SECONDS))
            except queue.Empty:
                jobs.sort(key=lambda job: job.request["messages"][-1]["content"])
            try:
                for job, reply in zip(jobs, self.generate([job.request for job in jobs]), strict=True):
                    job.reply.set_result(reply)
            except Exception as error:
                for job in jobs:
                    job.reply.set_exception(error)

    def generate(self, requests: list[Json]) -> list[Json]:
        texts = [PROMPT.format(request=request["messages"][-1]["content"].strip()) for request in requests]
        batch = self.tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
        output = self.model.generate(
            **batch,
            do_sample=True,
            temperature=requests[0]["temperature"],
            top_k=0,
            max_new_tokens=requests[0]["max_tokens"],
            eos_token_id=self.ends,
            use_cache=True,
            output_scores=True,
            return_dict_in_generate=True,
        )
        sampled = output.sequences[:, batch.input_ids.shape[1] :]
        steps = [scores.log_softmax(-1).gather(1, sampled[:, [i]]) for i, scores in enumerate(output.scores)]
        rows = zip(
            self.tokenizer(texts).input_ids, sampled.tolist(), torch.cat(steps, 1).tolist(), strict=True
        )
        return [self.reply(*row) for row in rows]

    def reply(self, prompt: list[int], sampled: list[int], logprobs: list[float]) -> Json:
        length = next((i + 1 for i, token in enumerate(sampled) if token in self.ends), len(sampled))
        command = self.tokenizer.decode(sampled[:length], skip_special_tokens=True).split("\n")[0]
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        choice = {
            "message": {
                "role": "assistant",
                "tool_calls": [{"id": "1", "type": "function", "function": function}],
            },
            "finish_reason": "tool_calls",
            "token_ids": sampled[:length],
            "logprobs": {"content": [{"logprob": logprob} for logprob in logprobs[:length]]},
        }
        usage = {"prompt_tokens": len(prompt), "completion_tokens": length}
        return {"choices": [choice], "prompt_token_ids": prompt, "usage": usage}
