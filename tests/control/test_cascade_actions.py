"""Each kind of action against values that are worked out by hand, and back again as history."""

import math

import numpy as np
import pytest

from flightrt.control.actions import bounded, to_action, to_command
from flightrt.control.cascade_actions import KINDS as CLOSED
from flightrt.control.cascade_actions import Cascade
from flightrt.control.estimator import Estimate, Present
from flightrt.control.setpoint import Setpoint
from flightrt.control.suitability import shortfalls
from flightrt.policies.action import Action
from flightrt.vehicle.geometry import GRAVITY, Quat, Vec3
from tests.linear_actors import KINDS, linear_contract

CONTRACT = linear_contract("velocity")
X500 = CONTRACT.airframe.vehicle()
FACING_Y = Quat(math.sqrt(0.5), 0, 0, math.sqrt(0.5))
DIRECTED = {"kind": "velocity", "outputs": ("x", "y", "z", "speed"), "frame": "world", "velocity_m_s": (0.25,) * 3}


class Law:
    def __init__(self, kind, now=None, heading=None, **changes):
        self.spec = Action(**(KINDS[kind][0] if isinstance(kind, str) else kind) | changes)
        self.estimate, contract = Estimate(now=now or Present()), CONTRACT.model_copy(update={"action": self.spec})
        cascade = Cascade(contract, X500, self.estimate, Setpoint(heading=heading or Quat()), None, 0.05, Vec3(1, 2, 3))
        self.cascade = cascade if self.spec.kind in CLOSED else None

    def command(self, *action):
        return to_command(self.spec, X500, self.estimate, list(action), 0.0, cascade=self.cascade)

    def asks(self, *action):
        command = self.command(*action)
        return [command.thrust_m_s2, *command.rates_b]


def test_torques_come_out_of_the_rotors_in_newton_metres():
    thrusts_n = np.array(Law("torques").command(0.1, 0.3, -0.2, 0.25).rotors) * 8.55
    wrench = CONTRACT.airframe.allocation.matrix @ thrusts_n
    np.testing.assert_allclose(wrench, [1.1 * 2 * GRAVITY, 0.3, -0.2, -0.05])


def test_an_attitude_is_turned_to_at_the_contract_s_gain_and_its_yaw_counts_from_the_held_heading():
    law = Law("attitude", Present(attitude=FACING_Y), FACING_Y, attitude_per_s=5)
    np.testing.assert_allclose(law.asks(0, 0.1, 0, 0), [GRAVITY, 0.5, 0, 0], atol=1e-5)
    np.testing.assert_allclose(law.asks(0, 0, -0.1, 0), [GRAVITY, 0, -0.5, 0], atol=1e-5)
    assert law.asks(0, 0, 0, 0.01)[3] == pytest.approx(0.03 * X500.heading_per_s, rel=1e-3)


@pytest.mark.parametrize(("frame", "axis"), [("world", 1), ("heading", 2), ("body", 2)])
def test_an_acceleration_takes_the_lean_that_gives_it_in_its_frame(frame, axis):
    asked = Law("acceleration", Present(attitude=FACING_Y), frame=frame).asks(0.125, 0, 0)
    assert asked[axis] == pytest.approx(7.8 * math.atan(1 / GRAVITY), rel=1e-4) and abs(asked[3 - axis]) < 1e-5


def test_a_velocity_that_the_vehicle_already_has_takes_a_plain_hover():
    law = Law("velocity", Present(velocity_w=Vec3(1, -0.5, 0.2)))
    np.testing.assert_allclose(law.asks(0.5, -0.25, 0.1, 0.5), [GRAVITY, 0, 0, 1], atol=1e-5)


def test_with_a_speed_the_other_outputs_give_only_a_direction():
    law = Law(DIRECTED, Present(velocity_w=Vec3(0.075, 0, -0.1)))
    np.testing.assert_allclose(law.asks(0.3, 0, -0.4, -0.5), [GRAVITY, 0, 0, 0], atol=1e-5)
    assert Law(DIRECTED).asks(0, 0, 0, 1) == pytest.approx([GRAVITY, 0, 0, 0], abs=1e-5)


def test_an_axis_that_a_velocity_leaves_out_is_held_as_the_pid_holds_it():
    assert Law("velocity, level", Present(Vec3(z=-0.1))).asks(0, 0)[0] == pytest.approx(GRAVITY + 0.1 * 2.8 * 5.5)


def test_one_collective_output_is_the_lift_and_the_pid_steers():
    law = Law("collective", Present(attitude=Quat(math.cos(0.2), math.sin(0.2), 0, 0)))
    assert law.asks(0.9, 0.1) == pytest.approx([1.1 * GRAVITY / math.cos(0.4), 1, 2, 0])


def test_each_output_has_its_own_range_after_the_squash():
    assert Law("rates, own ranges").asks(math.atanh(0.25), math.atanh(0.45), -50) == pytest.approx(
        [1.5 * GRAVITY, 3, -6, 0]
    )


@pytest.mark.parametrize("kind", [*(name for name in KINDS if name != "collective"), DIRECTED], ids=str)
def test_the_history_of_a_command_is_the_action_that_gives_it(kind):
    now = Present(velocity_w=Vec3(0.1, 0, -0.1), attitude=Quat(1, 0.03, -0.02, 0.3).normalized())
    law = Law(kind, now, Quat(1, 0, 0, 0.25).normalized())
    action = [0.6, 0, -0.8, 0.5] if kind is DIRECTED else [0.1, -0.08, 0.06, 0.04][: len(law.spec.outputs)]
    found = to_action(law.spec, X500, law.estimate, law.command(*action), cascade=law.cascade)
    np.testing.assert_allclose(found, bounded(law.spec, action), atol=2e-3)


def test_torques_are_refused_on_a_vehicle_that_they_would_turn_at_another_rate():
    contract = linear_contract("torques")
    rotors = contract.airframe.rotors.model_copy(update={"x_m": 0.348, "y_m": 0.348})
    larger = contract.airframe.model_copy(update={"rotors": rotors, "inertia_kg_m2": (0.0434, 0.0434, 0.08)})
    assert not shortfalls(contract, contract.airframe) and "roll inertia" in shortfalls(contract, larger)[0].cause
