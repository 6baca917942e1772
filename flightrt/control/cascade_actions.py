"""Actions that ask for more than thrust and rates. The inner stages of the PID's cascade close them."""

from dataclasses import replace
from typing import cast

from flightrt.control.estimator import Estimate
from flightrt.control.feed_forward import FeedForward, estimate_in_frame, vehicle_in_frame
from flightrt.control.pid import Gains, hold_heading, push, turn_towards, weighted_axis
from flightrt.control.rate_loop import pace
from flightrt.control.setpoint import Setpoint
from flightrt.policies.action import DIRECTIONS
from flightrt.policies.contract import Contract
from flightrt.tracing.functions import atan2, cos, sin
from flightrt.tracing.scalar import Scalar, absolute, maximum, minimum
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Quat, Vec3, heading_rad, wrapped
from flightrt.vehicle.model import Vehicle

KINDS = ("thrust_attitude", "velocity", "acceleration", "thrust")
_MOST_TURN_RAD = 1.2
_LEAST_UPRIGHT = 0.5

type Demand = dict[str, Scalar]
"""What each output asks for, in SI units. Thrust is in m/s^2."""


class Cascade:
    """Its thrusts and rates are those in the path's frame, or with no `fed` the real ones.

    Its gains are the contract's or the PID's defaults, and never those of `--law`: the actor was trained around them.
    """

    def __init__(
        self,
        contract: Contract,
        vehicle: Vehicle,
        estimate: Estimate,
        setpoint: Setpoint,
        fed: FeedForward | None,
        felt_s: Scalar,
        pid_rates_b: Vec3,
    ) -> None:
        """`felt_s` is the rate loop's half-rise time, as the PID takes it."""
        spec, gains = contract.action, Gains()
        self._gains = replace(
            gains,
            attitude_per_s=spec.attitude_per_s or gains.attitude_per_s,
            velocity_per_s=spec.velocity_per_s or gains.velocity_per_s,
            climb_per_s=spec.velocity_per_s or gains.climb_per_s,
        )
        # A contract's own gains hold as they stand on its own airframe, and are lowered only on a slower one.
        own_s = max(
            contract.airframe.rate_half_rise_s, contract.airframe.least_half_rise_s, cast(float, gains.half_rise_s)
        )
        made_for_s = own_s if spec.attitude_per_s or spec.velocity_per_s else gains.half_rise_s
        self._spec, self._pace, self._heading = spec, pace(vehicle, felt_s, made_for_s), setpoint.heading
        self._vehicle, self._estimate, self._pid_rates_b = vehicle, estimate, pid_rates_b
        self._offset_w, self._path_velocity_w = estimate.now.position_w - setpoint.position_w, setpoint.velocity_w
        if fed:
            self._vehicle = vehicle_in_frame(fed, vehicle)
            self._estimate = estimate_in_frame(fed, vehicle, estimate, setpoint)
            self._offset_w, self._path_velocity_w = self._estimate.now.position_w, Vec3()
            self._pid_rates_b = pid_rates_b - fed.early_rates_b
        self._attitude = self._estimate.now.attitude

    def close(self, demand: Demand) -> tuple[Scalar, Vec3]:
        """Thrust and body rates. The yaw rate means nothing unless the action has a yaw."""
        if self._spec.kind == "thrust":
            return demand["thrust"] / self._upright, self._pid_rates_b
        yaw = demand.get("yaw", 0.0)
        if self._spec.kind == "thrust_attitude":
            roll, pitch, heading = demand["roll"], demand["pitch"], self._attitude.heading()
            if not self._spec.yaws_by_rate:
                heading = self._heading * Quat(cos(yaw / 2), 0.0, 0.0, sin(yaw / 2))
                yaw = hold_heading(self._vehicle, self._estimate, Setpoint(heading=heading))
            axis_w = heading.rotate(Vec3(sin(pitch) * cos(roll), -sin(roll), cos(pitch) * cos(roll)))
            thrust_m_s2 = demand["thrust"]
            rates_b = turn_towards(self._gains, self._vehicle, self._estimate, axis_w, self._pace)
        else:
            force_w = self._acceleration_w(demand) - self._estimate.disturbance_w + UP * GRAVITY
            thrust_m_s2, rates_b = push(self._gains, self._vehicle, self._estimate, force_w, self._pace)
        return thrust_m_s2, rates_b.horizontal() + UP * yaw

    def demand_for(self, thrust_m_s2: Scalar, rates_b: Vec3) -> Demand:
        """The reverse of `close`, where none of the cascade's limits binds."""
        spec, estimate = self._spec, self._estimate
        if spec.kind == "thrust":
            return {"thrust": thrust_m_s2 * self._upright}
        rate_rad_s = maximum(rates_b.horizontal().norm(), TINY)
        turn_rad = minimum(rate_rad_s / (self._gains.attitude_per_s * self._pace), _MOST_TURN_RAD)
        axis_b = Vec3(rates_b.y, -rates_b.x) * (sin(turn_rad) / rate_rad_s) + UP * cos(turn_rad)
        axis_w, yaw = self._attitude.rotate(axis_b), rates_b.z
        if spec.kind == "thrust_attitude":
            heading = self._attitude.heading()
            if not spec.yaws_by_rate:
                yaw = wrapped(heading_rad(self._heading.inverse() * heading) + yaw / self._vehicle.heading_per_s)
                heading = (
                    self._heading * Quat(cos(yaw / 2), 0.0, 0.0, sin(yaw / 2)) if spec.steers_yaw else self._heading
                )
            x, y, z = heading.unrotate(axis_w)
            return {"thrust": thrust_m_s2, "roll": atan2(-y, Vec3(x, z).norm()), "pitch": atan2(x, z), "yaw": yaw}

        steady_m_s2 = estimate.thrust_m_s2 + (thrust_m_s2 - estimate.thrust_m_s2) / self._vehicle.own_loop.overdrive
        present_w = self._attitude.thrust_axis()
        weighted_w = weighted_axis(self._gains, present_w)
        force_w = axis_w * (steady_m_s2 * present_w.dot(weighted_w) / maximum(axis_w.dot(weighted_w), _LEAST_UPRIGHT))
        wanted_w = force_w + estimate.disturbance_w - UP * GRAVITY
        if spec.kind == "velocity":
            wanted_w = estimate.now.velocity_w + wanted_w.times(Vec3(*(1 / gain for gain in self._velocity_per_s)))
        wanted = self._frame.unrotate(wanted_w)
        if "speed" not in spec.outputs:
            return {**dict(zip(DIRECTIONS, wanted, strict=True)), "yaw": yaw}
        tops = spec.tops
        shares = Vec3(
            *(part / tops[name] if name in tops else 0.0 for name, part in zip(DIRECTIONS, wanted, strict=True))
        )
        direction = wanted / maximum(shares.norm(), TINY)
        return {**dict(zip(DIRECTIONS, direction, strict=True)), "speed": shares.norm(), "yaw": yaw}

    def _acceleration_w(self, demand: Demand) -> Vec3:
        """Along an axis that the action leaves out, it holds the set-point as the PID does."""
        spec, gains, velocity_w = self._spec, self._gains, self._estimate.now.velocity_w
        scale: Scalar = 1.0
        if "speed" in demand:
            shares = Vec3(*(demand[name] / spec.tops[name] if name in demand else 0.0 for name in DIRECTIONS))
            scale = absolute(demand["speed"]) / maximum(shares.norm(), TINY)
        closing_w = Vec3(gains.position_per_s, gains.position_per_s, gains.height_per_s).times(self._offset_w)
        held_w = self._path_velocity_w - (closing_w * self._pace).limited(gains.max_speed_m_s)
        if spec.kind == "acceleration":
            held_w = self._velocity_per_s.times(held_w - velocity_w)
        axes = zip(DIRECTIONS, self._frame.unrotate(held_w), strict=True)
        wanted_w = self._frame.rotate(Vec3(*(demand[name] * scale if name in demand else held for name, held in axes)))
        return wanted_w if spec.kind == "acceleration" else self._velocity_per_s.times(wanted_w - velocity_w)

    @property
    def _velocity_per_s(self) -> Vec3:
        return Vec3(self._gains.velocity_per_s, self._gains.velocity_per_s, self._gains.climb_per_s) * self._pace

    @property
    def _frame(self) -> Quat:
        turns = {"world": self._heading, "heading": self._attitude.heading(), "body": self._attitude}
        return turns[self._spec.frame or "world"]

    @property
    def _upright(self) -> Scalar:
        """An actor with one output knows nothing of leaning, so its thrust is taken as the lift."""
        return maximum(self._attitude.thrust_axis().z, _LEAST_UPRIGHT)
