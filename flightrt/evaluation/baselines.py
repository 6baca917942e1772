"""The two PIDs that actors are compared with. Each stands where a per-rotor actor's network would.

benchmarks/tune_baselines.py found their gains, on validation seeds.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol

from flightrt.control.estimator import Estimate, Present, smoothing
from flightrt.control.law import hover_command
from flightrt.control.pid import Gains, cascade, hold_heading
from flightrt.control.setpoint import Setpoint
from flightrt.policies.action import Action, Thrust
from flightrt.policies.contract import Contract
from flightrt.policies.terms import Term
from flightrt.tracing.scalar import Scalar, clip, maximum, minimum
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3
from flightrt.vehicle.mixer import track_rates
from flightrt.vehicle.model import OwnLoop, Vehicle

RATE_HZ = 500.0


@dataclass
class Sight:
    """The observation of `baseline_contract`. Position and velocity are from the set-point."""

    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    attitude: Quat = field(default_factory=Quat)
    rates_b: Vec3 = field(default_factory=Vec3)
    specific_force_b: Vec3 = field(default_factory=Vec3)
    disturbance_w: Vec3 = field(default_factory=Vec3)
    path_acceleration_w: Vec3 = field(default_factory=Vec3)
    path_jerk_w: Vec3 = field(default_factory=Vec3)
    path_snap_w: Vec3 = field(default_factory=Vec3)
    heading_rate_rad_s: Scalar = 0.0
    rotors_g: list[Scalar] = field(default_factory=list)

    def estimate(self) -> Estimate:
        return Estimate(now=Present(self.position_w, self.velocity_w, self.attitude, self.rates_b))


class Baseline(Protocol):
    """A dataclass of its gains and its memory."""

    BALANCED: ClassVar[bool]
    """It has the law's observer of imbalance."""
    FEEDS_FORWARD: ClassVar[bool]
    """By itself. Otherwise it flies in the path's frame, and the law adds what the path asks."""

    def rotors(self, vehicle: Vehicle, sight: Sight) -> list[Scalar]: ...


def baseline_contract(airframe: Airframe, balanced: bool, feeds_forward: bool = False) -> Contract:
    return Contract(
        format=2,
        rate_hz=RATE_HZ,
        airframe=airframe,
        feed_forward=not feeds_forward,
        observation=(
            Term(quantity="position_error", frame="world"),
            Term(quantity="velocity", frame="world"),
            Term(quantity="quaternion"),
            Term(quantity="rates", frame="body"),
            Term(quantity="specific_force", frame="body"),
            Term(quantity="disturbance", frame="world"),
            Term(quantity="path_acceleration", frame="world"),
            Term(quantity="path_jerk", frame="world"),
            Term(quantity="path_snap", frame="world"),
            Term(quantity="heading_rate"),
            Term(quantity="rotor_thrust", offset=1.0),
        ),
        action=Action(
            kind="rotors",
            outputs=airframe.allocation.names,  # type: ignore[arg-type]
            range=(0.0, 1.0),
            thrust=Thrust(unit="full_thrust", range=(0.0, 1.0)),
            balanced=balanced or None,
        ),
    )


_QUICK_ROTOR_LAG_S = 0.03
_SHARP_GAINS = Gains(
    half_rise_s=0.06,
    position_per_s=2.5,
    velocity_per_s=13.0,
    height_per_s=4.02,
    climb_per_s=8.28,
    attitude_per_s=9.57,
    max_speed_m_s=1.5,
    max_rate_rad_s=15.1,
    max_lean=2.03,
    climb_share=0.15,
    urgency_per_g=0.282,
    braking_share=0.908,
)


@dataclass
class SharpPid:
    """The fallback's own cascade, tuned to score, with the rotors in its hands and an observer on the accelerometer."""

    BALANCED: ClassVar[bool] = True
    FEEDS_FORWARD: ClassVar[bool] = False
    gains: Gains = _SHARP_GAINS
    overdrive: Scalar = 2.79
    """It drives the rotors against their lag until they seem this many times quicker than `_QUICK_ROTOR_LAG_S`."""
    rate_gain_share: Scalar = 0.402
    """Of the gain that rotors so quickened would have."""
    observer_lag_s: Scalar = 0.00441
    disturbance_w: Vec3 = field(default_factory=Vec3)

    def rotors(self, vehicle: Vehicle, sight: Sight) -> list[Scalar]:
        thrust_m_s2 = (
            GRAVITY
            * sum(rotor_g * rotor.load for rotor_g, rotor in zip(sight.rotors_g, vehicle.rotors, strict=True))
            / len(vehicle.rotors)
        )
        unexplained_w = sight.attitude.rotate(sight.specific_force_b - UP * thrust_m_s2)
        self.disturbance_w += (unexplained_w - self.disturbance_w) * smoothing(1 / RATE_HZ, self.observer_lag_s)
        estimate = replace(sight.estimate(), disturbance_w=self.disturbance_w)
        boost = maximum(vehicle.rotor_lag_s * self.overdrive / _QUICK_ROTOR_LAG_S, 1.0)
        quicker = self.rate_gain_share * boost
        told = replace(vehicle, own_loop=OwnLoop(), rate_gains_per_s=vehicle.rate_gains_per_s * quicker)
        pace = minimum(self.gains.half_rise_s * quicker / vehicle.rate_half_rise_s, 1.0)
        wanted = track_rates(told, *cascade(self.gains, told, estimate, Setpoint(), pace), sight.rates_b)
        hovers = hover_command(vehicle).rotors
        return [
            clip(now * hover + (share - now * hover) * boost, 0.0, 1.0)
            for share, now, hover in zip(wanted, sight.rotors_g, hovers, strict=True)
        ]


@dataclass
class SoftPid:
    """A textbook P-I-D on position over proportional attitude and rate loops, with no observer."""

    BALANCED: ClassVar[bool] = False
    FEEDS_FORWARD: ClassVar[bool] = False
    proportional_per_s2: Scalar = 14.0
    derivative_per_s: Scalar = 3.6
    integral_per_s3: Scalar = 1.0
    attitude_per_s: Scalar = 5.5
    rate_per_s: Scalar = 15.0
    max_lean: Scalar = 0.53
    """The tangent of the largest tilt that it asks for."""
    integral_w: Vec3 = field(default_factory=Vec3)

    def rotors(self, vehicle: Vehicle, sight: Sight) -> list[Scalar]:
        self.integral_w += sight.position_w / RATE_HZ
        force_w = UP * GRAVITY - (
            sight.position_w * self.proportional_per_s2
            + sight.velocity_w * self.derivative_per_s
            + self.integral_w * self.integral_per_s3
        )
        force_b = sight.attitude.unrotate(force_w.horizontal().limited(self.max_lean * GRAVITY) + UP * force_w.z)
        turn_b = UP.cross(force_b) / maximum(force_b.norm(), 0.1 * GRAVITY)
        rates_b = turn_b * self.attitude_per_s + UP * hold_heading(vehicle, sight.estimate(), Setpoint())
        gains = Vec3(self.rate_per_s, self.rate_per_s, vehicle.rate_gains_per_s.z)
        return track_rates(replace(vehicle, rate_gains_per_s=gains), force_b.z, rates_b, sight.rates_b)


BASELINES: dict[str, Baseline] = {"pid-sharp": SharpPid(), "pid-soft": SoftPid()}
