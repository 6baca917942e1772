import math

import pytest

from flightrt.runtime.score import Scorer
from flightrt.sim_bridge.body import Body
from flightrt.vehicle.geometry import Vec3


def scored(steps, place):
    body = Body(4, 0.002)
    scorer = Scorer.of_truth(body.pose, Vec3(), 1000, body.throttles, 0.002)
    for step in range(steps):
        place(body.data, step)
        scorer.add()
    return scorer.score()


def test_tilt_and_smoothness_are_those_of_the_second_half():
    def place(data, step):
        half = math.radians(80 if step < 500 else (30, 40)[step % 2]) / 2
        data.qpos[3:5] = math.cos(half), math.sin(half)
        data.ctrl[0] = (step % 2) * (1.0 if step < 499 else 0.1)

    score = scored(1000, place)
    assert (score.rms_tilt_deg, score.max_tilt_deg) == pytest.approx((math.sqrt(1250), 40))
    assert score.smoothness_per_s == pytest.approx(0.1 * 500 / 4)


def test_time_that_was_not_flown_counts_as_outside_the_tolerance():
    def place(data, step):
        data.qpos[0] = (0.04, 0.06, 0.29, 0.31)[step % 4]

    score = scored(400, place)
    assert (score.within_wide, score.within_tight) == (0.3, 0.1)
