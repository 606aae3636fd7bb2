"""What the cases share: a server, a tiny untrained model, and a record of what a trainer trains on."""

import os
import signal
import threading
from pathlib import Path

import pytest
import torch
import trl
from support.host import descendants, named, read_proc, stat_fields, wait_for
from support.program import Rollcage
from support.server import Server
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import rollcage

END = "<|im_end|>"
QUIET = {
    "use_cpu": True,
    "bf16": False,
    "activation_checkpointing": False,
    "report_to": "none",
    "disable_tqdm": True,
    "logging_steps": 1,
    "learning_rate": 1e-3,
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    program = Rollcage(tmp_path / "rollcage")
    with Server(program, "--runs") as running:
        monkeypatch.setenv("ROLLCAGE_URL", running.url)
        monkeypatch.setenv("ROLLCAGE_TOKEN", running.token)
        monkeypatch.chdir(tmp_path)
        yield running
    program.remove_scratch()


@pytest.fixture
def open_run(server):
    client = rollcage.Client(server.url, token=server.token, retry_seconds=0.2)
    return lambda *targets, **options: rollcage.Run(*targets, client=client, **options)


def byte_tokenizer():
    """One id for each byte, with a chat template whose tool calls TRL can parse."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({letter: id for id, letter in enumerate(alphabet)}, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    template = (Path(trl.__file__).parent / "chat_templates/qwen2_5.jinja").read_text()
    return PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token=END, pad_token="<pad>", chat_template=template
    )


def tiny_model(vocabulary):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    torch.manual_seed(0)
    return LlamaForCausalLM(LlamaConfig(vocab_size=vocabulary, max_position_embeddings=32768, **sizes))


class Recorder(trl.GRPOTrainer):
    """Keeps each batch as it goes into the loss."""

    def __init__(self, model, folder, *, rows=4, steps=1, config=None, **options):
        sizes = {"num_generations": 4, "per_device_train_batch_size": rows, "max_completion_length": 1000}
        plain = {"max_steps": steps, "shuffle_dataset": False, "save_strategy": "no", "scale_rewards": "none"}
        args = trl.GRPOConfig(folder / "output", **QUIET | sizes | plain | (config or {}))
        super().__init__(model, args=args, processing_class=byte_tokenizer(), **options)
        self.batches = []

    def _generate_and_score_completions(self, inputs):
        self.batches.append(super()._generate_and_score_completions(inputs))
        return self.batches[-1]

    def logged(self, name):
        return [entry[name] for entry in self.state.log_history if name in entry]


def weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def lose_sandbox_that_sleeps(server):
    """In the background: kills the first of this server's sandboxes in which `sleep` runs."""

    def lose():
        pid = wait_for(lambda: named(descendants(server.process.pid), "sleep"))[0]
        while read_proc(pid, "comm") != "rollcage-init\n":
            pid = int(stat_fields(pid)[1])
        os.kill(pid, signal.SIGKILL)

    threading.Thread(target=lose, daemon=True).start()
