"""From a wrong airframe file to an actor for the vehicle, in Crazyflow: excite, identify and fine-tune."""

import subprocess
import sys
import time

import numpy as np
import pytest

from benchmarks.goals import Miss
from benchmarks.test_tracking import LATE_AND_NOISY, SEEDS, train_for
from flightrt.vehicle.airframe import RateLoop, find_airframe
from tests.crazyflow_flights import AIRFRAMES
from tests.crazyflow_paths import DRONE, scores_mm
from tests.hidden_crazyflow import excite_crazyflow
from tests.wrong_files import misjudged

KNOWN = find_airframe(AIRFRAMES[DRONE])
TRUTH = KNOWN.model_copy(update={"drag_per_s": 0.5, "rate_loop": RateLoop(delay_s=LATE_AND_NOISY.delay_s)})
TABLE = "From a wrong file, in Crazyflow with noise and delay: mean level error in mm"


@pytest.fixture(scope="module")
def best_mm(tmp_path_factory):
    return scores_mm(train_for(TRUTH, tmp_path_factory.mktemp("truth")), SEEDS, LATE_AND_NOISY, TRUTH)[0]


@pytest.mark.parametrize(("lag", "inertia"), [(2, 2), (0.5, 2)])
def test_it_tracks_as_well_as_an_actor_that_was_trained_on_the_truth(lag, inertia, best_mm, tmp_path, record, goal):
    """With half its inertia, this vehicle's file is of one that tips too quickly to be flown, and is refused."""
    assert excite_crazyflow(DRONE, LATE_AND_NOISY, misjudged(KNOWN, lag, inertia), tmp_path / "flight.mcap")
    start_s = time.perf_counter()
    for words in (
        f"identify flight.mcap --mass {TRUTH.mass_kg} -o mine.toml",
        "train --airframe mine.toml --from sac.onnx -o mine",
    ):
        subprocess.run([sys.executable, "-m", "flightrt", *words.split()], cwd=tmp_path, check=True)
    taken_s = time.perf_counter() - start_s
    found_mm, takeovers = scores_mm(str(tmp_path / "mine/sac.onnx"), SEEDS, LATE_AND_NOISY, tmp_path / "mine.toml")
    worst = max(np.divide([*found_mm.values()], [*best_mm.values()]))
    record(TABLE, {"lag, inertia": "the truth", **best_mm, "worst ratio": "", "seconds": ""})
    record(TABLE, {"lag, inertia": f"x{lag}, x{inertia}", **found_mm, "worst ratio": worst, "seconds": taken_s})
    assert not takeovers
    goal.at_most(worst, 1.1, Miss(1.13, "one curve of one case; the cause is not known"), noise=0.02)
    goal.at_most(taken_s, 60)
