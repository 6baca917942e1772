"""What `flightrt identify` found, as a page, and as the tables that the terminal shares with it."""

from collections.abc import Sequence

import numpy as np

from flightrt.identification.result import Advice, Identification, Prediction, StepResponse
from flightrt.identification.signals import FlightRecord
from flightrt.reports import page, plots
from flightrt.reports.page import Html

# In words, with the unit that each is shown in and its size.
_QUANTITIES = {
    "mass_kg": ("Mass", "kg", 1.0),
    "arm_m": ("Arm", "m", 1.0),
    "thrust_to_weight": ("Thrust to weight", "", 1.0),
    "hover_signal": ("Hover signal", "", 1.0),
    "curve": ("Thrust curve", "", 1.0),
    "rotor_lag_s": ("Rotor lag", "ms", 1e-3),
    "delay_s": ("Delay", "ms", 1e-3),
    "roll_inertia_kg_m2": ("Roll inertia", "kg m²", 1.0),
    "pitch_inertia_kg_m2": ("Pitch inertia", "kg m²", 1.0),
    "yaw_inertia_kg_m2": ("Yaw inertia", "kg m²", 1.0),
    "yaw_torque_m": ("Yaw torque over thrust", "m", 1.0),
    "roll_effectiveness_rad_s2": ("Roll effectiveness", "rad/s²", 1.0),
    "pitch_effectiveness_rad_s2": ("Pitch effectiveness", "rad/s²", 1.0),
    "yaw_effectiveness_rad_s2": ("Yaw effectiveness", "rad/s²", 1.0),
    "rate_half_rise_s": ("Roll and pitch half-rise", "ms", 1e-3),
    "yaw_half_rise_s": ("Yaw half-rise", "ms", 1e-3),
    "drag_per_s": ("Drag", "/s", 1.0),
    "imbalance": ("Imbalance", "%", 1e-2),
    "sag_per_minute": ("Battery sag", "% a minute", 1e-2),
    "gyro_noise_rad_s": ("Gyro noise", "rad/s", 1.0),
    "accelerometer_noise_m_s2": ("Accelerometer noise", "m/s²", 1.0),
}


def verdict(found: Identification) -> tuple[str, str]:
    """Words, and their tone."""
    measured = sum(interval.basis == "measured" for interval in found.values.values())
    words = f"Measured {measured} of {len(found.values)} figures, from {found.fitted_s:,.0f} s of flight"
    needed = ("thrust_to_weight", "rotor_lag_s", "roll_effectiveness_rad_s2", "pitch_effectiveness_rad_s2")
    if all(found.values[name].basis == "measured" for name in needed):
        return words, "good"
    return f"{words}. Some that flying depends on are assumed", "doubtful"


def sources(records: Sequence[FlightRecord], skipped: Sequence[str]) -> list[tuple[str, str]]:
    rows = []
    for record in records:
        stretches = f", in {count:,} stretches" if (count := len(record.stretches)) > 1 else ""
        rows.append(
            ("Log", " ".join([f"{record.name}: {record.airborne_s:,.0f} s in the air{stretches}.", *record.notes]))
        )
    return rows + [("Left out", reason) for reason in skipped]


def values_table(found: Identification) -> page.Table:
    rows = []
    for name, interval in found.values.items():
        label, unit, size = _QUANTITIES[name]
        value, low, high = (_figure(part / size) for part in (interval.value, interval.low, interval.high))
        rows.append((f"{label}, {unit}" if unit else label, value, f"{low} to {high}", interval.basis))
    tones = ["good" if row[-1] == "measured" else "doubtful" for row in rows]
    return page.Table(("", "Value", "90% interval", "Basis"), rows, tones=tones)


def predictions_table(found: Identification) -> page.Table:
    rows = [
        (
            f"{one.name.capitalize()}{_ahead(one)}, {one.unit}",
            one.baseline_name,
            *map(_figure, (one.error, one.baseline_error)),
            f"{one.error_ratio:.2f}",
        )
        for one in found.predictions
    ]
    tones = ["good" if one.error_ratio < 1 else "bad" for one in found.predictions]
    return page.Table(
        ("", "Baseline", "Model's error", "Baseline's", "Ratio"), rows, "RMS error on held-out flight", 2, tones
    )


def advice_line(advice: Advice) -> str:
    labels = ", ".join(_QUANTITIES[name][0].lower() for name in advice.quantities)
    return f"{labels.capitalize()}: {advice.reason} {advice.remedy}"


def identification_page(found: Identification, records: Sequence[FlightRecord], skipped: Sequence[str]) -> Html:
    airframe = found.airframe
    frame = ("Rotors", f"{airframe.rotor_count}: {airframe.allocation}")
    nothing_held_out = page.element("p", "The flight is too short to hold a part of it out.", class_="muted")
    return page.page(
        f"Airframe {airframe.name}",
        page.verdict(*verdict(found)),
        page.facts([*sources(records, skipped), frame, ("Mass", f"{airframe.mass_kg:g} kg")]),
        page.section("Values", page.table(values_table(found))),
        page.section("How to measure what was assumed", page.bullets([advice_line(one) for one in found.advice])),
        page.section(
            "Prediction against held-out flight",
            page.table(predictions_table(found)) or nothing_held_out,
            *map(_prediction_figure, found.predictions),
        ),
        page.section("Step responses of the rate loop", *map(_step_figure, found.step_responses)),
    )


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 999.5 else f"{value:,.0f}"


def _ahead(prediction: Prediction) -> str:
    return f" {prediction.horizon_s:g} s ahead" if prediction.horizon_s else ""


def _prediction_figure(prediction: Prediction) -> Html:
    """Less the baseline, since beside a whole flight's motion a good prediction and a poor one look alike."""
    if not len(prediction.times_s):
        return Html()
    # Stretches, which may come from several logs, go end to end.
    steps_s = np.diff(prediction.times_s)
    usual_s = np.median(abs(steps_s)) if len(steps_s) else 0.0
    times_s = np.cumulative_sum(np.where((steps_s > 0) & (steps_s < 1), steps_s, usual_s), include_initial=True)
    timeline = plots.Timeline(times_s)
    flown, predicted = (prediction.truth - prediction.baseline).T, (prediction.predicted - prediction.baseline).T
    charts = [
        timeline.plot(
            f"{prediction.name}, {axis}, {prediction.unit}",
            [plots.Series("flown", flown[index], tone=1), plots.Series("predicted", predicted[index], tone=0)],
            height=170,
        )
        for index, axis in enumerate(prediction.axes)
    ]
    caption = f"{prediction.name.capitalize()}{_ahead(prediction)}, less what {prediction.baseline_name} gives."
    return page.figure(timeline.linked(*charts), caption)


def _step_figure(step: StepResponse) -> Html:
    curve = plots.Series(step.axis, step.response, step.times_s, band=(step.low, step.high))
    chart = plots.lines(f"Step in {step.axis}", [curve], "time, s", f"{step.axis} rate", limits={"set-point": 1.0})
    half = step.half_rise_s
    rise = f"{1e3 * half.value:.0f} ms ({1e3 * half.low:.0f} to {1e3 * half.high:.0f})"
    return page.figure(chart, f"{step.axis.capitalize()}, with its 90% band. The half-rise is {rise}, {half.basis}.")
