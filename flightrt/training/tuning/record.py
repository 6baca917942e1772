"""A study as its folder holds it. `study.json` is replaced in one step, after the files that it speaks of."""

import json
import os
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from flightrt.config import Config
from flightrt.files import write_file
from flightrt.training.storage import Record, check_same, has_record, read_record
from flightrt.training.tuning.calibration import Calibration
from flightrt.training.tuning.design import MANUAL, STAGES, Design, Stage
from flightrt.training.tuning.runs import CURVED, Figures, Result, pool
from flightrt.training.tuning.space import Settings, departures, revise

RECORD, BEST, ACTORS = "study.json", "best.toml", "actors"
_MAX_BYTES = 2**28


class Entry(Config):
    """Some settings, and their runs by seed."""

    model_config = ConfigDict(frozen=False)

    settings: Settings
    trial: int | None = None
    """The trial that found them, in the later stages. The untuned settings have none."""
    results: dict[int, Result] = Field(default_factory=dict)

    @property
    def figures(self) -> Figures:
        return pool([result.figures for result in self.results.values()])


class Study(Record):
    """Each choice is stored once it is made, so that a later release carries on from the same ones."""

    model_config = ConfigDict(frozen=False)

    design: Design
    airframe: str = "crazyflie"
    """As it was given to `--airframe`."""
    calibration: Calibration | None = None
    entries: dict[Stage, list[Entry]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _fits_its_design(self) -> Self:
        for stage, entries in self.entries.items():
            points = self.config.checkpoints if stage in CURVED else 0
            for entry in entries:
                untuned = stage in ("validation", "benchmark") and not entry.settings
                if not untuned and entry.settings.keys() != self.design.space.keys():
                    raise ValueError(f"the settings of its {stage} are not those of its space")
                if any(len(result.curve) != points for result in entry.results.values()):
                    raise ValueError(f"a run of its {stage} has the wrong number of checkpoints")
        return self

    def done(self) -> dict[Stage, int]:
        return {stage: sum(len(entry.results) for entry in self.entries.get(stage, ())) for stage in STAGES}


def read_study(folder: Path) -> Study:
    return read_record(Study, folder / RECORD, "study", _MAX_BYTES, MANUAL)


def find_study(folder: Path, wanted: Study) -> Study:
    """How far `wanted` has come in `folder`. Any other work in its place is refused."""
    if not has_record(folder / RECORD, (folder / BEST, folder / ACTORS)):
        return wanted
    found = read_study(folder)
    if not any(found.done().values()):
        return wanted
    before, now = (dict(study.config) | dict(study.design) for study in (found, wanted))
    check_same(folder, "study", before, now, "carry that study on with --resume and no settings")
    return found


def write_study(folder: Path, study: Study) -> None:
    study.write(folder / RECORD)


def actor_path(folder: Path, study: Study, seed: int) -> Path:
    return folder / ACTORS / f"{study.config.name}-{seed}.onnx"


def write_best(folder: Path, study: Study, settings: Settings) -> None:
    """A file that is already there is left, since the user may have edited it."""
    if not os.path.lexists(folder / BEST):
        config = revise(study.config, settings)
        chosen: dict[str, Any] = {key: getattr(config, key) for key in ("format", "algo", "action")}
        chosen |= departures(config) | settings
        # JSON and TOML write these numbers, words and lists alike.
        lines = [f"{key} = {json.dumps(value)}" for key, value in chosen.items()]
        heading = f"# For `flightrt train --settings`. Tuned on the airframe {config.airframe.name}."
        write_file(folder / BEST, "\n".join([heading, *lines, ""]).encode())
