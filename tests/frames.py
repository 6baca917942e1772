"""Airframes that are no X quadcopter. None gives its inertia."""

import tomllib

from flightrt.config import validate
from flightrt.vehicle.airframe import Airframe


def _text(mass_kg, places, max_thrust_n, lag_s):
    rotors = f"{places}\nmax_thrust_n = {max_thrust_n}\nyaw_torque_m = 0.016\nlag_s = {lag_s}"
    return f"format = 2\nmass_kg = {mass_kg}\ndrag_per_s = 0.15\n\n[rotors]\n{rotors}\n"


LOPSIDED = """positions_m = [[0.15, -0.21], [-0.19, -0.13], [-0.18, 0.16], [0.13, 0.24]]
spins = ["cw", "ccw", "cw", "ccw"]"""
COAXIAL = f"positions_m = {[[x, y] for x, y in ((0.2, -0.2), (-0.2, -0.2), (-0.2, 0.2), (0.2, 0.2)) for _ in 'ab']}"
TEXTS = {
    "plus": _text(1.2, 'layout = "plus"\narm_m = 0.22', 6.5, 0.025),
    "lopsided": _text(1.4, LOPSIDED, 8.5, 0.025),
    "hexa": _text(2.6, 'layout = "hexa"\narm_m = 0.28', 9, 0.025),
    "octo": _text(5.0, 'layout = "octo"\narm_m = 0.42', 13, 0.03),
    "coaxial": _text(3.0, f"{COAXIAL}\nspins = {['ccw', 'cw', 'cw', 'ccw'] * 2}", 8, 0.025),
}


def parse(text, name="mine"):
    return validate(Airframe, {"name": name, **tomllib.loads(text)}, name, "the manual")


FRAMES = {name: parse(text, name) for name, text in TEXTS.items()}


def saved(name, folder):
    (path := folder / f"{name}.toml").write_text(TEXTS[name])
    return path
