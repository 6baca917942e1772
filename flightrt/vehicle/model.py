"""An airframe as a record, which traced code reads."""

from dataclasses import dataclass, field

from flightrt.tracing.scalar import Scalar, maximum
from flightrt.vehicle.geometry import GRAVITY, Vec3

_QUICK_LAG_S = 0.06
MAX_SWING_G = 1.25
"""The most that the law adds to a rotor for torque, over its thrust in a hover."""


@dataclass(frozen=True)
class RotorMix:
    """One rotor's row of the mixer, with the reciprocals that would otherwise be divisions on every tick."""

    load: Scalar = 1.0
    """Its thrust in a hover, over the mean."""
    per_load: Scalar = 1.0
    roll: Scalar = 0.0
    pitch: Scalar = 0.0
    """These two are over `load`."""
    yaw: Scalar = 0.0
    per_yaw: Scalar = 0.0
    """One over the size of `yaw`."""
    turning_b: Vec3 = field(default_factory=Vec3)
    """The angular acceleration that its thrust in a hover gives."""
    per_turning: Vec3 = field(default_factory=Vec3)
    """Its part in a unit of angular acceleration about each axis, over its thrust in a hover."""


@dataclass(frozen=True)
class OwnLoop:
    """The flight law's rate loop."""

    gains_per_s: Vec3 = field(default_factory=Vec3)
    overdrive: Scalar = 1.0
    """How many times quicker it makes the rotors seem."""
    half_rise_s: Scalar = 1.0


@dataclass(frozen=True)
class Vehicle:
    mass_kg: Scalar
    inertia_kg_m2: Vec3
    coupling: Vec3
    """Of Euler's equations: each axis's acceleration for a unit product of the other two rates."""
    torque_arms_m: Vec3
    """`Allocation.arms_m`."""
    hover_turning_b: Vec3
    """About each axis, the angular acceleration that swings a rotor by all of its thrust in a hover."""
    rate_gains_per_s: Vec3
    """Of the vehicle's own rate loop, as `rate_half_rise_s` is."""
    rotors: list[RotorMix]
    own_loop: OwnLoop = field(default_factory=OwnLoop)
    rotor_thrust_n: Scalar = 1.0
    max_thrust_m_s2: Scalar = 1.0
    """With every rotor at full thrust."""
    level_share: Scalar = 1.0
    """Of `max_thrust_m_s2`, which can be had with no torque."""
    rotor_lag_s: Scalar = 1.0
    drag_n_s2_m2: Scalar = 1.0
    drag_per_s: Scalar = 1.0
    max_acceleration_rad_s2: Scalar = 1.0
    heading_per_s: Scalar = 1.0
    """The gain on heading that its yaw can follow."""
    rate_half_rise_s: Scalar = 1.0
    least_half_rise_s: Scalar = 1.0
    """However quick its rate loop is, it has no torque to lean sooner than a vehicle of this half-rise does."""
    delay_s: Scalar = 0.0

    @staticmethod
    def blank(rotors: int) -> Vehicle:
        """To trace with: only its shape means anything."""
        ones = Vec3(1.0, 1.0, 1.0)
        return Vehicle(1.0, ones, ones, ones, ones, ones, [RotorMix()] * rotors)

    @property
    def level_thrust_m_s2(self) -> Scalar:
        return self.max_thrust_m_s2 * self.level_share

    def in_hovers(self, shares: list[Scalar]) -> list[Scalar]:
        """From each rotor's share of full thrust to multiples of its thrust in a hover."""
        thrust_to_weight = self.max_thrust_m_s2 / GRAVITY
        return [share * thrust_to_weight * rotor.per_load for share, rotor in zip(shares, self.rotors, strict=True)]

    def turning_b(self, rotors_g: list[Scalar]) -> Vec3:
        """The angular acceleration from rotors that give these multiples of their thrust in a hover."""
        first, *others = (rotor.turning_b * (share - 1) for rotor, share in zip(self.rotors, rotors_g, strict=True))
        return sum(others, first)


def quickness(lag_s: Scalar) -> Scalar:
    """At most 1. Slow rotors are driven harder to hide their lag, and so need more in reserve."""
    return _QUICK_LAG_S / maximum(lag_s, _QUICK_LAG_S)
