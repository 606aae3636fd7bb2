"""Rollcage tasks, as a taskset for verifiers. `rollcage export verifiers` wrote this package."""

from pathlib import Path

from rollcage.verifiers import BundleEnv, BundleHarness, BundleTask, BundleTaskset


class Task(BundleTask):
    archive = Path(__file__).with_name("ARCHIVE_NAME")


class Taskset(BundleTaskset[Task]):
    pass


__all__ = ["BundleEnv", "BundleHarness", "Taskset"]
