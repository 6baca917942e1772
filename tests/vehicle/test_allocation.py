"""Airframes in format 2, and the mixer on frames of any shape."""

import json

import numpy as np
import pytest

from flightrt.errors import InputError
from flightrt.vehicle.airframe import Airframe, find_airframe
from flightrt.vehicle.geometry import GRAVITY, Vec3
from flightrt.vehicle.mixer import mix
from flightrt.vehicle.model import MAX_SWING_G
from tests.frames import FRAMES, LOPSIDED, TEXTS, parse

SQUARE = [[0.2, -0.2], [-0.2, -0.2], [-0.2, 0.2], [0.2, 0.2]]
ALTERNATING = ["ccw", "cw"] * 2


def with_places(places, max_thrust_n=8.5):
    return parse(TEXTS["lopsided"].replace(LOPSIDED, places).replace("8.5", str(max_thrust_n)))


def listed(positions, spins):
    return f"positions_m = {json.dumps(positions)}\nspins = {json.dumps(spins)}"


@pytest.mark.parametrize(
    ("layout", "first_deg", "spins"),
    [
        ("x", 45, "ccw cw ccw cw"),
        ("X", 45, "ccw cw ccw cw"),
        ("plus", 0, "cw ccw cw ccw"),
        ("props-out", 45, "cw ccw cw ccw"),
        ("props_out", 45, "cw ccw cw ccw"),
        ("hexa", 30, "ccw cw ccw cw ccw cw"),
        ("octo", 22.5, "cw ccw cw ccw cw ccw cw ccw"),
    ],
)
def test_a_named_layout_goes_clockwise_from_the_nose(layout, first_deg, spins):
    rotors = with_places(f'layout = "{layout}"\narm_m = 0.25').allocation.rotors
    angles = np.radians(first_deg + np.arange(len(rotors)) * 360 / len(rotors))
    assert [rotor.spin for rotor in rotors] == spins.split()
    np.testing.assert_allclose(
        [rotor[:2] for rotor in rotors], 0.25 * np.c_[np.cos(angles), -np.sin(angles)], atol=1e-9
    )


def test_an_x_is_the_same_vehicle_in_either_format():
    assert with_places(listed(SQUARE, ALTERNATING)).vehicle() == with_places("x_m = 0.2\ny_m = 0.2").vehicle()


@pytest.mark.parametrize("name", FRAMES)
def test_an_airframe_is_stored_and_read_back_as_it_was(name):
    assert Airframe.model_validate_json(FRAMES[name].model_dump_json(exclude_none=True)) == FRAMES[name]


def test_inertia_that_is_left_out_is_estimated_and_called_so():
    x500 = find_airframe("x500")
    guessed = Airframe.model_validate(x500.model_dump(exclude={"format", "inertia_kg_m2"}))
    assert guessed.inertia == pytest.approx(x500.inertia, rel=0.3)
    assert (guessed.format, guessed.label, x500.label) == (2, "x500 (inertia estimated)", "x500")


@pytest.mark.parametrize(
    ("places", "reason"),
    [
        (listed([[x, 0] for x in (0.3, 0.1, -0.1, -0.3)], ALTERNATING), "on one line, so the vehicle cannot roll"),
        (listed([[0, y] for y in (0.3, 0.1, -0.1, -0.3)], ALTERNATING), "on one line, so the vehicle cannot pitch"),
        (listed([[x, x] for x in (0.3, 0.1, -0.1, -0.3)], ALTERNATING), "on one line"),
        (listed([[0, 0]] * 4, ALTERNATING), "on one line"),
        (listed(SQUARE, ["cw"] * 4), "all spin the same way, so the vehicle cannot control its yaw"),
        (listed(SQUARE, ["cw", "cw", "ccw", "ccw"]), "cannot yaw without also rolling or pitching"),
        (listed(SQUARE, ["cw", "cw", "cw", "ccw"]), "rotor [13] would give -?0% of the mean"),
        (listed([[x + 0.25, y] for x, y in SQUARE], ALTERNATING), "would give -25%.*from the centre of mass"),
        (listed(SQUARE[:3], ALTERNATING[:3]), "lists 3 rotors, and flightrt flies 4 to 8"),
        (listed(SQUARE * 3, ALTERNATING * 3), "lists 12 rotors"),
        (listed(SQUARE, ALTERNATING[:3]), "4 rotors, but spins lists 3"),
        (listed([[200, -200], *SQUARE[1:]], ALTERNATING), r"positions_m\[0\]\[0\] is 200"),
        (listed(SQUARE, ["left", *ALTERNATING[1:]]), "should be 'cw' or 'ccw'"),
        (f"positions_m = {SQUARE}", "spins is missing, and positions_m needs it"),
        ('layout = "hexa"', "arm_m is missing"),
        ('layout = "y6"\narm_m = 0.2', "'x', 'plus', 'props-out', 'hexa' or 'octo'"),
        (f'layout = "x"\n{LOPSIDED}', "just one of these pairs"),
        ("", "just one of these pairs"),
    ],
    ids=lambda value: value[:40] if "=" not in value else "",
)
def test_a_frame_that_cannot_be_steered_is_refused_with_the_reason(places, reason):
    with pytest.raises(InputError, match=reason):
        with_places(places)


def test_thrust_counts_only_as_far_as_the_most_loaded_rotor_allows():
    nose_heavy = listed([[x - 0.1, y] for x, y in SQUARE], ALTERNATING)
    assert with_places(nose_heavy).level_thrust_to_weight == pytest.approx(4 * 8.5 / 1.5 / (1.4 * GRAVITY))
    with pytest.raises(InputError, match=r"unevenly as their places make them, lift 0\.971 times"):
        with_places(nose_heavy, max_thrust_n=5)


def test_format_1_has_none_of_the_later_keys():
    with pytest.raises(InputError, match="layout needs format = 2"):
        parse(TEXTS["hexa"].replace("format = 2", "format = 1"))
    assert parse(TEXTS["hexa"].replace("format = 2", ""), "hexa") == FRAMES["hexa"]


def random_frames():
    random, found = np.random.default_rng(0), []
    while len(found) < 60:
        count = random.integers(4, 9)
        angles = (np.arange(count) + random.uniform(-0.4, 0.4, count)) * 2 * np.pi / count
        positions = np.c_[np.cos(angles), np.sin(angles)] * random.uniform(0.1, 0.4, (count, 1))
        try:
            found.append(with_places(listed(positions.tolist(), random.choice(["cw", "ccw"], count).tolist())))
        except InputError:
            continue
    return [*FRAMES.values(), *found]


def delivered(airframe, shares):
    """Thrust in m/s^2 and torque, from the places and spins alone."""
    rotors = airframe.allocation.rotors
    forces = np.outer(shares, [0, 0, airframe.rotors.max_thrust_n])
    torque = np.cross([(*rotor[:2], 0) for rotor in rotors], forces).sum(axis=0)
    torque[2] = airframe.rotors.yaw_torque_m * forces[:, 2] @ [1 if rotor.spin == "cw" else -1 for rotor in rotors]
    return forces[:, 2].sum() / airframe.mass_kg, torque


def test_on_any_frame_the_rotors_give_what_is_within_reach_and_keep_the_lean_when_it_is_not():
    random = np.random.default_rng(1)
    for airframe in random_frames():
        vehicle = airframe.vehicle()
        for size in (1e-4, 0.1, 1, 100):
            thrust, torque = random.uniform(0.3, 0.9) * vehicle.level_thrust_m_s2, size * random.normal(size=3)
            shares = mix(vehicle, thrust, Vec3(*torque))
            got_thrust, got = delivered(airframe, shares)
            kept = got[0] / torque[0]
            assert 0 <= min(shares) <= max(shares) <= 1 and 0 < kept < 1 + 1e-6
            assert got[1] == pytest.approx(kept * torque[1]) and -1e-6 < got[2] / torque[2] < 1 + 1e-6
            if size < 1e-3:
                assert [got_thrust, *got] == pytest.approx([thrust, *torque])


def test_on_any_frame_the_stated_thrust_and_angular_acceleration_are_what_the_mixer_gives():
    for airframe in random_frames():
        vehicle = airframe.vehicle()
        thrust, torque = delivered(airframe, mix(vehicle, 1e3, Vec3()))
        assert [thrust, *torque] == pytest.approx([vehicle.level_thrust_m_s2, 0, 0, 0], abs=1e-9)
        most = [delivered(airframe, mix(vehicle, GRAVITY, Vec3(*(1e3 * axis))))[1] @ axis for axis in np.eye(3)[:2]]
        near_hover = min(2 * MAX_SWING_G / airframe.level_thrust_to_weight, 1)
        assert near_hover * min(np.divide(most, airframe.inertia[:2])) == pytest.approx(
            airframe.max_acceleration_rad_s2
        )
