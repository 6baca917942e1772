"""What a study and the spreading of its jobs cost, apart from the training."""

import pytest

from flightrt.cluster import Cluster, connect
from flightrt.training.tuning.job import tune
from tests.training.tuning.synthetic import Trainer, make_study


@pytest.mark.parametrize("trials", [100, 1000])
def test_a_study_whose_training_takes_no_time(benchmark, trials, tmp_path):
    tune(make_study(trials=1), tmp_path / "imports", Cluster(), trainer=Trainer())
    arguments = make_study(trials=trials), tmp_path / "study", Cluster()
    summary = benchmark.pedantic(tune, arguments, {"trainer": Trainer()}, rounds=1)
    assert summary.runs["search"] == trials


def test_a_thousand_empty_jobs_on_two_local_workers(benchmark):
    with connect(jobs=2) as cluster:
        results = benchmark.pedantic(lambda: list(cluster.map(abs, range(1000))), rounds=3, warmup_rounds=1)
    assert len(results) == 1000
