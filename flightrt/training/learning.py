"""A training run as a series of checkpoints. It needs no folder, so any worker can make one."""

import gc
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import ModelProto

from flightrt.errors import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.writing import stamp
from flightrt.policies.policy import Policy
from flightrt.policies.provenance import Point, Provenance, store_provenance
from flightrt.runtime.actor import Actor
from flightrt.training.config import ROUND, TrainConfig
from flightrt.training.learner.algorithms import ALGORITHMS, Compiled
from flightrt.training.learner.kernels import Floats


class Diverged(InputError):
    """The weights are no longer finite."""


@dataclass(frozen=True)
class Checkpoint:
    steps: int
    model: ModelProto
    """With its contract."""
    archive: bytes
    """The stable-baselines3 zip that `model` was exported from."""

    def actor(self, recipe: TrainConfig) -> Actor:
        return Actor.load(Policy(Path(recipe.name), self.model, recipe.contract), "native")

    def policy_file(self, recipe: TrainConfig, seed: int, command: str, curve: tuple[Point, ...]) -> bytes:
        """Add to `model` the record of how it was made, and give it as a file."""
        made = Provenance(
            command=command, algo=recipe.algo, recipe=recipe.digest, seed=seed, steps=self.steps, curve=curve
        )
        store_provenance(self.model, made)
        return bytes(self.model.SerializeToString())


def checkpoint_steps(recipe: TrainConfig) -> list[int]:
    """Evenly spaced, in whole rounds."""
    size = recipe.environments * ROUND
    rounds = -(-recipe.steps // size)
    return [rounds * (index + 1) // recipe.checkpoints * size for index in range(recipe.checkpoints)]


def export(learner: Compiled, recipe: TrainConfig, steps: int, weights: Floats) -> Checkpoint:
    if not np.isfinite(weights).all():
        raise Diverged(f"Training diverged by step {steps:,}", "Lower learning_rate")
    archive = learner.checkpoint(weights)
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch) / f"{recipe.name}.zip").write_bytes(archive)
        model = convert_checkpoint(path).model
    stamp(model, recipe.contract)
    return Checkpoint(steps, model, archive)


def new_learner(recipe: TrainConfig, seed: int) -> Compiled:
    gc.collect()  # the library's callbacks hold an earlier run, with its replay buffer, in a cycle
    return ALGORITHMS[recipe.algo](recipe, seed)


def learn(recipe: TrainConfig, seed: int) -> Iterator[Checkpoint]:
    learner = new_learner(recipe, seed)
    for steps in checkpoint_steps(recipe):
        learner.learn_until(steps)
        yield export(learner, recipe, steps, learner.updates.averaged_actor)
