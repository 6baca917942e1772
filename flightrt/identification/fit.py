"""From flight records to an airframe, with how well each of its figures is known."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from flightrt.identification.advice import advise, doubt_inertia
from flightrt.identification.airframe import Figures, build_airframe, rotor_figures
from flightrt.identification.estimates import Estimate
from flightrt.identification.frame import Known, gather_known
from flightrt.identification.held_out import predict_held_out
from flightrt.identification.rate_loop import fit_rate_loops
from flightrt.identification.result import Identification, NoAirframe
from flightrt.identification.rotors import fit_rotors
from flightrt.identification.segments import MIN_SEGMENT_S, Segment, find_spans, to_segments
from flightrt.identification.signals import FlightRecord
from flightrt.identification.steady import fit_drag, fit_hover, fit_noise
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY

_THRUSTS_G = 0.7, 3.0
_HOVER_SIGNALS = 0.05, 0.98
_MOST_OFF_CENTRE = 0.3  # of the lever. In yaw there is no such limit, since twisted arms do fly.
_APART = 1.15
"""The gap between two intervals that a battery's charge and the weather do not explain."""
_OF_THE_VEHICLE = {
    "hover_signal": "hover signal",
    "rotor_lag_s": "rotor lag",
    "roll_effectiveness_rad_s2": "roll effectiveness",
    "pitch_effectiveness_rad_s2": "pitch effectiveness",
}


def identify(records: Sequence[FlightRecord], mass_kg: float | None, start: Airframe | None) -> Identification:
    """`start` gives the rotors' places, and first guesses. Raises `NoAirframe` where the records give none."""
    if not (segments := to_segments(find_spans(records), records)):
        raise NoAirframe(
            f"The logs have no stretch of {MIN_SEGMENT_S:g} s in the air",
            "Give the log of a longer flight, with the motors, the gyro and the accelerometer at 5 Hz or more",
        )
    known = gather_known(records, mass_kg, start)
    segments = _flown_freely(segments, known)
    _check_one_vehicle(records, segments, known)

    figures, unmet = _fit_rotor_figures(segments, known)
    (roll, pitch, yaw), steps = zip(*(loop.respond() for loop in fit_rate_loops(segments, known.airframe)), strict=True)
    figures |= {
        "rate_half_rise_s": _mean(roll, pitch),
        "yaw_half_rise_s": yaw,
        "drag_per_s": fit_drag(segments, known.airframe),
        "gyro_noise_rad_s": fit_noise("gyro", [segment.logged.rates_b for segment in segments]),
        "accelerometer_noise_m_s2": fit_noise("force", [segment.logged.specific_force_b for segment in segments]),
    }
    flew_own_loop = all(record.frame.has_own_rate_loop for record in records)
    airframe = build_airframe(figures, known, keeps_rate_loop=flew_own_loop)
    return Identification(
        airframe,
        doubt_inertia(airframe, figures) + advise(figures, known, segments, unmet),
        predict_held_out(segments, known),
        steps,
        sum(segment.span.duration_s for segment in segments),
    )


def _fit_rotor_figures(segments: Sequence[Segment], known: Known) -> tuple[Figures, tuple[str, ...]]:
    """And the names of the equations that no vehicle meets."""
    rotors = fit_rotors(segments, known)
    period_s = float(np.median([segment.rotors.period_s for segment in segments]))
    return rotor_figures(rotors, fit_hover(segments, known.airframe), known, period_s), rotors.unmet


def _check_one_vehicle(records: Sequence[FlightRecord], segments: Sequence[Segment], known: Known) -> None:
    """Two vehicles fitted together would give narrow intervals around a third, which is neither."""
    if len(numbers := sorted({segment.span.record for segment in segments})) < 2:
        return
    alone = [
        (records[number].name, _fit_rotor_figures([each for each in segments if each.span.record == number], known)[0])
        for number in numbers
    ]
    for key, words in _OF_THE_VEHICLE.items():
        measured = [(name, figures[key].interval) for name, figures in alone if figures[key].is_measured]
        for (name, less), (other, more) in permutations(measured, 2):
            if more.low > _APART * less.high:
                raise NoAirframe(
                    f"{name} and {other} are not of one vehicle at one mass: "
                    f"the {words} is {more.value / less.value:.2f} times as large in the second",
                    "Identify each from its own logs",
                )


def _mean(roll: Estimate, pitch: Estimate) -> Estimate:
    """Their errors have the same causes, so they are taken to go together."""
    return Estimate((np.sort(roll.draws) + np.sort(pitch.draws)) / 2, roll.is_measured and pitch.is_measured)


def _flown_freely(segments: Sequence[Segment], known: Known) -> list[Segment]:
    faults = [_fault(segment, known) for segment in segments]
    if all(faults) and faults[0]:
        raise faults[0]
    return [segment for segment, fault in zip(segments, faults, strict=True) if not fault]


def _fault(segment: Segment, known: Known) -> NoAirframe | None:
    """Why its means cannot be those of a multirotor in free flight."""
    thrust_g, signals = segment.thrust_m_s2.values.mean() / GRAVITY, segment.rotors.values.mean(axis=0)
    if not _THRUSTS_G[0] < thrust_g < _THRUSTS_G[1]:
        return NoAirframe(
            f"The accelerometer reads {thrust_g:.2g} g along the rotors' axis, where a flight has about 1",
            "Check that it is in m/s², with z up",
        )
    for rotor, signal in enumerate(signals, 1):
        if not _HOVER_SIGNALS[0] < signal < _HOVER_SIGNALS[1]:
            return NoAirframe(
                f"Rotor {rotor} has a mean signal of {signal:.2g}, with which no multirotor steers",
                "Check that the motors' signals run from 0 to 1, and that every motor was working",
            )
    allocation = known.airframe.allocation
    # The thrust curve is not known yet, so the mean of its two extremes is taken.
    thrusts = np.array([signals, signals**2])
    off_centre = thrusts @ allocation.matrix[1:3].T / known.levers_m[:2] / thrusts.sum(axis=1, keepdims=True)
    if abs(off_centre).mean(axis=0).max() > _MOST_OFF_CENTRE:
        return NoAirframe(
            "One side's motors work far harder than the other's, so the vehicle was on the ground or tethered",
            "Give the log of a free flight",
        )
    return None
