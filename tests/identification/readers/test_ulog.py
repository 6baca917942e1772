from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flightrt.errors import InputError
from flightrt.identification.result import NoAirframe
from flightrt.vehicle.airframe import Airframe, find_airframe
from flightrt.vehicle.allocation import Allocation, named_layout
from flightrt.vehicle.thrust_curve import thrust_of
from tests.made_up_logs import PX4_X, assert_holds, made_up_flight, px4_log, ulog_bytes


def test_it_gives_our_frames_and_our_order_of_rotors(read, flight):
    record = read(px4_log(flight))
    stretch, flown = assert_holds(record, flight)
    np.testing.assert_allclose(stretch.rate_setpoints_b.values, flown.rates, atol=1e-6)
    assert record.frame.is_to_scale and record.frame.rotors[0] == (0.2, -0.2, "ccw")
    assert Allocation(record.frame.rotors, 0.05).is_quad_x


@pytest.mark.parametrize("arm_m", [1.0, 0.15])
def test_a_generic_airframes_places_are_only_a_shape(read, flight, arm_m):
    assert not read(px4_log(flight, arm_m=arm_m)).frame.is_to_scale


def test_shares_of_thrust_become_signals_through_the_logged_curve(read, flight):
    motors = {"actuator_motors": {"control": thrust_of(flight.rotors[:, PX4_X], 0.6)}}
    record = read(px4_log(flight, {"THR_MDL_FAC": 0.6}, motors))
    assert_holds(record, flight)
    assert record.frame.curve == 0.6


def test_the_rotors_follow_the_order_of_a_starting_airframe(read, flight):
    places = {"positions_m": [(-0.2, 0.2), (0.2, -0.2), (0.2, 0.2), (-0.2, -0.2)], "spins": ["ccw", "ccw", "cw", "cw"]}
    start = Airframe(name="mine", mass_kg=1, rotors=places | {"max_thrust_n": 6, "yaw_torque_m": 0.02, "lag_s": 0.05})
    usual, reordered = (read(px4_log(flight), one).stretches[0].rotors.values for one in (None, start))
    assert (reordered == usual[:, [2, 0, 3, 1]]).all()


@pytest.mark.parametrize("start", ["racer", "hexacopter"])
def test_a_starting_airframe_of_another_frame_is_refused(read, flight, start):
    with pytest.raises(NoAirframe, match=f"are not those of {start}"):
        read(px4_log(flight), find_airframe(start))


@pytest.mark.parametrize(
    ("layout", "kind", "motors", "instance", "lowest", "highest"),
    [
        ("x", 2, PX4_X, 0, 1075, 1950),
        ("x", 2, (1, 0, 2, 3), 1, 0, 1999),  # Betaflight's order, on DShot
        ("props-out", 2, PX4_X, 1, 0, 8191),
        ("hexa", 13, (1, 4, 5, 2, 0, 3), 0, 1075, 1950),
        ("octo", 14, (0, 4, 1, 3, 7, 5, 6, 2), 0, 1075, 1950),
    ],
)
def test_an_old_releases_mixer_is_told_from_its_outputs(read, layout, kind, motors, instance, lowest, highest):
    flight = made_up_flight(layout)
    outputs = lowest + (highest - lowest) * flight.rotors[:, motors]
    topics = {
        f"actuator_outputs:{instance}": {"output": outputs},
        f"actuator_outputs:{1 - instance}": {"output": np.full_like(outputs, 1500)},
        "actuator_controls_0": {"control": np.column_stack([flight.torques * (1, -1, -1), flight.rotors[:, 0]])},
    }
    record = read(ulog_bytes(flight, {"MAV_TYPE": kind, "PWM_MAIN_MIN1": -1, "PWM_MIN": 1075, "PWM_MAX": 1950}, topics))
    assert_holds(record, flight)
    assert record.frame.rotors == named_layout(layout, 1.0) and not record.frame.is_to_scale


def test_an_unknown_mixer_is_refused(read, flight):
    topics = {
        "actuator_outputs": {"output": 1000 + 1000 * flight.rotors[:, (0, 0, 1, 1)]},
        "actuator_controls_0": {"control": np.roll(flight.rotors - 0.5, 37, axis=0)},
    }
    with pytest.raises(NoAirframe, match="none of PX4's usual mixers"):
        read(ulog_bytes(flight, {"MAV_TYPE": 2}, topics))


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"MAV_TYPE": 1}, "log of a plane"),
        ({"MAV_TYPE": 22}, "log of a VTOL"),
        ({"CA_ROTOR_COUNT": 12}, "CA_ROTOR_COUNT 12"),
        ({"CA_ROTOR2_AX": 1}, "Motor 3 .* does not push upwards"),
        ({"CA_ROTOR2_KM": 0.05, "CA_ROTOR3_KM": 0.05}, "all spin the same way"),
    ],
)
def test_other_vehicles_are_refused_by_name(read, flight, parameters, reason):
    with pytest.raises(NoAirframe, match=reason):
        read(px4_log(flight, parameters))


def test_velocity_that_has_no_source_is_left_out(read, flight):
    (stretch,) = read(px4_log(flight, topics={"vehicle_local_position": {"v_xy_valid": 0}})).stretches
    assert stretch.velocity_w is None and stretch.position_w is None


def test_a_reset_of_the_estimator_leaves_no_jump(read, flight):
    resets = flight.times_s > 9
    jumped = {"x": flight.position[:, 1] + 2 * resets, "xy_reset_counter": resets, "z_reset_counter": 0}
    assert_holds(read(px4_log(flight, topics={"vehicle_local_position": jumped})), flight)


def test_a_reset_of_the_heading_turns_what_came_before_it(read, flight):
    errors = Rotation.from_rotvec(np.outer(flight.times_s < 6, (0, 0, 0.3)))
    estimated = (errors * Rotation.from_quat(flight.attitude, scalar_first=True)).as_quat(scalar_first=True)
    assert_holds(read(px4_log(replace(flight, attitude=estimated))), flight)


def test_a_log_that_is_cut_off_gives_what_came_before(read, flight):
    content = px4_log(flight)
    (stretch,) = read(content[: len(content) // 2]).stretches
    assert stretch.rates_b.times_s[-1] == pytest.approx(10, abs=0.3)


def test_a_download_that_broke_off_before_take_off_is_called_damaged(read, flight):
    content = px4_log(flight)
    with pytest.raises(NoAirframe, match=r"never left the ground.* damaged"):
        read(content[: len(content) // 7].ljust(len(content), b"\0"))


@pytest.mark.parametrize("length", [8, 16, 100, 700, 1500])
def test_a_log_that_ends_in_its_header_is_refused(read, flight, length):
    with pytest.raises(InputError, match="flight"):
        read(px4_log(flight)[:length])
