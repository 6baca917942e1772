from dataclasses import replace

import numpy as np
import pytest

from flightrt.errors import InputError
from flightrt.identification.readers import MAX_BYTES, read_log
from flightrt.vehicle.airframe import find_airframe
from tests.made_up_logs import assert_holds, csv_text, made_up_flight


@pytest.mark.parametrize("layout", ["x", "hexa", "octo"])
def test_it_gives_the_columns_as_they_are(read, layout):
    flight = made_up_flight(layout)
    assert_holds(read(csv_text(flight)), flight)


def test_a_spreadsheets_file_reads_the_same(read, flight):
    text = csv_text(flight, ";", time_s="Time [s]", rotor_1="Rotor 1", accel_z="AccelZ (m/s²)").replace(".", ",")
    text = text.replace("-", "\N{MINUS SIGN}")
    assert_holds(read("\ufeffTuesday's flight\r\n\r\n" + text.replace("\n", ";\r\n")), flight)


def test_units_in_the_header_are_converted(read, flight):
    other = replace(flight, times_s=flight.times_s * 1e3 + 1.7e12, rates=np.degrees(flight.rates))
    names = {f"rate_{axis}": f"rate_{axis} (°/s)" for axis in "xyz"}
    assert_holds(read(csv_text(other, time_s="time (ms)", **names)), flight)


def test_a_signal_may_be_logged_on_only_some_rows(read, flight):
    slower = replace(flight, rotors=np.where(np.arange(len(flight.times_s))[:, None] % 5, np.nan, flight.rotors))
    (stretch,) = read(csv_text(slower).replace("nan", "")).stretches
    assert np.diff(stretch.rotors.times_s) == pytest.approx(0.1) and np.diff(stretch.rates_b.times_s).max() < 0.03


def test_a_last_row_that_is_cut_off_is_left_out(read, flight):
    record = read(csv_text(flight)[:-60])
    assert_holds(record, flight)
    assert "cut off" in record.notes[0]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rotors": lambda signals: 1000 + 1000 * signals}, "row 2 has a rotor's signal outside 0 to 1"),
        ({"force": lambda force: force / 9.81}, "accel_z is usually 1,"),
        ({"force": lambda force: -force}, r"accel_z is usually -9\.8"),
        ({"times_s": lambda times_s: np.r_[times_s[:-1], np.nan]}, "row 1001 has no time"),
        ({"velocity": lambda velocity: velocity * (1, np.nan, 1)}, "no values under velocity_y"),
        ({"rates": lambda rates: 200 * rates}, "may be in degrees"),
        ({"times_s": lambda times_s: times_s * 1e3}, "20 s apart"),
        ({"times_s": lambda times_s: times_s % 10}, "time in row 502 is earlier"),
    ],
)
def test_the_usual_slips_are_named(read, flight, changes, reason):
    wrong = replace(flight, **{name: change(getattr(flight, name)) for name, change in changes.items()})
    with pytest.raises(InputError, match=reason):
        read(csv_text(wrong))


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ({"rate_y": "q"}, "no column rate_y"),
        ({"velocity_z": "climb"}, "no column velocity_z"),
        ({"rotor_4": "rotor_0"}, "Number the rotors from 1"),
        ({"rate_y": "rate_x"}, "two columns for rate_x"),
        ({"rate_y": "rate_y (rpm)"}, "rad/s, deg/s"),
    ],
)
def test_a_wrong_header_is_named(read, flight, names, reason):
    with pytest.raises(InputError, match=reason):
        read(csv_text(flight, **names))


def test_a_cell_that_is_no_number_is_named(read, flight):
    with pytest.raises(InputError, match=r"row 3 is not one number .* 'rotor_1' has 'high'"):
        read(csv_text(flight).replace("\n0.020000,0.100000", "\n0.020000,high"))


def test_a_starting_airframe_needs_as_many_rotors(read, flight):
    with pytest.raises(InputError, match="has 4 rotors, and hexacopter has 6"):
        read(csv_text(flight), find_airframe("hexacopter"))


@pytest.mark.parametrize("content", [b"PK\x03\x04\0\0", b"FMT, 128, 89, FMT, BBnNZ, Type,Length\n"])
def test_another_kind_of_file_is_told_the_kinds_that_are_read(read, content):
    with pytest.raises(InputError, match=r"not a kind of log .* \.BIN"):
        read(content)


def test_a_log_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.ulg").open("wb") as stream:
        stream.truncate(MAX_BYTES + 2**20)
    with pytest.raises(InputError, match="past the log limit of 1024 MiB"):
        read_log(tmp_path / "huge.ulg")
