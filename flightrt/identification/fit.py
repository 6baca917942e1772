"""From flight records to an airframe, with how well each of its figures is known."""

from collections.abc import Sequence

import numpy as np

from flightrt.identification.advice import advise
from flightrt.identification.airframe import build_airframe, rotor_figures
from flightrt.identification.estimates import Estimate
from flightrt.identification.frame import gather_known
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


def identify(records: Sequence[FlightRecord], mass_kg: float | None, start: Airframe | None) -> Identification:
    """`start` gives the rotors' places, and first guesses. Raises `NoAirframe` where the records give none."""
    if not (segments := to_segments(find_spans(records), records)):
        raise NoAirframe(
            f"The logs have no stretch of {MIN_SEGMENT_S:g} s in the air",
            "Give the log of a longer flight, with the motors, the gyro and the accelerometer at 5 Hz or more",
        )
    known = gather_known(records, mass_kg, start)
    _check_flight(segments, records)

    rotors = fit_rotors(segments, known)
    figures = rotor_figures(rotors, fit_hover(segments, known.airframe), known)
    (roll, pitch, yaw), steps = zip(*(loop.respond() for loop in fit_rate_loops(segments, known.airframe)), strict=True)
    figures |= {
        "rate_half_rise_s": _mean(roll, pitch),
        "yaw_half_rise_s": yaw,
        "drag_per_s": fit_drag(segments, known.airframe),
        "gyro_noise_rad_s": fit_noise("gyro", [segment.logged.rates_b for segment in segments]),
        "accelerometer_noise_m_s2": fit_noise("force", [segment.logged.specific_force_b for segment in segments]),
    }
    flew_own_loop = all(record.frame.has_own_rate_loop for record in records)
    return Identification(
        build_airframe(figures, known, keeps_rate_loop=flew_own_loop),
        advise(figures, known, segments, rotors.unmet),
        predict_held_out(segments, known),
        steps,
        sum(segment.span.duration_s for segment in segments),
    )


def _mean(roll: Estimate, pitch: Estimate) -> Estimate:
    """Their errors have the same causes, so they are taken to go together."""
    return Estimate((np.sort(roll.draws) + np.sort(pitch.draws)) / 2, roll.is_measured and pitch.is_measured)


def _check_flight(segments: Sequence[Segment], records: Sequence[FlightRecord]) -> None:
    names = ", ".join(record.name for record in records)
    thrust_g = np.mean([segment.thrust_m_s2.values.mean() for segment in segments]) / GRAVITY
    if not _THRUSTS_G[0] < thrust_g < _THRUSTS_G[1]:
        raise NoAirframe(
            f"The accelerometer in {names} reads {thrust_g:.2g} g along the rotors' axis, where a flight has about 1",
            "Check that it is in m/s², with z up",
        )
    for rotor, signal in enumerate(np.mean([segment.rotors.values.mean(axis=0) for segment in segments], axis=0), 1):
        if not _HOVER_SIGNALS[0] < signal < _HOVER_SIGNALS[1]:
            raise NoAirframe(
                f"Rotor {rotor} in {names} has a mean signal of {signal:.2g}, with which no multirotor steers",
                "Check that the motors' signals run from 0 to 1, and that every motor was working",
            )
