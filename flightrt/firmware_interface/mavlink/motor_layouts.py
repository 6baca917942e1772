"""The frames that are compiled into ArduCopter. PX4 had the same ones as mixers, until its release 1.14."""

from collections.abc import Iterable, Mapping, Sequence

from flightrt.vehicle.allocation import MAX_ROTORS, Rotor, Spin, on_a_circle

_SPINS: dict[str, Spin] = {"a": "ccw", "c": "cw"}


def _at_bearings(bearings_deg: Iterable[float], spins: str) -> tuple[Rotor, ...]:
    return tuple(on_a_circle(1.0, bearing, _SPINS[spin]) for bearing, spin in zip(bearings_deg, spins, strict=True))


def _at_places(forward: Iterable[float], left: Iterable[float], spins: str) -> tuple[Rotor, ...]:
    return tuple(Rotor(x, y, _SPINS[spin]) for x, y, spin in zip(forward, left, spins, strict=True))


_THIRD = 1 / 3
# From AP_MotorsMatrix.cpp of ArduCopter 4.6. An "a" turns anticlockwise.
MOTOR_LAYOUTS = {
    (1, 1): _at_bearings((45, -135, -45, 135), "aacc"),
    (1, 0): _at_bearings((90, -90, 0, 180), "aacc"),
    (1, 2): _at_bearings((45, -135, -45, 135), "aacc"),
    (1, 3): _at_bearings((45, -135, -45, 135), "ccaa"),
    (1, 6): _at_bearings((90, -90, 0, 180), "ccaa"),
    (1, 12): _at_bearings((135, 45, -135, -45), "caac"),
    (1, 13): _at_bearings((45, -45, -135, 135), "acac"),
    (1, 14): _at_bearings((45, 135, -135, -45), "acac"),
    (1, 18): _at_bearings((135, 45, -135, -45), "acca"),
    (1, 19): _at_places((1, -1, -1, 1), (-1, 0, 0, 1), "acac"),
    (2, 1): _at_bearings((90, -90, -30, 150, 30, -150), "cacaac"),
    (2, 0): _at_bearings((0, 180, -120, 60, -60, 120), "cacaac"),
    (2, 3): _at_places((0, 0, 1, -1, 1, -1), (-1, 1, 1, -1, -1, 1), "cacaac"),
    (2, 13): _at_bearings((30, -30, -90, -150, 150, 90), "acacac"),
    (2, 14): _at_bearings((30, 90, 150, -150, -90, -30), "acacac"),
    (3, 1): _at_bearings((22.5, -157.5, 67.5, 157.5, -22.5, -112.5, -67.5, 112.5), "ccaaaacc"),
    (3, 0): _at_bearings((0, 180, 45, 135, -45, -135, -90, 90), "ccaaaacc"),
    (3, 2): _at_places(
        (0.34, -0.32, -0.32, -1, 1, 0.34, 1, -1), (0.83, -0.67, 0.67, -0.5, 1, -0.83, -1, 0.5), "ccaaaacc"
    ),
    (3, 3): _at_places((1, -1, _THIRD, -1, 1, -_THIRD, _THIRD, -_THIRD), (-1, 1, -1, -1, 1, 1, 1, -1), "ccaaaacc"),
    (3, 13): _at_bearings((22.5, -22.5, -67.5, -112.5, -157.5, 157.5, 112.5, 67.5), "acacacac"),
    (3, 14): _at_bearings((22.5, 67.5, 112.5, 157.5, -157.5, -112.5, -67.5, -22.5), "acacacac"),
    (3, 15): _at_places((-1, 1, -1, 1, -1, 1, -1, 1), (_THIRD, -_THIRD, 1, _THIRD, -_THIRD, -1, -1, 1), "ccaaaacc"),
    (4, 1): _at_bearings((45, -45, -135, 135, -45, 45, 135, -135), "acacacac"),
    (4, 0): _at_bearings((0, -90, 180, 90, -90, 0, 90, 180), "acacacac"),
    (4, 2): _at_bearings((45, -45, -135, 135, -45, 45, 135, -135), "acacacac"),
    (4, 3): _at_bearings((45, -45, -135, 135, -45, 45, 135, -135), "cacacaca"),
    (4, 12): _at_bearings((135, 45, -135, -45, 135, 45, -135, -45), "caacacca"),
    (4, 14): _at_bearings((45, 45, 135, 135, -135, -135, -45, -45), "accaacca"),
    (4, 18): _at_bearings((135, 45, -135, -45, 135, 45, -135, -45), "accacaac"),
    (5, 10): _at_bearings((60, 60, 180, 180, -60, -60), "cacaca"),
    (5, 11): _at_bearings((180, 60, -60, 180, 60, -60), "aaaccc"),
    (5, 0): _at_bearings((60, -60, -60, 180, 60, 180), "acacca"),
}
"""By FRAME_CLASS and FRAME_TYPE: the rotor of each motor. The places give only the shape."""


def gap_deg(motor: Rotor, rotor: Rotor) -> float:
    """Between their bearings. It is a whole turn if they spin opposite ways."""
    return abs((motor.bearing_deg - rotor.bearing_deg + 180) % 360 - 180) if motor.spin == rotor.spin else 360.0


def allocated_rotors(parameters: Mapping[str, float]) -> tuple[Rotor, ...]:
    """Each motor's rotor, from PX4's control allocation."""
    rotors = []
    for index in range(min(int(parameters.get("CA_ROTOR_COUNT", 0)), MAX_ROTORS)):
        x, y, moment = (parameters.get(f"CA_ROTOR{index}_{key}", 0.0) for key in ("PX", "PY", "KM"))
        rotors.append(Rotor(round(x, 5), round(0.0 - y, 5), "ccw" if moment > 0 else "cw"))
    return tuple(rotors)


def match_motors(motors: Sequence[Rotor], rotors: Sequence[Rotor]) -> list[int] | None:
    """The motor of each rotor, or None if the two frames are not alike."""
    nearest = [min((gap_deg(motor, rotor), index) for index, motor in enumerate(motors)) for rotor in rotors]
    order = [index for _, index in nearest]
    return order if sorted(order) == list(range(len(motors))) and max(nearest)[0] <= 160 / len(motors) else None
