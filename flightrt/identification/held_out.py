"""How well a model of the first part of a flight predicts the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flightrt.identification.frame import Known
from flightrt.identification.observer import HISTORY_S, fit_gains, innovations
from flightrt.identification.result import Prediction
from flightrt.identification.rollouts import HORIZON_S, RATES_HORIZON_S, Model, Starts, fit_model
from flightrt.identification.segments import STEP_S, Segment, integral
from flightrt.identification.signals import Array
from flightrt.vehicle.geometry import GRAVITY

_HELD_SHARE = 0.3
_STRIDE_S = 0.05
_SMOOTHING_S = 0.05  # which leaves out the vibration that no command explains
_WORLD, _BODY = ("x", "y", "z"), ("roll", "pitch", "yaw")


def predict_held_out(segments: Sequence[Segment], known: Known) -> tuple[Prediction, ...]:
    fitted, held = _split(segments)
    if not (fitted and held):
        return ()
    model = fit_model(fitted, known)
    # Segments of several logs follow one another on the first one's clock.
    begins_s = held[0].times_s[0] + np.cumsum([0.0, *(segment.span.duration_s for segment in held)])
    gains, found = _fit_observer(model, fitted), dict[str, list[Prediction]]()
    for segment, begin_s in zip(held, begins_s, strict=False):
        for part in (*_predict_travel(model, gains, segment), *_predict_imu(model, segment)):
            found.setdefault(part.name, []).append(replace(part, times_s=part.times_s - segment.times_s[0] + begin_s))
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


def _travel(model: Model, segment: Segment) -> tuple[Array, list[Prediction]] | None:
    """The observer's innovations, and position and velocity by the model alone."""
    position_w, velocity_w, logged = segment.position_w, segment.velocity_w, segment.logged.velocity_w
    if segment.attitude is None or position_w is None or velocity_w is None or logged is None:
        return None
    starts, ends = _windows(segment, logged.times_s, HORIZON_S)
    motion = model.roll_out(segment, starts, HORIZON_S)
    places_w = (
        position_w[ends],
        position_w[starts] + motion.moved_w,
        position_w[starts] + HORIZON_S * velocity_w[starts],
    )
    speeds_w = velocity_w[ends], motion.velocity_w, velocity_w[starts]
    return innovations(model, segment, starts, motion), [
        Prediction(name, unit, _WORLD, HORIZON_S, segment.times_s[ends], *rows, "constant velocity")
        for name, unit, rows in (("position", "m", places_w), ("velocity", "m/s", speeds_w))
    ]


def _fit_observer(model: Model, segments: Sequence[Segment]) -> list[Array]:
    if not (travels := [travel for segment in segments if (travel := _travel(model, segment))]):
        return []
    signs, predictions = zip(*travels, strict=True)
    quantities = zip(*predictions, strict=True)
    return [fit_gains(signs, [part.truth - part.predicted for part in parts]) for parts in quantities]


def _predict_travel(model: Model, gains: Sequence[Array], segment: Segment) -> Iterator[Prediction]:
    if travel := _travel(model, segment):
        signs, predictions = travel
        for prediction, gain in zip(predictions, gains, strict=False):
            yield replace(prediction, predicted=prediction.predicted + (signs * gain).sum(axis=2))


def _predict_imu(model: Model, segment: Segment) -> Iterator[Prediction]:
    times_s, rates_b = segment.times_s, segment.rates_b.values
    starts, ends = _windows(segment, segment.logged.rates_b.times_s, RATES_HORIZON_S)
    turns_b = rates_b[ends], model.roll_out(segment, starts, RATES_HORIZON_S).rates_b, rates_b[starts]
    yield Prediction("body rates", "rad/s", _BODY, RATES_HORIZON_S, times_s[ends], *turns_b, "constant rates")

    starts, ends = _windows(segment, segment.logged.specific_force_b.times_s, HORIZON_S)
    felt, given = segment.thrust_m_s2.values[:, None], GRAVITY * model.efforts(segment)[:, :1]
    corrected = _mean_before(given, ends, _SMOOTHING_S) + _mean_before(felt - given, starts, HISTORY_S)
    thrusts = _mean_before(felt, ends, _SMOOTHING_S), corrected, _mean_before(felt, starts, HISTORY_S)
    yield Prediction("thrust", "m/s²", ("up",), HORIZON_S, times_s[ends], *thrusts, "constant thrust")


def _mean_before(values: Array, rows: Starts, duration_s: float) -> Array:
    total = integral(values)
    return np.asarray((total[rows] - total[rows - round(duration_s / STEP_S)]) / duration_s)


def _windows(segment: Segment, logged_s: Array, horizon_s: float) -> tuple[Starts, Starts]:
    """Each starts where a sample was logged, so that no later one is interpolated into its state."""
    steps = round(horizon_s / STEP_S)
    starts = np.round((logged_s - segment.times_s[0]) / STEP_S).astype(np.intp)
    starts = starts[(starts >= HISTORY_S / STEP_S) & (starts + steps < len(segment.times_s))]
    starts = starts[np.unique(starts // round(_STRIDE_S / STEP_S), return_index=True)[1]]
    return starts, starts + steps


def _joined(parts: Sequence[Prediction]) -> Prediction:
    rows: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("times_s", "truth", "predicted", "baseline")
    }
    return replace(parts[0], **rows)
