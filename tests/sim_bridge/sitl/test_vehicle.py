import math
from itertools import pairwise

import pytest

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink.releases import Autopilot, find_release
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.sim_bridge.sitl.motors import motors_of
from flightrt.sim_bridge.sitl.parameters import parameter_file, parameters_for
from flightrt.sim_bridge.sitl.session import MAX_ARREARS_NS, Pacer
from flightrt.sim_bridge.sitl.vehicle import CALM_BELOW_M, FULL_WIND_M, SitlVehicle
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.frames import swap_body
from flightrt.vehicle.thrust_curve import signal_for

STEP_NS = 4 * MILLISECOND
X500 = find_airframe("x500")
HOVER = signal_for(1 / X500.thrust_to_weight, X500.rotors.curve)


def run(vehicle, signals, steps):
    for _ in range(steps):
        vehicle.step(signals)


def level_speed(vehicle):
    velocity_w = vehicle.state.translation.velocity_w
    return math.hypot(velocity_w.x, velocity_w.y)


@pytest.mark.parametrize("signal", [0.0, -1.0, math.nan, HOVER * 0.99])
def test_it_stands_still_in_wind_while_the_motors_cannot_lift_it(signal):
    vehicle = SitlVehicle(X500, Scenario(Wind.COMPOSITE), STEP_NS, motors_of(Autopilot.PX4, X500).rotors)
    run(vehicle, [signal] * 4, 500)
    assert vehicle.highest_m < 0.001
    assert level_speed(vehicle) < 1e-4


def test_the_wind_starts_clear_of_the_ground_and_is_the_same_however_late_the_take_off():
    speeds = []
    for wait in (100, 900):
        vehicle = SitlVehicle(X500, Scenario(Wind.COMPOSITE, seed=3), STEP_NS, motors_of(Autopilot.PX4, X500).rotors)
        run(vehicle, [0.0] * 4, wait)
        while vehicle.highest_m < 10 * FULL_WIND_M:
            vehicle.step([HOVER * 1.1] * 4)
            assert vehicle.state.translation.position_w.z > CALM_BELOW_M or level_speed(vehicle) < 1e-4
        speeds.append(level_speed(vehicle))
    assert speeds[0] > 1
    assert speeds[0] == pytest.approx(speeds[1], rel=0.01)


@pytest.mark.parametrize(
    ("motor", "forward", "right", "anticlockwise"), [(0, 1, 1, 1), (1, -1, -1, 1), (2, 1, -1, -1), (3, -1, 1, -1)]
)
def test_each_motor_is_where_the_autopilots_expect_it(motor, forward, right, anticlockwise):
    vehicle = SitlVehicle(X500, Scenario(), STEP_NS, motors_of(Autopilot.PX4, X500).rotors)
    run(vehicle, [0.9] * 4, 100)
    run(vehicle, [0.9 + 0.1 * (index == motor) for index in range(4)], 25)
    signs = [math.copysign(1, rate) for rate in swap_body(vehicle.state.rotation.rates_b)]
    assert signs == [-right, forward, anticlockwise]

    told = parameters_for(find_release(Autopilot.PX4), X500)
    geometry = [told[f"CA_ROTOR{motor}_{part}"] for part in ("PX", "PY", "KM")]
    assert geometry == pytest.approx([0.174 * forward, 0.174 * right, 0.016 * anticlockwise])


@pytest.mark.parametrize(
    ("autopilot", "board", "text"),
    [
        (Autopilot.ARDUPILOT, False, "A 100\nB 0.00002\nC 0\n"),
        (Autopilot.PX4, False, "export PX4_PARAM_A=100\nexport PX4_PARAM_B=0.00002\nexport PX4_PARAM_C=0\n"),
        (Autopilot.PX4, True, "param set A 100\nparam set B 0.00002\nparam set C 0\n"),
    ],
)
def test_parameters_are_written_in_the_form_that_each_reads(autopilot, board, text):
    assert parameter_file(find_release(autopilot), {"A": 100, "B": 2e-5, "C": 0.0}, board) == text


@pytest.mark.parametrize("stall_ns", [0, 30 * MILLISECOND, 5000 * MILLISECOND])
def test_a_stall_is_made_up_without_a_burst(stall_ns):
    pacer, times_ns = Pacer(STEP_NS), []
    for step in range(500):
        times_ns.append(pacer.due_ns + (stall_ns if step == 10 else 0))
        pacer.stepped(times_ns[-1])
    assert min(later - earlier for earlier, later in pairwise(times_ns)) >= 0.75 * STEP_NS
    assert pacer.lost_ns == max(stall_ns - MAX_ARREARS_NS, 0)
    assert times_ns[-1] == 499 * STEP_NS + pacer.lost_ns
    assert pacer.longest_gap_ns == STEP_NS + stall_ns
