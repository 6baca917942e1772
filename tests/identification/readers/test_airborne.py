from dataclasses import replace

import numpy as np
import pytest

from flightrt.identification.readers.airborne import airborne_record
from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import Frame, Series
from tests.made_up_logs import HOVER, made_up_flight

AT_REST = {"rates": 0.0, "force": (0, 0, 9.81)}


def found(flight, flying=None, **more):
    record = airborne_record("log", Frame(), flight.signals(**more), flying)
    return record, [tuple(stretch.rates_b.times_s[[0, -1]]) for stretch in record.stretches]


def test_the_ground_is_cut_from_both_ends(flight):
    record, [(start_s, end_s)] = found(flight)
    assert 3 < start_s < 4.5 and 15.5 < end_s < 17 and not record.notes


def test_a_log_that_begins_and_ends_in_the_air_is_kept_whole(flight):
    _, spans = found(flight.only(slice(250, 750)))
    assert spans == [pytest.approx((5, 15), abs=0.05)]


def test_a_landing_between_two_flights_parts_them(flight):
    _, [(_, landed_s), (again_s, _)] = found(flight.during(9, 11, rotors=0.1, **AT_REST))
    assert 7.5 < landed_s < 9 and 11 < again_s < 12.5


def test_a_gap_parts_a_flight_and_is_noted(flight):
    record, [(_, end_s), (start_s, _)] = found(flight.only((flight.times_s < 8) | (flight.times_s > 9)))
    assert (end_s, start_s) == pytest.approx((8, 9), abs=0.05)
    assert record.notes == ("A gap was left out at 8.0 s.",)


def test_a_log_of_nothing_but_gaps_is_refused(flight):
    with pytest.raises(NoAirframe, match="no 2 s without a gap"):
        found(flight.only(flight.times_s % 2 < 1.5))


def test_a_crash_takes_the_tumble_before_it_and_the_thrashing_after_it(flight):
    crashed = flight.during(10, 12, rates=9.0).during(12, 12.1, force=(60, 0, 0))
    record, [(_, end_s)] = found(crashed)
    assert 8 < end_s < 10
    assert record.notes == ("A crash or hard landing was left out at 12.0 s.",)


def test_lying_on_its_back_is_a_crash_though_no_impact_was_logged(flight):
    record, [(_, end_s)] = found(flight.during(12, 20, rates=0.0, force=(0, 0, -9.81)))
    assert 9 < end_s < 12 and "crash" in record.notes[0]


def test_a_crash_at_take_off_is_the_reason_for_no_flight(flight):
    with pytest.raises(NoAirframe, match=r"crashed at 5\.0 s"):
        found(flight.during(5, 5.1, force=(60, 0, 0)))


def test_heavy_vibration_is_no_crash(flight):
    shaking = np.random.default_rng(1).normal(0, 6, flight.force.shape) * flight.is_flying
    record, [(start_s, end_s)] = found(replace(flight, force=flight.force + shaking))
    assert end_s - start_s > 11 and not record.notes


@pytest.mark.parametrize("test", ["stopped", "idle", "throttle pumped", "wound up"])
def test_a_ground_test_is_no_flight_though_the_autopilot_thinks_so(flight, test):
    rotors = {"stopped": 0.0, "idle": 0.12, "throttle pumped": flight.rotors, "wound up": (0.15, 0.7, 0.6, 0.7)}[test]
    with pytest.raises(NoAirframe, match="never left the ground"):
        found(flight.during(0, 99, rotors=rotors, **AT_REST), Series(np.zeros(1), np.ones((1, 1))))


def test_a_perfectly_still_hover_is_a_flight(flight):
    _, spans = found(flight.during(0, 99, rotors=HOVER, **AT_REST))
    assert spans == [pytest.approx((0, 20), abs=0.05)]


def test_the_logs_own_word_that_it_has_landed_is_taken(flight):
    _, [(_, end_s)] = found(flight, Series(np.array([0.0, 12.0]), np.array([[1.0], [0.0]])))
    assert 10 < end_s < 12


def test_a_signal_that_covers_only_part_of_a_stretch_is_left_out(flight):
    part, whole = Series(flight.times_s[:400], flight.velocity[:400]), Series(flight.times_s, flight.position)
    (stretch,) = found(flight, velocity_w=part, position_w=whole)[0].stretches
    assert stretch.velocity_w is None and not stretch.position_w.values[0].any()


def test_attitudes_keep_one_sign_so_that_they_can_be_interpolated(flight):
    flipping = flight.attitude * np.where(flight.times_s % 2 < 1, 1, -1)[:, None]
    (stretch,) = found(flight, attitude=Series(flight.times_s, flipping))[0].stretches
    assert abs(np.diff(stretch.attitude.values, axis=0)).max() < 0.01


def test_a_log_that_is_too_slow_is_refused():
    with pytest.raises(NoAirframe, match="too few samples of the motors"):
        found(made_up_flight(rate_hz=2))
