"""For each kind of action, a contract for the X500 and a linear network that holds a hover with it."""

import numpy as np

from flightrt.export.network import Network
from flightrt.export.writing import write_policy
from flightrt.policies.contract import Contract
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.vehicle.airframe import find_airframe

OBSERVATION = (
    {"quantity": "position_error", "frame": "world"},
    {"quantity": "velocity", "frame": "world"},
    {"quantity": "euler"},
    {"quantity": "rates", "frame": "body"},
    {"quantity": "action"},
)
X, Y, Z, VX, VY, VZ, ROLL, PITCH, YAW, P, Q, R = np.eye(12)
_AX, _AY, _AZ = -4 * X - 3.5 * VX, -4 * Y - 3.5 * VY, -6 * Z - 4 * VZ
_LIFT, _ROLL, _PITCH = _AZ / 9.81, -_AY / 9.81, _AX / 9.81
_THRUST = {"thrust": {"unit": "weight", "range": (0, 2)}}
_TURNS = ("thrust", "roll", "pitch", "yaw")

KINDS = {
    "torques": (
        {"kind": "thrust_torques", "outputs": _TURNS, "torques_n_m": (1, 1, -0.2), **_THRUST},
        [_LIFT, 2.2 * (_ROLL - ROLL) - 0.35 * P, 2.2 * (_PITCH - PITCH) - 0.35 * Q, YAW + R],
    ),
    "torques, no yaw": (
        {"kind": "thrust_torques", "outputs": _TURNS[:3], "torques_n_m": (1, 1), **_THRUST},
        [_LIFT, 2.2 * (_ROLL - ROLL) - 0.35 * P, 2.2 * (_PITCH - PITCH) - 0.35 * Q],
    ),
    "attitude": (
        {"kind": "thrust_attitude", "outputs": _TURNS, "angles_rad": (1, 1, 3), **_THRUST},
        [_LIFT, _ROLL, _PITCH, 0 * YAW],
    ),
    "attitude, yaw rate": (
        {"kind": "thrust_attitude", "outputs": _TURNS, "angles_rad": (1, 1), "rates_rad_s": (2,), **_THRUST},
        [_LIFT, _ROLL, _PITCH, -YAW],
    ),
    "velocity": (
        {"kind": "velocity", "outputs": ("x", "y", "z", "yaw"), "frame": "world", "velocity_m_s": (2, 2, 2)}
        | {"rates_rad_s": (2,)},
        [-X, -Y, -Z, -0.2 * YAW],  # a stock ArduCopter yaws too slowly for much more
    ),
    "velocity, level": (
        {"kind": "velocity", "outputs": ("y", "x"), "frame": "heading", "velocity_m_s": (2, -2)},
        [Y, -X],
    ),
    "acceleration": (
        {"kind": "acceleration", "outputs": ("x", "y", "z"), "frame": "world", "acceleration_m_s2": (8, 8, 8)},
        [_AX / 8, _AY / 8, _AZ / 8],
    ),
    "collective": ({"kind": "thrust", "outputs": ("unused", "thrust"), **_THRUST}, [X, _LIFT]),
    "rates, own ranges": (
        {"kind": "thrust_rates", "outputs": _TURNS[:3], "rates_rad_s": (6, 6), **_THRUST}
        | {"range": ((-0.5, 0.5), (-0.9, 0.9), (-1, 1)), "squash": "tanh"},
        [_LIFT / 2, _ROLL - ROLL, _PITCH - PITCH],
    ),
}
CARRIED = [name for name in KINDS if not name.startswith("torques")]
"""By MAVLink."""


def linear_contract(kind, *more_terms, **changes):
    terms, airframe = (*OBSERVATION, *more_terms), find_airframe("x500")
    return Contract(format=2, rate_hz=100, airframe=airframe, observation=terms, action=KINDS[kind][0], **changes)


def linear_policy(folder, kind, *more_terms, gain=1.0, **changes):
    """The network does not heed `more_terms`. A `gain` of -1 makes it push the wrong way."""
    contract, weights = linear_contract(kind, *more_terms, **changes), gain * np.array(KINDS[kind][1])
    network = Network(contract.observation_size)
    network.dense("law", np.pad(weights, ((0, 0), (0, contract.observation_size - 12))), np.zeros(len(weights)))
    write_policy(network.finish(), path := folder / "linear.onnx", contract)
    return path


def linear_actor(folder, kind, *more_terms, **changes):
    return Actor.load(load_policy(linear_policy(folder, kind, *more_terms, **changes)), "native")
