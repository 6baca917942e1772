"""Which flight, or which figure from the user, would measure what was assumed."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from flightrt.identification.airframe import Figures
from flightrt.identification.frame import Known
from flightrt.identification.result import Advice
from flightrt.identification.segments import Segment
from flightrt.vehicle.airframe import Airframe

_INERTIAS = "roll_inertia_kg_m2", "pitch_inertia_kg_m2"
_EXCITE = "Fly `flightrt run --excite`"
_SLOW_MOTORS_S = 0.045
_LIVELY_LOG = (
    " Log the rate loop more often: in PX4 add High rate to SDLOG_PROFILE, and in ArduCopter add Fast Attitude to "
    "LOG_BITMASK."
)


def advise(figures: Figures, known: Known, segments: Sequence[Segment], unmet: Collection[str]) -> tuple[Advice, ...]:
    """`unmet` names the rotors' equations that had manoeuvres enough, and that no vehicle fits."""
    assumed = {name for name, figure in figures.items() if not figure.is_measured}
    return tuple(
        Advice(names, reason, remedy)
        for quantities, reason, remedy in _remedies(known, segments, unmet)
        if (names := tuple(name for name in quantities if name in assumed))
    )


def doubt_inertia(airframe: Airframe, figures: Figures) -> tuple[Advice, ...]:
    """Where the airframe could not be given the inertia that was fitted."""
    fitted = [figures[name].value for name in _INERTIAS]
    if np.allclose(airframe.inertia[:2], fitted, rtol=0.01, atol=0):
        return ()
    reason = "No vehicle of this mass and size turns as this one did, so the file has the nearest possible inertia."
    return (Advice(_INERTIAS, reason, "Check the rotors' places, and give them in a file with --airframe."),)


def _remedies(
    known: Known, segments: Sequence[Segment], unmet: Collection[str]
) -> Iterator[tuple[tuple[str, ...], str, str]]:
    logging = _LIVELY_LOG * all(segment.rotors.period_s > _SLOW_MOTORS_S for segment in segments)
    if not known.mass_kg.is_measured:
        yield (
            ("mass_kg", *_INERTIAS),
            "A log holds no mass, so newtons and inertia are guesses.",
            "Weigh the vehicle with its battery, and give --mass.",
        )
    if not known.arm_m.is_measured:
        told = "give the frame's shape and not its size" if known.has_layout else "do not say where the rotors are"
        yield (
            ("arm_m", *_INERTIAS),
            f"The logs {told}, so the arms are those of a usual vehicle of this mass.",
            "Measure the rotors' places, and give them in a file with --airframe.",
        )
    tilting = "rotor_lag_s", "delay_s", "roll_effectiveness_rad_s2", "pitch_effectiveness_rad_s2"
    tilting_too = _INERTIAS if known.arm_m.is_measured and known.mass_kg.is_measured else ()
    reason = "The flight has too little quick rolling and pitching that was asked for, and feedback hides the rotors."
    remedy = f"{_EXCITE}, or 20 s of sharp roll and pitch stick in a stabilised mode.{logging}"
    if "roll" in unmet and "pitch" in unmet:
        reason = "The vehicle does not roll or pitch as its motors' signals say that it should."
        remedy = f"Check the motors' order and the gyro's axes. If they are right, gusts hid the rotors. {_EXCITE}."
    yield (*tilting, *tilting_too), reason, remedy
    yield (
        ("thrust_to_weight", "curve"),
        "Thrust changed too little to show its curve, so full thrust is extrapolated from the hover.",
        f"{_EXCITE}, or a few sharp climbs and drops.",
    )
    yield (
        ("yaw_effectiveness_rad_s2",),
        "The flight has too few quick turns.",
        f"{_EXCITE}, or sharp yaw stick in both directions.",
    )
    if any(segment.rate_setpoints_b for segment in segments):
        reason, remedy = "The rate set-points were too gentle, or logged too slowly, to show the rate loop.", logging
    else:
        reason, remedy = "The logs hold no rate set-points.", ""
    yield ("rate_half_rise_s", "yaw_half_rise_s"), reason, f"{_EXCITE}.{remedy}"
    yield (
        ("drag_per_s",),
        "The logs have too little speed, or no steady estimate of it, to tell drag from wind.",
        "Fly back and forth at 3 m/s or more in calm air, with velocity and attitude logged.",
    )
    yield ("imbalance",), "The logs give every motor the same signal.", "Log each motor's own."
    yield ("sag_per_minute",), "The flight is too short to show the battery's sag.", "Hover for a minute or more."
    yield (
        ("gyro_noise_rad_s", "accelerometer_noise_m_s2"),
        "The IMU was logged too slowly to tell its noise from motion.",
        "Log it at 100 Hz or more.",
    )
    yield (
        ("yaw_inertia_kg_m2", "yaw_torque_m"),
        "Any flight shows only the ratio of these two, which is all that flying depends on.",
        "To know each, measure the rotors' torque on a thrust stand.",
    )
