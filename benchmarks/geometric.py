"""The geometric controller of Lee, Leok and McClamroch, given the law's observers, and its tuning."""

from dataclasses import dataclass, replace
from typing import ClassVar

from benchmarks.tune_baselines import cross_entropy
from flightrt.control.pid import hold_heading
from flightrt.control.setpoint import Setpoint
from flightrt.evaluation.baseline_actor import baseline_config
from flightrt.evaluation.episodes import evaluate
from flightrt.tracing.scalar import maximum
from flightrt.vehicle.geometry import GRAVITY, UP, Vec3
from flightrt.vehicle.mixer import mix


@dataclass
class Geometric:
    BALANCED: ClassVar[bool] = True
    position_per_s2: float = 0.0
    velocity_per_s: float = 0.0
    height_per_s2: float = 0.0
    climb_per_s: float = 0.0
    attitude_per_s2: float = 0.0
    rate_per_s: float = 0.0
    disturbance_share: float = 1.0

    def rotors(self, vehicle, sight):
        pull_w = Vec3(self.position_per_s2, self.position_per_s2, self.height_per_s2).times(sight.position_w)
        pull_w += Vec3(self.velocity_per_s, self.velocity_per_s, self.climb_per_s).times(sight.velocity_w)
        force_w = UP * GRAVITY - pull_w - sight.disturbance_w * self.disturbance_share
        force_w = force_w.horizontal().limited(GRAVITY) + UP * maximum(force_w.z, 0.3 * GRAVITY)
        force_b, rates_b, inertia = sight.attitude.unrotate(force_w), sight.rates_b, vehicle.inertia_kg_m2
        turning_b = UP.cross(force_b) * (self.attitude_per_s2 / force_b.norm()) - rates_b.horizontal() * self.rate_per_s
        yaw_error = hold_heading(vehicle, sight.estimate(), Setpoint()) - rates_b.z
        turning_b += UP * (yaw_error * vehicle.own_loop.gains_per_s.z)
        return mix(vehicle, force_b.z, inertia.times(turning_b) + rates_b.cross(inertia.times(rates_b)))


def tuned_config(airframe, scenario):
    """From 2,560 s of flight in each of 10 generations, which is as much as an actor's default training has."""

    def config(gains):
        return replace(baseline_config(Geometric(*gains), airframe), scenario=scenario)

    def cost(gains, seed):
        results = evaluate(replace(config(gains), duration_s=16), range(seed, seed + 8))
        return (results.rmse_m or 0.0) + 1 - results.completion

    pace = 0.03 / max(airframe.rotors.lag_s, 0.03)
    start = [20 * pace, 7 * pace**0.5, 20 * pace, 8 * pace**0.5, 220 * pace**1.3, 32 * pace**0.5, 1.0]
    return config(cross_entropy(cost, start, 0.35))
