import numpy as np
import pytest

from flightrt.control.actions import to_action, to_command
from flightrt.control.estimator import Estimate
from flightrt.policies.action import Action, Thrust
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.allocation import CORNERS
from flightrt.vehicle.geometry import Vec3

X500 = find_airframe("x500").vehicle()
HOVER_N = 2 * 9.81 / 4


def command(spec, action):
    return to_command(spec, X500, Estimate(), action, 0.25)


@pytest.mark.parametrize(
    ("thrust", "newtons"),
    [
        (Thrust(unit="full_thrust", range=(0, 1)), [0, 4.275, 8.55]),
        (Thrust(unit="full_speed", range=(0, 1)), [0, 8.55 / 4, 8.55]),
        (Thrust(unit="hover_speed", range=(0.95, 1.05)), [0.9025 * HOVER_N, HOVER_N, 1.1025 * HOVER_N]),
        (Thrust(unit="newtons", range=(1, 8)), [1, 4.5, 8]),
        (Thrust(unit="newtons_above_hover", range=(-2, 2)), [HOVER_N - 2, HOVER_N, HOVER_N + 2]),
        (Thrust(unit="weight", range=(0, 2)), [0, HOVER_N, 8.55]),
        (Thrust(unit="weight", range=(0, 2), fit_to_vehicle=True), [0, 4.275, 8.55]),
    ],
)
def test_the_map_to_a_rotor_is_monotonic_and_right_at_both_ends(thrust, newtons):
    spec = Action(kind="rotors", outputs=CORNERS, thrust=thrust)
    got = np.array([command(spec, [a] * 4).rotors[0] for a in np.linspace(-2, 2, 41)]) * 8.55
    assert (np.diff(got) >= 0).all()
    np.testing.assert_allclose(got[[0, 10, 20, 30, 40]], [newtons[0], *newtons, newtons[2]], atol=1e-9)
    np.testing.assert_allclose(
        to_action(spec, X500, Estimate(), command(spec, [-0.9, -0.3, 0.2, 0.6])), [-0.9, -0.3, 0.2, 0.6]
    )


def test_outputs_go_to_the_rotors_that_they_name():
    outputs = ("front_right", "back_left", "front_left", "back_right")
    spec = Action(kind="rotors", outputs=outputs, range=(0, 1), thrust=Thrust(unit="full_thrust", range=(0, 1)))
    assert command(spec, [0.1, 0.2, 0.3, 0.4]).rotors == [0.1, 0.4, 0.2, 0.3]


def test_rates_take_their_order_and_sign_from_the_contract():
    thrust = Thrust(unit="newtons_above_hover", range=(-8, 8))
    spec = Action(
        kind="thrust_rates", outputs=("yaw", "pitch", "roll", "thrust"), thrust=thrust, rates_rad_s=(4, -6, 2)
    )
    sent = command(spec, [0.5, 0.5, -3.0, 0.5])
    assert (sent.thrust_m_s2, sent.rates_b) == (pytest.approx(11.81), Vec3(-4, -3, 1))
    np.testing.assert_allclose(to_action(spec, X500, Estimate(), sent), [0.5, 0.5, -1, 0.5])


def test_an_actor_with_no_yaw_gets_the_heading_hold_s(sac):
    assert command(sac.contract.action, [0, 0, 0]).rates_b == Vec3(0, 0, 0.25)


@pytest.mark.parametrize(("top", "middle"), [(1.5, 1.0), (1.2, 0.7), (9.0, 1.0)])
def test_a_bent_scale_has_its_slope_in_the_middle_and_reaches_both_ends(top, middle):
    spec = Action(
        kind="rotors", outputs=CORNERS, thrust=Thrust(unit="weight", range=(0.1, top), slope=0.5, fit_to_vehicle=True)
    )
    weights = [command(spec, [a] * 4).rotors[0] * 8.55 / HOVER_N for a in (-1, -1e-4, 0, 1e-4, 1)]
    assert weights == pytest.approx([0.1, middle - 5e-5, middle, middle + 5e-5, min(top, 8.55 / HOVER_N)], abs=1e-7)
    action = [-0.9, -0.3, 0.2, 0.6]
    np.testing.assert_allclose(to_action(spec, X500, Estimate(), command(spec, action)), action)


def test_a_balanced_action_takes_off_the_imbalance():
    spec = Action(kind="rotors", outputs=CORNERS, thrust=Thrust(unit="weight", range=(0, 2)), balanced=True)
    sent = to_command(spec, X500, Estimate(imbalance_b=Vec3(5.0, -3.0, 0.5)), [0.0] * 4, 0.0)
    assert list(X500.turning_b(X500.in_hovers(sent.rotors))) == pytest.approx([-5, 3, -0.5])
