"""The two classical controllers that actors are compared with. Each stands where a per-rotor actor's network would.

benchmarks/tune_baselines.py found their gains, on validation seeds.
"""

from dataclasses import dataclass, field, replace

from flightrt.control.estimator import Estimate, smoothing
from flightrt.control.pid import Gains, hold_heading, standby_command
from flightrt.control.setpoint import Setpoint
from flightrt.policies.contract import Action, Contract, Term, Thrust
from flightrt.tracing.scalar import Scalar, maximum
from flightrt.vehicle.airframe import Airframe, Vehicle
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3
from flightrt.vehicle.mixer import track_rates
from flightrt.vehicle.state import Rotation, Translation

RATE_HZ = 500.0


@dataclass
class Sight:
    """The observation of `baseline_contract`. Position and velocity are from the set-point."""

    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    attitude: Quat = field(default_factory=Quat)
    rates_b: Vec3 = field(default_factory=Vec3)
    specific_force_b: Vec3 = field(default_factory=Vec3)
    rotors_g: list[Scalar] = field(default_factory=list)

    def estimate(self) -> Estimate:
        translation, rotation = Translation(self.position_w, self.velocity_w), Rotation(self.attitude, self.rates_b)
        return Estimate(translation, rotation, rotors_g=self.rotors_g)


def baseline_contract(airframe: Airframe) -> Contract:
    return Contract(
        rate_hz=RATE_HZ,
        airframe=airframe,
        observation=(
            Term(quantity="position_error", frame="world"),
            Term(quantity="velocity", frame="world"),
            Term(quantity="quaternion"),
            Term(quantity="rates", frame="body"),
            Term(quantity="specific_force", frame="body"),
            Term(quantity="rotor_thrust", offset=1.0),
        ),
        action=Action(
            kind="rotors",
            outputs=airframe.allocation.names,  # type: ignore[arg-type]
            range=(0.0, 1.0),
            thrust=Thrust(unit="full_thrust", range=(0.0, 1.0)),
        ),
    )


_SHARP_GAINS = Gains(
    position_per_s=2.61,
    velocity_per_s=11.7,
    height_per_s=4.01,
    climb_per_s=8.34,
    attitude_per_s=10.3,
    max_speed_m_s=1.28,
    max_rate_rad_s=15.2,
    max_lean=1.7,
    climb_share=0.127,
    urgency_per_g=0.211,
    braking_share=0.922,
)


@dataclass
class SharpPid:
    """The fallback's own cascade, tuned to score, with the rotors in its hands and an observer on the accelerometer."""

    cascade: Gains = _SHARP_GAINS
    overdrive: Scalar = 2.84
    """How many times harder than the fallback it drives the rotors against their lag."""
    rate_gain_share: Scalar = 0.354
    """Of the gain that rotors so quickened would have."""
    observer_lag_s: Scalar = 0.00406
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
        # The cascade overdrives rotors in proportion to the lag that it is told of.
        told = replace(vehicle.quickened(self.rate_gain_share), rotor_lag_s=vehicle.rotor_lag_s * self.overdrive)
        return standby_command(self.cascade, told, estimate, Setpoint(), per_rotor=True).rotors


@dataclass
class SoftPid:
    """A textbook P-I-D on position over proportional attitude and rate loops, with no observer."""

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
        rates_b = turn_b * self.attitude_per_s + UP * hold_heading(sight.estimate(), Setpoint())
        gains = Vec3(self.rate_per_s, self.rate_per_s, vehicle.rate_gains_per_s.z)
        return track_rates(replace(vehicle, rate_gains_per_s=gains), force_b.z, rates_b, sight.rates_b)


Baseline = SharpPid | SoftPid
BASELINES: dict[str, Baseline] = {"pid-sharp": SharpPid(), "pid-soft": SoftPid()}
