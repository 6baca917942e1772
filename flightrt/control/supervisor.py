"""Who flies: take-over, hand-back, latching, and giving up."""

from dataclasses import dataclass, field, replace

from flightrt.control import guard
from flightrt.control.conduct import Unrest
from flightrt.control.faults import Abort, Fault
from flightrt.control.guard import Envelope, breach
from flightrt.tracing.scalar import Flag, Scalar, absolute, equal, maximum, minimum, negate, where
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Vec3

_MAX_CREDIT_S = 0.02  # of one tick's time, so that a stall never counts as a healthy spell
# After a stall this long, leaving the envelope is for a while the host's doing, and no strike.
_UPSETTING_STALL_S, _EXCUSED_S = 0.05, 1.0
_QUICK_S = 0.07  # a half-rise time
_FORECAST_TIMES = 3.0
_CALM = 0.5  # of the unrest that is a fault of the actor


@dataclass(frozen=True)
class Rules:
    fallback: Flag = True
    """When off, no envelope applies and a fault of the actor ends the flight. For scoring an actor alone."""
    actor: Envelope = guard.ACTOR
    hand_back: Envelope = guard.HAND_BACK
    outer: Envelope = guard.OUTER
    healthy_after_fault_s: Scalar = 0.5
    healthy_after_stall_s: Scalar = 0.02
    strikes_to_latch: Scalar = 3.0
    strike_lasts_s: Scalar = 60.0
    failing_to_latch_s: Scalar = 5.0
    """How long an actor may go on failing within one spell of the PID."""
    stale_s: Scalar = 0.1
    outer_s: Scalar = 0.05
    """How long the outer envelope must be passed, so that one wild sample does not end a flight."""
    unrest_to_abort: Scalar = 5.0
    """Times the spin or oscillation that is a fault of the actor."""

    def on(self, airframe: Airframe) -> Rules:
        """A gust takes a slow vehicle further, whoever flies. So the actor's default distance grows."""
        room = min(max(airframe.own_half_rise_s, airframe.least_half_rise_s, _QUICK_S) / _QUICK_S, 2.0)
        if self.actor.distance_m != guard.ACTOR.distance_m or self.outer.distance_m <= room * guard.ACTOR.distance_m:
            return self
        return replace(self, actor=replace(self.actor, distance_m=room * guard.ACTOR.distance_m))


@dataclass
class Status:
    cause: Scalar = Fault.NONE
    """Why the PID flies. While it is `NONE`, the actor does."""
    abort: Scalar = Abort.NONE
    latched: Flag = False
    strikes: Scalar = 0.0
    since_strike_s: Scalar = 0.0
    healthy_s: Scalar = 0.0
    failing_s: Scalar = 0.0
    excused_s: Scalar = 0.0
    outside_s: Scalar = 0.0
    takeovers: Scalar = 0.0
    """For a fault of the actor."""


@dataclass(frozen=True)
class Evidence:
    """What one tick shows."""

    fault: Scalar
    """What is wrong with the action, whatever it would do."""
    reached: Envelope
    offset_w: Vec3
    """From the set-point."""
    age_s: Scalar
    """Of the state."""
    unrest: Unrest = field(default_factory=Unrest)
    is_right: Flag = True
    """The actor, in shadow."""


def supervise(status: Status, rules: Rules, evidence: Evidence, dt_s: Scalar) -> None:
    fault, reached, unrest = evidence.fault, evidence.reached, evidence.unrest
    status.excused_s = where(dt_s > _UPSETTING_STALL_S, _EXCUSED_S, maximum(status.excused_s - dt_s, 0.0))
    dt_s = minimum(dt_s, _MAX_CREDIT_S)
    was_flying = equal(status.cause, Fault.NONE)
    answered = equal(fault, Fault.NONE)
    misconduct = breach(reached, rules.actor, otherwise=unrest.fault())
    fault = where(answered & was_flying & rules.fallback, misconduct, fault)
    is_wrong = answered & blames_actor(status.cause) & rules.fallback & negate(evidence.is_right)
    would_pass = equal(breach(reached, rules.actor), Fault.NONE) | negate(blames_actor(status.cause) & rules.fallback)
    is_healthy = equal(fault, Fault.NONE) & negate(is_wrong) & would_pass

    # One strike for each spell of the PID that the actor is to blame for, however long the spell lasts.
    newly_failed = blames_actor(fault) & negate(blames_actor(status.cause))
    status.takeovers += where(newly_failed, 1.0, 0.0)
    strike = newly_failed & negate(answered & (status.excused_s > 0))
    status.since_strike_s = where(strike, 0.0, minimum(status.since_strike_s + dt_s, rules.strike_lasts_s))
    status.strikes = where(status.since_strike_s < rules.strike_lasts_s, status.strikes, 0.0) + where(strike, 1.0, 0.0)
    is_lost = equal(fault, Fault.LOST)
    status.failing_s = where(was_flying, 0.0, status.failing_s + where(blames_actor(fault) | is_wrong, dt_s, 0.0))
    status.latched |= (
        is_lost | (status.strikes >= rules.strikes_to_latch) | (status.failing_s > rules.failing_to_latch_s)
    )

    # A stall says nothing about the actor: it delays a hand-back that the actor has to earn, but does not undo it.
    paused = equal(fault, Fault.HOST_STALL) & blames_actor(status.cause)
    is_calm = equal(breach(reached, rules.hand_back, unrest.fault(_CALM)), Fault.NONE) | negate(rules.fallback)
    status.healthy_s = where(
        is_healthy & negate(was_flying), status.healthy_s + dt_s, where(paused, status.healthy_s, 0.0)
    )
    needed_s = where(blames_actor(status.cause), rules.healthy_after_fault_s, rules.healthy_after_stall_s)
    returns = is_healthy & is_calm & (status.healthy_s >= needed_s) & negate(status.latched)
    status.cause = where(returns, Fault.NONE, where(was_flying | newly_failed | is_lost, fault, status.cause))

    # The forecast takes a shove for a wind that will last, so it ends a flight only once the vehicle bears it out.
    height_m, distance_m = absolute(evidence.offset_w.z), evidence.offset_w.horizontal().norm()
    borne_out = replace(
        reached,
        height_m=minimum(reached.height_m, _FORECAST_TIMES * height_m),
        distance_m=minimum(reached.distance_m, _FORECAST_TIMES * distance_m),
    )
    is_outside = negate(equal(breach(borne_out, rules.outer), Fault.NONE) | equal(status.cause, Fault.NONE))
    status.outside_s = where(is_outside, status.outside_s + dt_s, maximum(status.outside_s - dt_s, 0.0))
    abort: Scalar = where(blames_actor(fault) & negate(rules.fallback), Abort.ACTOR_FAILED, Abort.NONE)
    abort = where(status.outside_s > rules.outer_s, Abort.OUTER_ENVELOPE, abort)
    is_restless = negate(equal(unrest.fault(rules.unrest_to_abort, ahead_s=0.0), Fault.NONE)) & rules.fallback
    abort = where(is_restless, Abort.UNREST, abort)
    abort = where(evidence.age_s <= rules.stale_s, abort, Abort.STALE_STATE)
    status.abort = where(equal(status.abort, Abort.NONE), abort, status.abort)


def blames_actor(fault: Scalar) -> Flag:
    return fault >= Fault.LATE
