"""How well a model of the first part of a flight predicts the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from flightrt.identification.frame import Known
from flightrt.identification.result import Prediction
from flightrt.identification.rollouts import HISTORY_S, Model, Starts, fit_model
from flightrt.identification.segments import STEP_S, Segment
from flightrt.identification.signals import Array
from flightrt.vehicle.geometry import GRAVITY

HORIZON_S, _RATES_HORIZON_S = 0.5, 0.1
_HELD_SHARE = 0.3
_STRIDE_S = 0.05
_THRUST_STEPS = 10
_WORLD, _BODY = ("x", "y", "z"), ("roll", "pitch", "yaw")


def predict_held_out(segments: Sequence[Segment], known: Known) -> tuple[Prediction, ...]:
    fitted, held = _split(segments)
    if not (fitted and held):
        return ()
    model, found, offset_s = fit_model(fitted, known), dict[str, list[Prediction]](), 0.0
    for segment in held:
        # Segments of several logs follow one another on the first one's clock.
        offset_s = offset_s or segment.times_s[0]
        for part in _predict(model, segment):
            found.setdefault(part.name, []).append(replace(part, times_s=part.times_s - segment.times_s[0] + offset_s))
        offset_s += segment.span.duration_s
    return tuple(map(_joined, found.values()))


def _split(segments: Sequence[Segment]) -> tuple[list[Segment], list[Segment]]:
    fitted, held = [], []
    left_s = (1 - _HELD_SHARE) * sum(segment.span.duration_s for segment in segments)
    for segment in segments:
        span = segment.span
        cut_s, left_s = span.start_s + np.clip(left_s, 0, span.duration_s), left_s - span.duration_s
        fitted.append(segment.part(span.start_s, cut_s))
        held.append(segment.part(cut_s, span.end_s))
    return [part for part in fitted if part], [part for part in held if part]


def _predict(model: Model, segment: Segment) -> Iterator[Prediction]:
    times_s, rates_b = segment.times_s, segment.rates_b.values
    if segment.attitude is not None and (velocity_w := segment.velocity_w) is not None:
        assert segment.logged.velocity_w
        starts, ends = _windows(segment, segment.logged.velocity_w.times_s, HORIZON_S)
        motion, steady = model.roll_out(segment, starts, HORIZON_S), "constant velocity"
        logged = segment.logged.position_w
        position_w = logged.at(times_s) if logged else (np.cumsum(velocity_w, axis=0) - velocity_w / 2) * STEP_S
        places_w = position_w[starts] + motion.moved_w, position_w[starts] + HORIZON_S * velocity_w[starts]
        yield Prediction("position", "m", _WORLD, HORIZON_S, times_s[ends], position_w[ends], *places_w, steady)
        speeds_w = velocity_w[ends], motion.velocity_w, velocity_w[starts]
        yield Prediction("velocity", "m/s", _WORLD, HORIZON_S, times_s[ends], *speeds_w, steady)

    starts, ends = _windows(segment, segment.logged.rates_b.times_s, _RATES_HORIZON_S)
    turns_b = rates_b[ends], model.roll_out(segment, starts, _RATES_HORIZON_S).rates_b, rates_b[starts]
    yield Prediction("body rates", "rad/s", _BODY, _RATES_HORIZON_S, times_s[ends], *turns_b, "constant rates")

    # Means over a few steps leave out the vibration, which no command explains.
    rows = ends[:, None] - np.arange(_THRUST_STEPS)
    felt, given = (
        thrust[rows].mean(axis=1, keepdims=True)
        for thrust in (segment.thrust_m_s2.values, GRAVITY * model.efforts(segment)[:, 0])
    )
    yield Prediction("thrust", "m/s²", ("up",), 0.0, times_s[ends], felt, given, np.full_like(felt, GRAVITY), "a hover")


def _windows(segment: Segment, logged_s: Array, horizon_s: float) -> tuple[Starts, Starts]:
    """Each starts where a sample was logged, so that no later one is interpolated into its state."""
    steps = round(horizon_s / STEP_S)
    starts = np.round((logged_s - segment.times_s[0]) / STEP_S).astype(np.intp)
    starts = starts[(starts >= HISTORY_S / STEP_S) & (starts + steps < len(segment.times_s))]
    starts = starts[np.unique(starts // round(_STRIDE_S / STEP_S), return_index=True)[1]]
    return starts, starts + steps


def _joined(parts: Sequence[Prediction]) -> Prediction:
    names = "times_s", "truth", "predicted", "baseline"
    return replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
