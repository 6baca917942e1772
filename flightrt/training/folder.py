"""A training run's folder: what it was asked to do, and enough to carry on after any interruption.

`run.json` is replaced last at each checkpoint, in one step, so it only ever names files that are whole.
"""

import io
import shutil
from pathlib import Path

import numpy as np

from flightrt.config import MAX_FILE_BYTES
from flightrt.errors import InputError
from flightrt.files import write_file
from flightrt.policies.provenance import Point
from flightrt.training.config import MANUAL, TrainConfig
from flightrt.training.learner.algorithms import Learner
from flightrt.training.learner.kernels import Floats
from flightrt.training.storage import ELSEWHERE, Record, check_same, has_record, read_record


class Run(Record):
    seed: int
    curve: tuple[Point, ...] = ()
    costs: tuple[float, ...] = ()
    finished: bool = False

    @property
    def best(self) -> Point:
        return self.curve[self.costs.index(min(self.costs))]


class Folder:
    def __init__(self, path: Path, config: TrainConfig) -> None:
        self.path, self._record, self._saved = path, path / "run.json", path / "resume"
        self.policy, self.archive = (path / f"{config.name}{suffix}" for suffix in (".onnx", ".zip"))

    def find(self, wanted: Run) -> Run:
        """How far `wanted` has come here. Anything else in its place is refused."""
        if not has_record(self._record, (self.policy, self.archive, self._saved)):
            return wanted
        found = read_record(Run, self._record, "training record", MAX_FILE_BYTES, MANUAL)
        before, now = ({"seed": run.seed, **dict(run.config)} for run in (found, wanted))
        unchanged = ", with its --reward file as it was then" if found.config.own_reward else ""
        check_same(self.path, "run", before, now, f"repeat that run's command to carry it on{unchanged}")
        return found

    def record(self, run: Run) -> None:
        run.write(self._record, indent=2)
        if run.finished:
            shutil.rmtree(self._saved, ignore_errors=True)

    def save(self, run: Run, learner: Learner, best: Floats) -> None:
        """Keep the weights, and the transitions since the last checkpoint."""
        steps, transitions = _marks(run), learner.updates.transitions
        first = max(steps[-2], steps[-1] - len(transitions.rows))
        rows = transitions.rows.take(range(first, steps[-1]), axis=0, mode="wrap")
        content = io.BytesIO()
        np.savez(content, *learner.updates.arrays(), best=best, rows=rows, updates=learner.updates.count)
        write_file(self._file(steps[-1]), content.getvalue())
        self.record(run)
        for step in set(steps) - set(self._needed(run, learner)):
            self._file(step).unlink(missing_ok=True)

    def restore(self, run: Run, learner: Learner, best: Floats) -> None:
        transitions = learner.updates.transitions
        for step in self._needed(run, learner):
            try:
                with np.load(self._file(step)) as saved:
                    rows = saved["rows"]
                    transitions.rows[np.arange(step - len(rows), step) % len(transitions.rows)] = rows
                    for index, array in enumerate(learner.updates.arrays()):
                        array[:] = saved[f"arr_{index}"]
                    best[:], learner.updates.count = saved["best"], int(saved["updates"])
            except Exception:  # numpy and zipfile have many ways to say that a file is damaged
                raise InputError(
                    f"The run cannot carry on, since {self._file(step)} is missing or damaged", ELSEWHERE
                ) from None
            transitions.steps, learner.steps = step, step * run.config.environments

    def _needed(self, run: Run, learner: Learner) -> list[int]:
        """The checkpoints whose transitions are still in the buffer."""
        steps = _marks(run)
        return [step for step in steps[1:] if step > steps[-1] - len(learner.updates.transitions.rows)]

    def _file(self, step: int) -> Path:
        return self._saved / f"{step}.npz"


def _marks(run: Run) -> list[int]:
    """The start and each checkpoint, in steps of all the environments together."""
    return [0, *(point.steps // run.config.environments for point in run.curve)]
