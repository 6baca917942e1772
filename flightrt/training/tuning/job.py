"""A study from its folder to its summary."""

from collections.abc import Callable
from pathlib import Path

from flightrt.cluster import Cluster
from flightrt.training.lock import holding
from flightrt.training.tuning.design import Stage
from flightrt.training.tuning.record import Study, find_study
from flightrt.training.tuning.runs import carry_out
from flightrt.training.tuning.stages import Trainer, Tuner
from flightrt.training.tuning.summary import StudySummary, summarize

Watcher = Callable[[Study], Callable[[Stage], None]]
"""Is given the study as it was found, and gives what to call whenever it has moved on."""


def tune(
    wanted: Study,
    folder: Path,
    cluster: Cluster,
    watch: Watcher = lambda study: lambda stage: None,
    trainer: Trainer = carry_out,
) -> StudySummary:
    """A study that was interrupted in `folder` carries on, and loses only the runs that were under way."""
    with holding(folder):
        study = find_study(folder, wanted.model_copy(deep=True))
        Tuner(study, folder, cluster, watch(study), trainer).finish()
        return summarize(study, folder)
