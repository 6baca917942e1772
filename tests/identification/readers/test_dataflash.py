from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from flightrt.firmware_interface.mavlink.motor_layouts import MOTOR_LAYOUTS
from flightrt.identification.result import NoAirframe
from flightrt.vehicle.allocation import Allocation, named_layout
from flightrt.vehicle.thrust_curve import thrust_of
from tests.made_up_logs import VOLTAGE_V, arducopter_log, assert_holds, made_up_flight

OLD = {"parameters": {"FRAME": 1, "RC3_MIN": 1100, "RC3_MAX": 1900}, "texts": ["Frame: QUAD"], "is_old": True}


@pytest.mark.parametrize("release", [{}, OLD], ids=["4.6", "3.3"])
def test_it_gives_our_frames_and_units(read, flight, release):
    record = read(arducopter_log(flight, **release))
    stretch, flown = assert_holds(record, flight)
    np.testing.assert_allclose(stretch.rate_setpoints_b.values, flown.rates, atol=1e-5)
    np.testing.assert_allclose(stretch.torque_setpoints_b.values, flown.torques, atol=1e-5)
    np.testing.assert_allclose(stretch.thrust_setpoints.values[:, 0], flown.rotors.mean(axis=1), atol=1e-5)
    assert not record.frame.is_to_scale and not record.notes


@pytest.mark.parametrize(
    ("layout", "frame", "channels"),
    [
        ("x", (1, 12), (1, 0, 2, 3)),
        ("plus", (1, 0), (1, 3, 0, 2)),
        ("props-out", (1, 18), (1, 0, 2, 3)),
        ("hexa", (2, 13), (0, 5, 4, 3, 2, 1)),
        ("octo", (3, 1), (0, 4, 1, 3, 7, 5, 6, 2)),
    ],
)
def test_the_frame_gives_the_order_of_the_motors(read, layout, frame, channels):
    flight = made_up_flight(layout)
    record = read(arducopter_log(flight, {"FRAME_CLASS": frame[0], "FRAME_TYPE": frame[1]}, channels))
    assert_holds(record, flight)
    assert record.frame.rotors == named_layout(layout, 1.0)


@pytest.mark.parametrize("frame", MOTOR_LAYOUTS)
def test_every_frame_can_steer_on_balanced_rotors(frame):
    allocation = Allocation(MOTOR_LAYOUTS[frame], 0.05)
    allocation.check()
    assert allocation.loads == pytest.approx(1, abs=0.02)


def test_motors_are_found_on_the_outputs_that_their_functions_name(read, flight):
    functions = {f"SERVO{channel}_FUNCTION": function for channel, function in enumerate((7, 36, 35, 34, 33), 1)}
    assert_holds(read(arducopter_log(flight, functions, channels=(0, 1, 3, 2, 0))), flight)


def test_a_digital_protocol_ignores_the_range_of_pulses(read, flight):
    (pulses,), (digital,) = (read(arducopter_log(flight, {"MOT_PWM_TYPE": kind})).stretches for kind in (0, 6))
    times_s = np.arange(5.0, 15.0)
    np.testing.assert_allclose(digital.rotors.at(times_s), 0.1 + 0.8 * pulses.rotors.at(times_s))


def test_the_motor_map_has_the_spin_range_and_the_batterys_compensation(read, flight):
    motors = {"MOT_THST_EXPO": 0.6, "MOT_SPIN_MIN": 0.15, "MOT_SPIN_MAX": 0.95, "MOT_BAT_VOLT_MAX": VOLTAGE_V / 0.8}
    motor_map = read(arducopter_log(flight, motors)).frame.motor_map
    # As in AP_Motors_Thrust_Linearization.cpp: the level that it sends, times the charge, is on the plain curve.
    level = (motor_map.signal(0.4) - 0.15) / 0.8
    assert thrust_of(0.8 * level, 0.6) == pytest.approx(0.4 * thrust_of(0.8, 0.6))


def test_the_boards_trim_is_taken_out_of_the_imu(read, flight):
    to_board = Rotation.from_euler("x", -0.05)
    leaning = replace(flight, rates=to_board.apply(flight.rates), force=to_board.apply(flight.force))
    assert_holds(read(arducopter_log(leaning, {"AHRS_TRIM_X": 0.05})), flight)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"texts": ["ArduPlane V4.5.7 (2a3dc4b7)"]}, "log of a plane"),
        ({"texts": ["ArduRover V4.5.7 (2a3dc4b7)"]}, "log of a rover"),
        ({"parameters": {"FRAME_CLASS": 7}}, "FRAME_CLASS 7"),
        ({"parameters": {"FRAME_CLASS": 2}}, "no samples of the motors"),
        ({"parameters": {"MOT_PWM_MAX": 1300}}, "past the range"),
    ],
)
def test_other_vehicles_are_refused_by_name(read, flight, options, reason):
    with pytest.raises(NoAirframe, match=reason):
        read(arducopter_log(flight, **options))


@pytest.mark.parametrize("filler", [b"\0", b"\xa3\x95\xee"])
def test_it_reads_on_after_a_damaged_block(read, flight, filler):
    content = arducopter_log(flight)
    middle, damage = len(content) // 2, (filler * 20_000)[:20_000]
    record = read(content[:middle] + damage + content[middle + len(damage) :])
    before, after = record.stretches
    assert before.rates_b.times_s[-1] > 9.5 and after.rates_b.times_s[0] < 12
    assert "damaged" in record.notes[0] and "gap" in record.notes[1]


def test_a_log_that_is_cut_off_gives_what_came_before(read, flight):
    content = arducopter_log(flight)
    (stretch,) = read(content[: len(content) // 2]).stretches
    assert stretch.rates_b.times_s[-1] == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize("length", [3, 89, 500, 1400])
def test_a_log_that_ends_in_its_header_is_refused(read, flight, length):
    with pytest.raises(NoAirframe, match="flight"):
        read(arducopter_log(flight)[:length])
