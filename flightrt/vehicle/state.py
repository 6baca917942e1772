"""What a link reports, and what it is sent."""

import ctypes
import math
from dataclasses import dataclass, field

from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.geometry import GRAVITY, Quat, Vec3

UNMEASURED = Vec3(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Translation:
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    age_s: Scalar = 0.0


@dataclass(frozen=True)
class Rotation:
    attitude: Quat = field(default_factory=Quat)
    rates_b: Vec3 = field(default_factory=Vec3)
    specific_force_b: Vec3 = field(default_factory=lambda: UNMEASURED)
    age_s: Scalar = 0.0


@dataclass
class State:
    """In two halves, since an autopilot sends each at its own rate and either can be lost or damaged."""

    translation: Translation = field(default_factory=Translation)
    rotation: Rotation = field(default_factory=Rotation)


@dataclass
class Pose:
    """In float64, and laid out as MuJoCo's free joint is."""

    REAL = ctypes.c_double
    position_w: Vec3 = field(default_factory=Vec3)
    attitude: Quat = field(default_factory=Quat)


@dataclass
class Command:
    """One command in both forms. The policy's kind of action decides which of them the link uses."""

    thrust_m_s2: Scalar = GRAVITY
    """Total thrust over the airframe's mass."""
    rates_b: Vec3 = field(default_factory=Vec3)
    rotors: list[Scalar] = field(default_factory=lambda: [0.0] * 4)
    """Each rotor's share of its full thrust, in the airframe's order."""

    @staticmethod
    def blank(rotors: int) -> Command:
        return Command(rotors=[0.0] * rotors)
