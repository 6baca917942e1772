"""The sizes of a study's stages, and the seeds that each uses. docs/tuning.md describes the keys."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from flightrt.config import Config, Number, validate
from flightrt.errors import InputError
from flightrt.evaluation.episodes import VALIDATION_SEEDS
from flightrt.training.config import Count, TrainConfig
from flightrt.training.tuning.space import NOT_SEARCHED, Dimension, check_space, departures, from_preset, usual_space

MANUAL = "docs/tuning.md"
CHECKPOINTS = 11
MAX_EPISODES = 10_000
MIN_CALIBRATION_RUNS = 5
"""Four runs fall in the same order by chance one time in 24."""

type Stage = Literal["calibration", "search", "validation", "benchmark"]
type Objective = Literal["within_tight", "within_wide", "success", "error_m"]
STAGES: tuple[Stage, ...] = get_args(Stage.__value__)
OBJECTIVES: tuple[Objective, ...] = get_args(Objective.__value__)

_Whole = Annotated[int, Field(ge=0, strict=True)]
_SEEDS_A_STAGE = 1_000_000


class Design(Config):
    format: Literal[1] = 1
    seed: _Whole = Field(default=0, le=999)
    episodes: Count = Field(default=20, ge=2, le=MAX_EPISODES)

    calibration_runs: _Whole = Field(default=10, le=100)
    objectives: tuple[Objective, ...] = Field(default=OBJECTIVES, min_length=1)
    correlation: Number = Field(default=0.8, gt=0, le=1)

    trials: Count = Field(default=100, le=2000)
    random_trials: Count = Field(default=20, le=2000)
    trial_seeds: Count = Field(default=1, le=10)
    batch: Count = Field(default=8, le=2000)
    shortlist: Count = Field(default=20, le=200)
    candidates: Count = Field(default=5, le=50)

    validation_seeds: Count = Field(default=5, le=100)
    baseline: bool = Field(default=True, strict=True)

    benchmark_seeds: Count = Field(default=10, le=100)
    benchmark_episodes: Count = Field(default=100, ge=2, le=MAX_EPISODES)

    space: dict[str, Dimension] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if 0 < self.calibration_runs < MIN_CALIBRATION_RUNS:
            raise ValueError(f"calibration_runs must be at least {MIN_CALIBRATION_RUNS} to show anything, or else 0")
        for fewer, more in (("random_trials", "trials"), ("shortlist", "trials"), ("candidates", "shortlist")):
            if getattr(self, fewer) > getattr(self, more):
                raise ValueError(f"{fewer} = {getattr(self, fewer)} is more than {more} = {getattr(self, more)}")
        for key in NOT_SEARCHED:
            if key in self.space:
                raise ValueError(f"space.{key} cannot be searched, since all the runs of a study share it")
        return self

    def runs(self) -> dict[Stage, int]:
        """How many training runs each stage makes."""
        return {
            "calibration": self.calibration_runs,
            "search": self.trials * self.trial_seeds,
            "validation": (self.candidates + self.baseline) * self.validation_seeds,
            "benchmark": self.benchmark_seeds,
        }

    def training_seed(self, stage: Stage, index: int) -> int:
        """No other stage or study has it, and it is above every episode's seed."""
        return (2 + self.seed * len(STAGES) + STAGES.index(stage)) * _SEEDS_A_STAGE + index

    def episode_seeds(self, stage: Stage) -> range:
        """Only the benchmark, which chooses nothing, flies those of reported figures.

        Checkpoints are chosen on the first block of validation seeds, so each other stage has a later one.
        """
        if stage == "benchmark":
            return range(self.benchmark_episodes)
        first = VALIDATION_SEEDS + (1 + STAGES.index(stage)) * MAX_EPISODES
        return range(first, first + self.episodes)


def make_design(
    config: TrainConfig, fixed: Collection[str], content: dict[str, Any], source: str
) -> tuple[TrainConfig, Design]:
    """The config that a study starts from, and its design. `fixed` names the training settings that the user gave."""
    config = from_preset(config, departures(config) | ({} if "checkpoints" in fixed else {"checkpoints": CHECKPOINTS}))
    design = validate(Design, _scaled(content) | content, source, MANUAL)
    space = design.space or {key: dimension for key, dimension in usual_space(config).items() if key not in fixed}
    if not space:
        raise InputError("Every setting that a study varies has been fixed", "Fix fewer, or give --study a [space]")
    check_space(space, config, f"{source}, in [space]")
    return config, design.model_copy(update={"space": space})


def _scaled(content: dict[str, Any]) -> dict[str, int]:
    """The sizes that follow from `trials` when they are not given."""
    trials, candidates = (content.get(key, Design.model_fields[key].default) for key in ("trials", "candidates"))
    if not (isinstance(trials, int) and isinstance(candidates, int)):
        return {}
    fifth = max(trials // 5, 1)
    shortlist = min(max(fifth, candidates), trials, 200)
    given = content.get("shortlist")
    return {
        "random_trials": min(max(fifth, 5), trials),
        "shortlist": shortlist,
        "candidates": min(candidates, given if isinstance(given, int) else shortlist),
    }
