"""The excitation scaled to an airframe, and what may be flown with it."""

import math
from typing import cast

import numpy as np

from flightrt.control.excitation import RESTING_S, TONES, Plan, Tone
from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.vehicle.airframe import Airframe

DURATION_S, MIN_DURATION_S, MAX_DURATION_S = 24.0, 15.0, 120.0

# Tones lie from these multiples of the rate loop's bandwidth, which leaves room for a file that is twice wrong.
_BAND, _YAW_BAND_HZ, _HIGHEST_HZ = (0.25, 2.5), (0.5, 4.0), 12.0
_MOST_RAD_S, _MOST_YAW_RAD_S = 0.5, 0.15  # RMS
_SWING, _YAW_SWING = 0.22, 0.1  # RMS, of the thrust that a rotor has to spare
_MARKER_SHARE, _MARKER_ABOVE = 0.6, 1.25


def is_excitable(contract: Contract) -> bool:
    return contract.is_fed_forward and not contract.action.per_rotor


def check_excitable(contract: Contract, duration_s: float) -> None:
    if not is_excitable(contract):
        why = f"commands {contract.action.commanded}" if contract.action.per_rotor else "takes no feed-forward"
        raise InputError(f"--excite adds to thrust and body rates, and this actor {why}", "Give --policy pid")
    if not MIN_DURATION_S <= duration_s <= MAX_DURATION_S:
        raise InputError(
            f"An excitation cannot take {duration_s:g} s",
            f"Give --duration from {MIN_DURATION_S:g} to {MAX_DURATION_S:g}, or leave it out",
        )


def plan_excitation(
    airframe: Airframe, rate_hz: float, duration_s: float, on_rotors: bool | None, floor_m: float = -math.inf
) -> Plan:
    vehicle, (gain, yaw_gain) = airframe.vehicle(), airframe.rate_gains_per_s
    half_rise_s = airframe.rate_half_rise_s if on_rotors is False else airframe.own_half_rise_s
    if on_rotors is not False:
        gain = max(gain, cast(float, vehicle.own_loop.gains_per_s.x * vehicle.own_loop.overdrive))
    spare = min(airframe.level_thrust_to_weight - 1, 1.0)
    roll, pitch, yaw = (cast(float, turning) * spare for turning in vehicle.hover_turning_b)
    sizes = [*(min(_SWING * turning / gain, _MOST_RAD_S) for turning in (roll, pitch))]
    sizes.append(min(_YAW_SWING * yaw / yaw_gain, _MOST_YAW_RAD_S))

    # No two axes share a frequency, so a fit can tell them apart, and none is a multiple of another.
    low_hz, high_hz = (share * 1.5 / half_rise_s / math.tau for share in _BAND)
    high_hz = min(high_hz, _HIGHEST_HZ, rate_hz / 8)
    tilt_hz = np.geomspace(min(low_hz, high_hz / 6), high_hz, 2 * TONES).reshape(TONES, 2)
    rad_s = math.tau * np.column_stack([tilt_hz, np.geomspace(*_YAW_BAND_HZ, TONES) * 1.03])
    amplitudes = np.tile(sizes, TONES) * math.sqrt(2 / TONES)
    tones = [
        Tone(frequency, math.pi * index**2 / TONES % math.tau, amplitude)
        for index, (frequency, amplitude) in enumerate(zip(rad_s.ravel().tolist(), amplitudes.tolist(), strict=True))
    ]
    marker = Tone(_MARKER_ABOVE * math.tau * high_hz, 0.0, _MARKER_SHARE * sizes[0] * (on_rotors is None))
    return Plan(duration_s - RESTING_S, tones, marker, floor_m)
