"""What both kinds of rollout need of a run and of its samples."""

from __future__ import annotations

from typing import Any

from .._blocking_runs import Run
from .._run_results import Member, Sample


def check_run(run: Run, config: Any) -> None:
    flags = dict(flag.split("=", 1) for flag in run._inner._wish["flags"])
    if flags.get("tokens") != "true":
        raise ValueError("TRL trains on exact tokens; open the run with an agent and tokens=True")
    if float(flags.get("temperature", "nan")) != config.temperature:
        raise ValueError(
            f"TRL scores tokens at its config's temperature; give the run temperature={config.temperature}"
        )


def trainable_samples(member: Member) -> list[Sample]:
    if any(sample.images for sample in member.samples):
        raise ValueError(f"an episode of {member.outcome.task} has images, which are not passed to TRL")
    return [sample for sample in member.samples if any(sample.loss_mask)]
