"""Statistics that are not VecNormalize's, and channels that never moved."""

import pickle

import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation
from gymnasium.wrappers.utils import RunningMeanStd

from flightrt import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.checkpoints.normalizer import read_normalizer
from flightrt.export.checkpoints.spaces import WHOLE, Layout, Part
from tests.compiler.models import case, observations
from tests.export.trainers import Still

LAYOUT = Layout((Part(WHOLE, (5,)),))
MEAN, SPREAD, ROWS = np.arange(5.0), np.linspace(0.1, 2, 5), observations(10, 5)


def read(folder, saved=None, **arrays):
    np.savez(path := folder / "statistics.npz", **arrays)
    if saved is not None:
        path.write_bytes(pickle.dumps(saved))
    return read_normalizer(path, LAYOUT)


def test_gymnasiums_wrapper_and_its_moments_normalise_as_it_does(tmp_path):
    env = NormalizeObservation(Still(offset=3.0))
    for seed in range(10):
        env.reset(seed=seed)
    env.update_running_mean = False
    for saved in (env, env.obs_rms, {"mean": env.obs_rms.mean.tolist(), "var": env.obs_rms.var}):
        assert read(tmp_path, saved)(ROWS) == pytest.approx(np.array([env.observation(row) for row in ROWS]), abs=1e-5)


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"var": SPREAD**2}, (ROWS - MEAN) / np.sqrt(SPREAD**2 + 1e-8)),
        ({"var": SPREAD**2, "epsilon": 0.1, "clip": 2}, ((ROWS - MEAN) / np.sqrt(SPREAD**2 + 0.1)).clip(-2, 2)),
        ({"std": SPREAD, "epsilon": 0.1}, (ROWS - MEAN) / (SPREAD + 0.1)),
    ],
)
def test_a_mean_and_a_spread_are_taken_from_arrays(tmp_path, arrays, expected):
    assert read(tmp_path, mean=MEAN, **arrays)(ROWS) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"mean": MEAN}, "a mean and a variance"),
        ({"mean": MEAN[:3], "var": SPREAD[:3]}, "normalises 3 values"),
        ({"mean": MEAN, "var": SPREAD, "clip_obs": 5}, "clip_obs"),
        ({"mean": MEAN, "var": -SPREAD}, "NaN"),
        ({"mean": np.array([print]), "var": SPREAD}, "damaged"),
    ],
)
def test_arrays_that_are_no_such_statistics_are_refused(tmp_path, arrays, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, **arrays)


@pytest.mark.parametrize("samples", [100, 100_000])
def test_only_a_channel_that_never_moved_is_named(tmp_path, samples):
    moments = RunningMeanStd(shape=(5,))
    moments.update(observations(samples, 5) * [1, 0, 0.01, 0, 1] + [0, 9.81, 0, 0, 100])
    (note,) = read(tmp_path, moments).notes
    assert "channels 1 (at 9.8" in note and ", 3 (at 0) never moved" in note and note.count("(at") == 2


def test_the_constant_channel_from_a_public_report_is_named():
    assert any(
        "channel 2 (at 9.81) never moved" in note for note in convert_checkpoint(case("constant_channel.zip")).notes
    )
