"""`Controller.follow`, on a toy vehicle that obeys at once."""

import math

import numpy as np
import pytest

from flightrt import Controller, InputError, Setpoint, State, Trajectory
from flightrt.trajectories.curves import named_curve
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3

RATE_HZ = 100
TIMES_S, EIGHT = named_curve("eight")


@pytest.fixture(scope="module")
def shared():
    return Controller("pid", "x500", RATE_HZ)


class Toy:
    def __init__(self, controller):
        controller.reset()
        self.controller, self.place, self.velocity, self.attitude, self.rates = (
            controller,
            *[Vec3()] * 2,
            Quat(),
            Vec3(),
        )

    def run(self, seconds, is_stuck=False, **options):
        """Where it was, and where the set-point was, on each step."""
        rows = []
        for _ in range(round(seconds * RATE_HZ)):
            state = State([*self.place], [*self.velocity], [*self.attitude], [*self.rates])
            command = self.controller.step(state, **options)
            assert command.ok
            rows.append([[*self.place], [*Vec3.of(self.controller._law.memory.setpoint.position_w)]])
            if not is_stuck:
                self.rates += (Vec3(*command.rates_b.tolist()) - self.rates) * 0.2
                self.attitude = (self.attitude * Quat(1.0, *(self.rates / (2 * RATE_HZ)))).normalized()
                self.velocity += (self.attitude.thrust_axis() * command.thrust_m_s2 - UP * GRAVITY) / RATE_HZ
                self.place += self.velocity / RATE_HZ
        return np.moveaxis(rows, 1, 0)


@pytest.fixture
def toy(shared):
    return Toy(shared)


def off_the_eight(places):
    return np.linalg.norm(places[:, None] - EIGHT[:560], axis=2).min(axis=1).max()


def test_the_path_s_clock_starts_with_the_next_step_and_its_last_point_is_held(toy):
    toy.run(0.3)
    toy.controller.follow(Trajectory(TIMES_S[:701] + 1e9, EIGHT[:701]))
    places, setpoints = toy.run(10)
    np.testing.assert_allclose(setpoints[350:600], EIGHT[350:600], atol=0.001)
    np.testing.assert_allclose(places[350:600], EIGHT[350:600], atol=0.03)
    np.testing.assert_allclose(places[-1], EIGHT[700], atol=0.005)


def test_a_path_that_starts_elsewhere_is_eased_onto(toy):
    toy.controller.follow(Trajectory([0, 1], [[2, 0, 1], [2, 0, 1]], [3.0, 3.0]))
    _, setpoints = toy.run(13)
    assert np.linalg.norm(np.diff(setpoints, axis=0), axis=1).max() * RATE_HZ < 0.81
    assert [*toy.place, toy.attitude.euler().z] == pytest.approx([2, 0, 1, 3], abs=0.01)


def test_the_heading_goes_round_and_round(toy):
    toy.controller.follow(Trajectory(TIMES_S, 0 * EIGHT, (TIMES_S * 1.5 + math.pi) % math.tau - math.pi))
    toy.run(12)
    assert toy.attitude.euler().z == pytest.approx(math.remainder(12 * 1.5, math.tau), abs=0.05)


def test_a_set_point_first_brings_it_to_rest_on_the_path(toy):
    toy.controller.follow(Trajectory(TIMES_S, EIGHT))
    toy.run(5.5)
    assert off_the_eight(toy.run(1, setpoint=Setpoint([0, 2, 0]))[1]) < 0.01
    np.testing.assert_allclose(toy.run(7)[0][-1], [0, 2, 0], atol=0.01)


def test_a_path_whose_start_is_far_off_waits_for_the_vehicle(toy):
    toy.controller.follow(Trajectory(None, [[0, 0, 3], [0, 0, 0]]))
    heights = toy.run(10)[1][:, 2]
    assert heights.max() > 2.9 and heights.min() > -0.03 and abs(heights[-1]) < 0.01


def test_a_second_path_starts_once_the_vehicle_has_stopped_on_the_first(toy):
    toy.controller.follow(Trajectory(TIMES_S, EIGHT))
    before = toy.run(5.5)[1]
    toy.controller.follow(Trajectory(None, [[0, 0, 0], [0, -1, 0]]))
    setpoints = np.vstack([before[-5:], toy.run(8)[1]])
    assert off_the_eight(setpoints[:100]) < 0.01 and abs(np.diff(setpoints, 2, axis=0)).max() * RATE_HZ**2 < 12
    np.testing.assert_allclose(setpoints[-1], [0, -1, 0], atol=0.01)


def test_the_path_slows_for_a_pid_that_cannot_keep_up(toy):
    toy.controller.follow(Trajectory([0, 20], [[0, 0, 0], [20, 0, 0]]))
    assert toy.run(3, is_stuck=True)[1][-1, 0] < 1.2
    assert toy.run(5)[0][-1, 0] > 3


def test_a_refused_path_changes_nothing_and_a_reset_forgets_the_path(toy):
    toy.controller.follow(Trajectory(TIMES_S, EIGHT))
    with pytest.raises(InputError, match=r"Give speed=[\d.]+ or less"):
        toy.controller.follow(Trajectory(TIMES_S, EIGHT), speed=5)
    assert toy.run(1)[0][-1, 0] > 0.5
    assert not Toy(toy.controller).run(1)[1].any()
