"""Excitation around a hover, from which a vehicle can be identified. docs/excite.md describes it.

Tones are added to the rate commands. Hops and a sway move the reference, so that the pilots do not fight them and the
guard counts from them. All three fade as the vehicle comes near any limit.
"""

import math
from dataclasses import dataclass, field, replace
from functools import reduce

from flightrt.control.faults import Abort
from flightrt.control.feed_forward import MIN_LIFT_M_S2
from flightrt.control.law import Addition, Exchange, Memory, Settings
from flightrt.control.reference import AHEAD_S, Reference, extrapolate
from flightrt.control.route import ARRIVED_M, Progress, follow_route
from flightrt.control.setpoint import MAX_STEP_S
from flightrt.control.supervisor import blames_actor
from flightrt.tracing.functions import cos, floor, sin
from flightrt.tracing.records import choose, overwrite
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, equal, maximum, minimum, negate, where
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Vec3

TONES = 7
SETTLING_S, RESTING_S = 1.5, 2.0
"""Before the excitation, while the observers learn the vehicle, and after it."""
_RISING_PER_S, _FALLING_PER_S = 1.0, 6.0
_EASING, _STOPPING = 0.6, 0.9  # of the actor's envelope
_ROCKED_RAD = 1.5  # half of what is a fault
_SPUN_RAD = 1.5
_SINK_M, _CLEARANCE_M = 0.35, 0.2
_SATURATED, _SATURATING_S, _MOST_SATURATED = 0.98, 0.4, 0.5
_FIRST_LEARNING_S, _LEARNING_S = 0.3, 4.0
_MOST_ANSWER = 2.5  # a pilot's attitude loop enlarges the lower tones, and any more is an oscillation

_HOP_M_S, _HOP_SHARE, _MOST_UP_M_S2, _DOWN_M_S2, _LEAST_UP_M_S2 = 0.6, 0.5, 1.2 * GRAVITY, 0.4 * GRAVITY, 0.5
_PAUSE_S, _LONGEST_PUSH_S, _AGILE_RAD_S2 = 0.3, 0.25, 120.0
_SWAY_M, _SWAY_RAD_S, _SWAY_WIDTH_RAD_S = 0.35, (1.45, 1.9), 5.0


@dataclass(frozen=True)
class Tone:
    rad_s: Scalar = 0.0
    phase_rad: Scalar = 0.0
    amplitude: Scalar = 0.0

    def phases(self, time_s: Scalar) -> Vec3:
        """Its sine and its cosine."""
        turn_rad = self.rad_s * time_s + self.phase_rad
        return Vec3(sin(turn_rad), cos(turn_rad))


@dataclass(frozen=True)
class Plan:
    ends_s: Scalar = 0.0
    """From the first tick, when it starts to fade out."""
    tones: list[Tone] = field(default_factory=lambda: [Tone()] * (3 * TONES))
    """Of rate: roll, pitch and yaw take them in turn. Those of an axis have one amplitude."""
    marker: Tone = field(default_factory=Tone)
    """Of roll, in the rotors' command alone. So a log shows whether the vehicle obeyed that or the rates."""
    floor_m: Scalar = -math.inf


@dataclass
class Hop:
    """Up, down and up again, which ends at rest where it began. Its sizes are fixed as it starts."""

    time_s: Scalar = 0.0
    height_m: Scalar = 0.0
    speed_m_s: Scalar = 0.0
    up_m_s2: Scalar = 1.0
    down_m_s2: Scalar = 1.0
    draws: list[Scalar] = field(default_factory=lambda: [0.0, 0.0])
    """From 0 to 1, for its size and for the pause after it."""
    axis_w: Vec3 = field(default_factory=Vec3)
    """It goes along the thrust that the wind takes, and so needs no turn."""
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    acceleration_w: Vec3 = field(default_factory=Vec3)
    """These three are as late as the rotors are."""

    @property
    def lasts_s(self) -> Scalar:
        return 2 * self.speed_m_s * (1 / self.up_m_s2 + 1 / self.down_m_s2)

    def climb_at(self, time_s: Scalar) -> Scalar:
        rising = self.up_m_s2 * time_s
        falling = self.speed_m_s - self.down_m_s2 * (time_s - self.speed_m_s / self.up_m_s2)
        return minimum(rising, maximum(falling, minimum(self.up_m_s2 * (time_s - self.lasts_s), 0.0)))


@dataclass
class Excitation:
    time_s: Scalar = 0.0
    has_begun: Flag = False
    gain: Scalar = 0.0
    flown_s: Scalar = 0.0
    """The integral of `gain`."""
    saturated: Scalar = 0.0
    """The share of the last moments in which a rotor was at a limit."""
    answers: list[list[Vec3]] = field(default_factory=lambda: [[Vec3()] * TONES] * 2)
    """For roll and for pitch: the gyro's answer to each tone, in two phases."""
    hop: Hop = field(default_factory=Hop)
    sway_w: list[Vec3] = field(default_factory=lambda: [Vec3()] * 4)
    """Its offset, and the first three derivatives of that."""


def excite(
    plan: Plan,
    excitation: Excitation,
    addition: Addition,
    settings: Settings,
    memory: Memory,
    exchange: Exchange,
    progress: Progress,
    reference: Reference,
    ahead_s: tuple[float, ...] = AHEAD_S,
) -> None:
    """It stands in for `law.route`, and also leaves in `addition` what `law.decide` is to add."""
    step_s, setpoint, before = minimum(exchange.dt_s, MAX_STEP_S), memory.setpoint, _offset(excitation)
    plain = replace(
        setpoint, position_w=setpoint.position_w - before.position_w, velocity_w=setpoint.velocity_w - before.velocity_w
    )
    plain = choose(progress.restarting, setpoint, plain)
    hover = follow_route(settings.route, settings.target_w, progress, memory.estimate, plain, exchange.dt_s)

    excitation.time_s = time_s = excitation.time_s + exchange.dt_s
    to_go_w = progress.target_w - hover.position_w
    excitation.has_begun |= (time_s > SETTLING_S) & setpoint.placed & (to_go_w.dot(to_go_w) < ARRIVED_M**2)
    is_saturated = _is_saturated(settings, memory, addition.on_rotors)
    excitation.saturated += (where(is_saturated, 1.0, 0.0) - excitation.saturated) * (step_s / _SATURATING_S)
    _fade(plan, excitation, settings, memory, hover.position_w.z, step_s)
    _add_tones(plan, excitation, addition, memory.estimate.now.rates_b, step_s)
    addition.signals.thrust_m_s2, addition.surge_m_s2 = _hop(excitation, settings, memory, step_s)
    snap_w = _sway(excitation, step_s)

    offset = _offset(excitation)
    moved = Reference(
        hover.position_w + offset.position_w,
        hover.velocity_w + offset.velocity_w,
        offset.acceleration_w,
        offset.jerk_w,
        snap_w,
        hover.heading,
        goal_w=hover.goal_w + offset.position_w,
    )
    overwrite(reference, replace(moved, ahead_w=extrapolate(moved, ahead_s)))


def _offset(excitation: Excitation) -> Reference:
    hop, (position_w, velocity_w, acceleration_w, jerk_w) = excitation.hop, excitation.sway_w
    return Reference(
        position_w + hop.position_w, velocity_w + hop.velocity_w, acceleration_w + hop.acceleration_w, jerk_w
    )


def _fade(
    plan: Plan, excitation: Excitation, settings: Settings, memory: Memory, hover_m: Scalar, step_s: Scalar
) -> None:
    status, reached, limits, unrest = memory.status, memory.reached, settings.rules.actor, memory.unrest
    shares = (
        reached.tilt_rad / limits.tilt_rad,
        reached.rate_rad_s / limits.rate_rad_s,
        reached.height_m / limits.height_m,
        reached.distance_m / limits.distance_m,
    )
    height_m = memory.estimate.now.position_w.z
    margins = (
        (_STOPPING - reduce(maximum, shares)) / (_STOPPING - _EASING),
        1 - unrest.rocked_rad / _ROCKED_RAD,
        2 - 2 * absolute(unrest.spun_rad) / _SPUN_RAD,
        2 - 2 * (hover_m - height_m) / minimum(_SINK_M, limits.height_m),
        (height_m - plan.floor_m) / _CLEARANCE_M,
        2 - 2 * excitation.saturated / _MOST_SATURATED,
    )
    # An actor that has failed gets a calm vehicle to win back. The PID carries on once it flies for good.
    is_allowed = negate(blames_actor(status.cause)) | status.latched
    is_allowed &= equal(status.abort, Abort.NONE) & negate(settings.route.halted | memory.setpoint.held)
    margin = reduce(minimum, margins)
    is_due = excitation.has_begun & (excitation.time_s < plan.ends_s)
    wanted = where(is_allowed & is_due & (margin > 0), minimum(margin, 1.0), 0.0)
    excitation.gain += clip(wanted - excitation.gain, -_FALLING_PER_S * step_s, _RISING_PER_S * step_s)
    excitation.flown_s += excitation.gain * step_s


def _is_saturated(settings: Settings, memory: Memory, on_rotors: Flag) -> Flag:
    """Behind another rate loop the motors are not seen, so its modelled response stands for them."""
    vehicle, command = settings.vehicle, memory.chosen
    hover = GRAVITY / vehicle.max_thrust_m_s2
    modelled = [
        (command.thrust_m_s2 / GRAVITY + rotor.per_turning.dot(memory.response.acceleration_b)) * hover * rotor.load
        for rotor in vehicle.rotors
    ]
    shares = choose(on_rotors, command.rotors, modelled)
    return (reduce(maximum, shares) > _SATURATED) | (reduce(minimum, shares) < (1 - _SATURATED) * hover)


def _add_tones(plan: Plan, excitation: Excitation, addition: Addition, rates_b: Vec3, step_s: Scalar) -> None:
    """Least mean squares learns what each tone does to the gyro. The check for oscillation gets all the rest."""
    time_s, gain = excitation.time_s, excitation.gain
    waves = [tone.phases(time_s) * (tone.amplitude * gain) for tone in plan.tones]
    addition.signals.rates_b = Vec3(*(sum(wave.x for wave in waves[axis::3]) for axis in range(3)))
    addition.signals.marker_rad_s = plan.marker.phases(time_s).x * plan.marker.amplitude * gain

    share = 2 * step_s / (minimum(excitation.flown_s, _LEARNING_S) + _FIRST_LEARNING_S)
    explained = []
    for axis, rate in enumerate((rates_b.x, rates_b.y)):
        answers, amplitude = excitation.answers[axis], plan.tones[axis].amplitude
        explained.append(sum(answer.dot(wave) for answer, wave in zip(answers, waves[axis::3], strict=True)))
        step = (rate - explained[-1]) * share / maximum(amplitude * amplitude, TINY)
        excitation.answers[axis] = [
            (answer + wave * step).horizontal().limited(_MOST_ANSWER)
            for answer, wave in zip(answers, waves[axis::3], strict=True)
        ]
    addition.explained_b = Vec3(*explained)


def _hop(excitation: Excitation, settings: Settings, memory: Memory, step_s: Scalar) -> tuple[Scalar, Scalar]:
    """Gives the step in thrust, and the part of it that the reference has yet to take up."""
    hop, vehicle, estimate = excitation.hop, settings.vehicle, memory.estimate
    # Irrational steps spread the draws evenly, and never repeat.
    draws = [(sum_ := draw + step) - floor(sum_) for draw, step in zip(hop.draws, (0.618034, 0.414214), strict=True)]
    size = excitation.gain * minimum(0.5 + draws[0], 1.0)
    taken_w = UP * maximum(estimate.weight_m_s2, MIN_LIFT_M_S2) - estimate.wind_w.horizontal()
    taken_m_s2 = taken_w.norm()
    up_m_s2 = size * minimum(_HOP_SHARE * (vehicle.level_thrust_m_s2 - taken_m_s2), _MOST_UP_M_S2)
    # With less thrust a lean must be larger, and a vehicle that is slow to turn would overshoot it.
    down_m_s2 = size * _DOWN_M_S2 * minimum(vehicle.max_acceleration_rad_s2 / _AGILE_RAD_S2, 1.0)
    speed_m_s = minimum(size * _HOP_M_S, minimum(up_m_s2, down_m_s2) * _LONGEST_PUSH_S)
    following = replace(hop, time_s=0.0, speed_m_s=speed_m_s, up_m_s2=up_m_s2, down_m_s2=down_m_s2, draws=draws)
    following.axis_w = taken_w / taken_m_s2
    is_over = hop.time_s > hop.lasts_s + _PAUSE_S * hop.draws[1]
    excitation.hop = hop = choose(is_over & (size > 0.3) & (up_m_s2 > _LEAST_UP_M_S2), following, hop)

    lift_m_s2 = (hop.climb_at(hop.time_s + step_s) - hop.climb_at(hop.time_s)) / maximum(step_s, TINY)
    hop.time_s += step_s
    climb_m_s, share = hop.climb_at(hop.time_s), step_s / (vehicle.rotor_lag_s + step_s + TINY)
    hop.height_m = where(hop.time_s < hop.lasts_s, maximum(hop.height_m + climb_m_s * step_s, 0.0), 0.0)
    hop.acceleration_w += (hop.axis_w * lift_m_s2 - hop.acceleration_w) * share
    hop.velocity_w += (hop.axis_w * climb_m_s - hop.velocity_w) * share
    hop.position_w += (hop.axis_w * hop.height_m - hop.position_w) * share
    return lift_m_s2, lift_m_s2 - hop.acceleration_w.dot(hop.axis_w)


def _sway(excitation: Excitation, step_s: Scalar) -> Vec3:
    """It follows a slow figure through four equal lags, so that a change of gain is smooth. Gives its snap."""
    size_m, width = _SWAY_M * excitation.gain, _SWAY_WIDTH_RAD_S
    wanted_w = Vec3(*(size_m * sin(rad_s * excitation.time_s) for rad_s in _SWAY_RAD_S))
    snap_w = wanted_w * width**4
    for order, part_w in enumerate(excitation.sway_w):
        snap_w -= part_w * (math.comb(4, order) * width ** (4 - order))
    changes_w = [*excitation.sway_w[1:], snap_w]
    excitation.sway_w = [part + change * step_s for part, change in zip(excitation.sway_w, changes_w, strict=True)]
    return snap_w
