"""How a simulated vehicle differs from its airframe file: the degraded variant, and the realistic protocol.

The figures are those of docs/simulator.md. Results are comparable only while they stay as they are.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from flightrt.tracing.scalar import Scalar

REAL_VEHICLES = ("crazyflie-brushed", "crazyflie-brushless", "x500-ordinary", "racer", "hexacopter", "heavy")
DRIFT_S = 0.2
TONE_HZ = 137.0
MAX_REALISTIC_DELAY_S = 0.012
REALISTIC_WIND = 0.5
"""Of the composite wind's strength."""


@dataclass(frozen=True)
class Noise:
    """Standard deviations on each axis, and the amplitudes of the rotors' tone."""

    position_m: Scalar = 0.0
    velocity_m_s: Scalar = 0.0
    attitude_rad: Scalar = 0.0
    rates_rad_s: Scalar = 0.0
    specific_force_m_s2: Scalar = 0.0
    redraw_s: Scalar = 0.0
    """How long the noise on position and velocity keeps each value."""
    position_drift_m: Scalar = 0.0
    velocity_drift_m_s: Scalar = 0.0
    attitude_drift_rad: Scalar = 0.0
    rates_tone_rad_s: Scalar = 0.0
    specific_force_tone_m_s2: Scalar = 0.0


@dataclass(frozen=True)
class ModelMismatch:
    """No controller is told of it."""

    noise: Noise = field(default_factory=Noise)
    mass_factor: float = 1.0
    rotor_lag_s: float | None = None
    delay_s: float = 0.0
    """By which the state reaches the controller late, on top of the airframe's own delay."""
    rotor_factors: tuple[float, ...] = ()
    """On each rotor's thrust and torque, unless they are all alike."""
    centre_of_mass: tuple[float, float] = (0.0, 0.0)
    """Forward and left, as a share of the arm."""
    inertia_factors: tuple[float, ...] = (1.0, 1.0, 1.0)
    sag_per_s: float = 0.0
    """The share of all thrust that the battery loses each second."""
    drag_per_s: float = 0.0


DEGRADED = ModelMismatch(Noise(0.002, 0.02, math.radians(0.3), 0.02, 0.5), mass_factor=1.05, rotor_lag_s=0.05)
REALISTIC_NOISE = Noise(
    position_m=0.001,
    velocity_m_s=0.01,
    rates_rad_s=0.02,
    specific_force_m_s2=0.3,
    redraw_s=0.01,
    position_drift_m=0.005,
    velocity_drift_m_s=0.03,
    attitude_drift_rad=math.radians(0.5),
    rates_tone_rad_s=0.1,
    specific_force_tone_m_s2=3.0,
)


def draw_realistic(random: np.random.Generator, rotors: int, rotor_lag_s: float, episode_s: float) -> ModelMismatch:
    off_centre, bearing = 0.03 * math.sqrt(random.random()), random.uniform(0, math.tau)
    return ModelMismatch(
        REALISTIC_NOISE,
        centre_of_mass=(off_centre * math.cos(bearing), off_centre * math.sin(bearing)),
        mass_factor=random.uniform(0.9, 1.1),
        inertia_factors=tuple(random.uniform(0.8, 1.25, 3).tolist()),
        rotor_lag_s=rotor_lag_s * random.uniform(0.8, 1.3),
        sag_per_s=random.uniform(0, 0.04) / episode_s,
        drag_per_s=random.uniform(0.05, 0.4),
        delay_s=random.uniform(0, MAX_REALISTIC_DELAY_S),
        rotor_factors=tuple(random.uniform(0.92, 1.08, rotors).tolist()),
    )
