"""A few steps of examples/grpo, with the real model."""

import csv
import json
import runpy
import sys

import torch
from safetensors.torch import load_file
from support.program import PROJECT, json_lines
from transformers.utils import cached_file

EXAMPLE = PROJECT / "examples/grpo"


def test_the_example_trains(server, monkeypatch, capsys, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLE)
    few = ["--steps", "2", "--groups", "1", "--tasks", "executable-[12]"]
    monkeypatch.setattr(sys, "argv", ["train.py", *few, "--save", str(tmp_path / "model")])
    runpy.run_path(EXAMPLE / "train.py", run_name="__main__")
    points = json_lines(capsys.readouterr().out)
    assert [(point["step"], point["episodes"]) for point in points] == [(0, 4), (2, 4)]
    steps = json.loads((tmp_path / "model/trainer_state.json").read_text())["log_history"][:2]
    assert [step["rollcage/masked"] for step in steps] == [0, 0]
    assert any(step["reward"] > 0 for step in steps)
    before = load_file(cached_file("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"))
    after = load_file(tmp_path / "model/model.safetensors")
    name = "model.layers.29.mlp.down_proj.weight"
    assert not torch.equal(before[name].float(), after[name])


def test_the_splits_share_no_name_of_a_file():
    names = {"train": set(), "held-out": set()}
    for row in csv.DictReader((EXAMPLE / "chores/rows.csv").read_text().splitlines()):
        names[row["id"].split("/")[0]] |= {
            name.split(".")[0] for name in (row["file"], row["command"].split()[-1])
        }
    assert all(names.values())
    assert not names["train"] & names["held-out"]
