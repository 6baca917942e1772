"""A fitted model flown from logged states on the logged commands, many starts at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from flightrt.identification.frame import Known
from flightrt.identification.moments import Parameters
from flightrt.identification.rate_loop import RateLoopFit, fit_rate_loops
from flightrt.identification.rotors import efforts, find_trim, fit_rotors, rotors_transfer
from flightrt.identification.segments import STEP_S, Segment
from flightrt.identification.signals import Array
from flightrt.identification.spectra import Complex
from flightrt.identification.steady import fit_drag
from flightrt.identification.turning import Turning, fit_turning
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3

type Starts = NDArray[np.intp]

HORIZON_S, RATES_HORIZON_S = 0.5, 0.1
_PADDING_S = 3.0
_SETTLING_S = 0.1


class Motion(NamedTuple):
    """A row for each start."""

    moved_w: Array
    velocity_w: Array
    attitude: Array
    rates_b: Array


@dataclass(frozen=True)
class Model:
    known: Known
    rotors: Parameters
    trim: Array
    drag_per_s: float
    loops: Sequence[RateLoopFit]
    turnings: Mapping[float, Turning]
    """By horizon."""

    def efforts(self, segment: Segment) -> Array:
        return _given_efforts(segment, self.known, self.rotors, self.trim)

    def roll_out(self, segment: Segment, starts: Starts, horizon_s: float) -> Motion:
        """Rates follow their set-points where the log has those, and otherwise the motors.

        Nothing that was measured after a start is used. Without a velocity or an attitude, it starts level and at rest.
        """
        given, rates_b = self.efforts(segment), segment.rates_b.values
        if segment.attitude is None or segment.velocity_w is None:
            attitude, velocity_w = Quat(), Vec3(*np.zeros((3, len(starts))))
        else:
            attitude = Quat(*segment.attitude[starts].as_quat(scalar_first=True).T)
            velocity_w = Vec3(*segment.velocity_w[starts].T)
        followed_b, changes = self.followed_b(segment), np.gradient(given, STEP_S, axis=0)
        now_b, moved_w = rates_b[starts], Vec3()
        for step in range(round(horizon_s / STEP_S)):
            rows, before_b = starts + step, now_b
            if followed_b is None:
                velocity_b = np.column_stack([*attitude.unrotate(velocity_w)])
                now_b = now_b + STEP_S * self.turnings[horizon_s].acceleration_b(
                    given[rows, 1:], changes[rows, 1:], now_b, velocity_b
                )
            else:
                now_b = followed_b[rows + 1] + (now_b - followed_b[rows]) * (1 - STEP_S / _SETTLING_S)
            thrust_w = attitude.thrust_axis() * (GRAVITY * given[rows, 0])
            change_w = (thrust_w - UP * GRAVITY - velocity_w * self.drag_per_s) * STEP_S
            moved_w, velocity_w = moved_w + (velocity_w + change_w / 2) * STEP_S, velocity_w + change_w
            attitude = attitude * Quat(1.0, *((before_b + now_b).T * STEP_S / 4))
            attitude = Quat(*(np.array([*attitude]) / np.linalg.norm([*attitude], axis=0)))
        return Motion._make([*(np.column_stack([*part]) for part in (moved_w, velocity_w, attitude)), now_b])

    def followed_b(self, segment: Segment) -> Array | None:
        """The rates that the closed loop makes of the logged set-points."""
        if not (asked := segment.rate_setpoints_b):
            return None
        return _filtered(asked.values.T, lambda s: np.array([loop.transfer(s) for loop in self.loops])).T


def fit_model(segments: Sequence[Segment], known: Known) -> Model:
    rotors, trim = fit_rotors(segments, known).best, find_trim(segments)
    torques = [_given_efforts(segment, known, rotors, trim)[:, 1:] for segment in segments]
    drag_per_s = fit_drag(segments, known.airframe).value
    turnings = {horizon_s: fit_turning(segments, torques, horizon_s) for horizon_s in (HORIZON_S, RATES_HORIZON_S)}
    return Model(known, rotors, trim, drag_per_s, fit_rate_loops(segments, known.airframe), turnings)


def _given_efforts(segment: Segment, known: Known, rotors: Parameters, trim: Array) -> Array:
    """`efforts` as the rotors give them, after their curve, delay and lag."""
    asked = efforts(segment, known, trim).transpose(2, 0, 1)
    return np.asarray(_filtered(asked, lambda s: rotors_transfer(rotors, s)).sum(axis=1).T)


def _filtered(signals: Array, transfer: Callable[[Complex], Complex]) -> Array:
    """Along the last axis, as if each had held its first value for a long time."""
    count, padding = signals.shape[-1], round(_PADDING_S / STEP_S)
    length = fft.next_fast_len(count + padding, real=True)
    padded = np.pad(signals, [(0, 0)] * (signals.ndim - 1) + [(padding, length - count - padding)], "edge")
    response = transfer(2j * np.pi * fft.rfftfreq(length, STEP_S))
    return np.asarray(fft.irfft(fft.rfft(padded) * response, length)[..., padding : padding + count])
