"""A fitted model flown from logged states on the logged commands, many starts at a time."""

from collections.abc import Callable, Sequence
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

HISTORY_S = 1.0
"""How far back a rollout looks for the wind and whatever else the model lacks, which it then takes to last."""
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
    turning: Turning

    def efforts(self, segment: Segment) -> Array:
        return _given_efforts(segment, self.known, self.rotors, self.trim)

    def roll_out(self, segment: Segment, starts: Starts, horizon_s: float, looks_back: bool = True) -> Motion:
        """Rates follow their set-points where the log has those, and otherwise the motors.

        Nothing that was measured after a start is used. Without a velocity or an attitude, it starts level and at rest.
        """
        given, rates_b = self.efforts(segment), segment.rates_b.values
        if segment.attitude is None or segment.velocity_w is None:
            attitude, velocity_w, pushed_w = Quat(), Vec3(*np.zeros((3, len(starts)))), Vec3()
        else:
            attitude = Quat(*segment.attitude[starts].as_quat(scalar_first=True).T)
            velocity_w = Vec3(*segment.velocity_w[starts].T)
            pushed_w = Vec3(*self._unexplained_w(segment, given[:, 0], starts).T * looks_back)
        followed_b = self._followed_b(segment)
        turning = self.turning.begin(given[:, 1:], rates_b, starts, looks_back)
        now_b, moved_w = rates_b[starts], Vec3()
        for step in range(round(horizon_s / STEP_S)):
            rows, before_b = starts + step, now_b
            if followed_b is None:
                now_b = now_b + STEP_S * turning(rows, now_b, np.column_stack([*attitude.unrotate(velocity_w)]))
            else:
                now_b = followed_b[rows + 1] + (now_b - followed_b[rows]) * (1 - STEP_S / _SETTLING_S)
            thrust_w = attitude.thrust_axis() * (GRAVITY * given[rows, 0])
            change_w = (thrust_w - UP * GRAVITY - velocity_w * self.drag_per_s + pushed_w) * STEP_S
            moved_w, velocity_w = moved_w + (velocity_w + change_w / 2) * STEP_S, velocity_w + change_w
            attitude = attitude * Quat(1.0, *((before_b + now_b).T * STEP_S / 4))
            attitude = Quat(*(np.array([*attitude]) / np.linalg.norm([*attitude], axis=0)))
        return Motion(*(np.column_stack([*part]) for part in (moved_w, velocity_w, attitude)), now_b)

    def _followed_b(self, segment: Segment) -> Array | None:
        if not (asked := segment.rate_setpoints_b):
            return None
        return _filtered(asked.values.T, lambda s: np.array([loop.transfer(s) for loop in self.loops])).T

    def _unexplained_w(self, segment: Segment, thrust_g: Array, starts: Starts) -> Array:
        assert segment.attitude is not None and segment.velocity_w is not None
        thrust_w = segment.attitude.as_matrix()[:, :, 2] * thrust_g[:, None] * GRAVITY
        modelled_w = thrust_w - [0.0, 0.0, GRAVITY] - self.drag_per_s * segment.velocity_w
        missed_w = segment.velocity_w - (np.cumsum(modelled_w, axis=0) - modelled_w / 2) * STEP_S
        return np.asarray((missed_w[starts] - missed_w[starts - round(HISTORY_S / STEP_S)]) / HISTORY_S)


def fit_model(segments: Sequence[Segment], known: Known) -> Model:
    rotors, trim = fit_rotors(segments, known).best, find_trim(segments)
    torques = [_given_efforts(segment, known, rotors, trim)[:, 1:] for segment in segments]
    drag_per_s = max(fit_drag(segments, known.airframe).value, 0.0)
    return Model(known, rotors, trim, drag_per_s, fit_rate_loops(segments), fit_turning(segments, torques))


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
