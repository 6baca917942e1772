import itertools
import math

import numpy as np
import pytest

from flightrt.runtime.score import Scorer
from flightrt.sim_bridge.body import Body
from flightrt.sim_bridge.scenario import Scenario, Wind, draw_spawn, out_of_bounds, wind_spells
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Pose


def test_gusts_are_steps_on_a_steady_wind_as_the_protocol_has_them():
    spells = np.array(list(itertools.islice(wind_spells(np.random.default_rng(1), Wind.COMPOSITE), 20_000)))
    steady = spells[:, :2].mean(axis=0)
    gusts, lengths = np.linalg.norm(spells[:, :2] - steady, axis=1), np.diff(spells[:, 2])
    assert np.linalg.norm(steady) == pytest.approx(0.2, abs=0.005)
    np.testing.assert_allclose(np.percentile(gusts, [0, 50, 100]), [0.15, 0.275, 0.4], atol=0.005)
    np.testing.assert_allclose(np.percentile(lengths, [0, 50, 100]), [0.5, 1.25, 2], atol=0.02)


@pytest.mark.parametrize("spawn_m", [1.0, 0.1])
def test_the_spawn_fills_the_protocol_s_ranges(spawn_m):
    random = np.random.default_rng(0)
    spawns = [draw_spawn(random, spawn_m) for _ in range(1000)]
    reach = np.abs([[*(s.position_w - Vec3(0, 0, 1.5)), *s.velocity_w, *s.attitude.euler()] for s in spawns]).max(
        axis=0
    )
    np.testing.assert_allclose(reach / spawn_m, [1, 1, 0.5, 0.2, 0.2, 0.2, 0.1, 0.1, 0], rtol=0.01, atol=1e-6)


def test_drawing_noise_does_not_change_a_seed_s_wind():
    (_, quiet, *_), (_, noisy, noise, _) = Scenario(seed=7).generators(), Scenario(seed=7).generators()
    noise.normal(size=10)
    assert next(wind_spells(quiet, Wind.COMPOSITE)) == next(wind_spells(noisy, Wind.COMPOSITE))


@pytest.mark.parametrize(
    ("position", "tilt_deg", "out"),
    [
        ((1.99, -1.99, 0.06), 89, False),
        ((0, 0, 2.94), 0, False),
        ((2.01, 0, 1), 0, True),
        ((0, -2.01, 1), 0, True),
        ((0, 0, 0.04), 0, True),
        ((0, 0, 2.96), 0, True),
        ((0, 0, 1), 91, True),
        ((math.nan, 0, 1), 0, True),
    ],
)
def test_an_episode_ends_at_the_protocol_s_bounds(position, tilt_deg, out):
    half = math.radians(tilt_deg) / 2
    assert out_of_bounds(Pose(Vec3(*position), Quat(math.cos(half), math.sin(half)))) == out


@pytest.mark.parametrize("flown", [1000, 400])
def test_the_score_is_over_the_second_half_of_what_was_flown(flown):
    body = Body(4, 0.002)
    scorer = Scorer.of_truth(body.pose, Vec3(0, 0, 1.5), 1000, body.throttles, 0.002)
    for step in range(1, flown + 1):
        body.data.qpos[:3] = step / 1000, 0, 1.5
        scorer.add()
    errors = np.arange(flown // 2 + 1, flown + 1) / 1000
    assert (scorer.score().rmse_m, scorer.score().max_error_m) == pytest.approx(
        (np.sqrt(np.mean(errors**2)), errors[-1])
    )
