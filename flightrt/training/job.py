"""Training from start to finish: learn, choose a checkpoint on validation winds, and write it out."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from flightrt.errors import InputError
from flightrt.files import write_files
from flightrt.policies.provenance import Point
from flightrt.training.config import TrainConfig
from flightrt.training.envs.own_reward import RewardFile
from flightrt.training.folder import Folder, Run
from flightrt.training.learner.algorithms import Learner
from flightrt.training.learner.kernels import Floats
from flightrt.training.learner.networks import Layer
from flightrt.training.learner.optimizer import copy_of
from flightrt.training.learning import export, new_learner, validate_checkpoint
from flightrt.training.second_core import second_core
from flightrt.training.storage import holding

OnProgress = Callable[[int, Point | None], None]
"""Is told the steps so far, and the best checkpoint."""


@dataclass(frozen=True)
class Job:
    config: TrainConfig
    seed: int
    folder: Path
    command: str
    """One that makes this run again, for the actor's record."""
    parent: Sequence[Layer] = ()
    reward: RewardFile | None = None
    on_two_cores: bool = False
    """It changes nothing in the result."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"Cannot train with seed {self.seed}", f"Give --seed from 0 to {2**32 - 1}")

    def progress(self) -> Run:
        """What the folder has of this run. It refuses a folder that holds anything else."""
        return Folder(self.folder, self.config).find(Run(recipe=self.config, seed=self.seed))


@dataclass(frozen=True)
class Trained:
    checkpoint: str
    policy: str
    seed: int
    best: Point
    resumed_from: int
    """The steps that earlier commands had taken."""
    before: Point | None = None
    """The actor that the run started from, in the same winds as `best`."""


def train(job: Job, on_progress: OnProgress = lambda steps, best: None) -> Trained:
    """The best actor so far is always in the folder. A run that was interrupted there carries on."""
    folder = Folder(job.folder, job.config)
    with holding(job.folder):
        run = job.progress()
        resumed_from = run.curve[-1].steps if run.curve else 0
        if not run.finished:
            run = _finish(job, folder, run, on_progress)
        elif not folder.policy.exists():
            raise InputError(
                f"The run in {job.folder} finished, but {folder.policy.name} is gone", "Give -o a new folder"
            )
    before = run.curve[0] if job.parent else None
    return Trained(str(folder.archive), str(folder.policy), job.seed, run.best, resumed_from, before)


def _finish(job: Job, folder: Folder, run: Run, on_progress: OnProgress) -> Run:
    config = run.config
    folder.record(run)
    learner = new_learner(config, job.seed, job.reward)
    if job.parent:
        learner.start_from(job.parent)
    latest = learner.updates.averaged_actor
    best = copy_of(latest)
    folder.restore(run, learner, best)

    for steps in config.checkpoint_steps[len(run.curve) :]:
        chosen = run.best if run.curve else None
        with second_core() if job.on_two_cores else nullcontext():
            learner.learn_until(steps, lambda: on_progress(learner.steps, chosen))  # noqa: B023
        verdict = validate_checkpoint(export(learner, config, steps, latest), config, job.reward, job.on_two_cores)
        run = run.model_copy(update={"curve": (*run.curve, verdict.point), "costs": (*run.costs, verdict.cost)})
        if run.best is verdict.point:
            best[:] = latest
        _publish(job, folder, run, learner, best)
        if len(run.curve) < config.checkpoints:
            folder.save(run, learner, best)
    run = run.model_copy(update={"finished": True})
    folder.record(run)
    return run


def _publish(job: Job, folder: Folder, run: Run, learner: Learner, weights: Floats) -> None:
    config = run.config
    chosen = export(learner, config, run.best.steps, weights)
    policy = chosen.policy_file(config, job.seed, job.command, run.curve)
    write_files({folder.archive: chosen.archive, folder.policy: policy})
