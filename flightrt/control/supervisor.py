"""Who flies: take-over, hand-back, latching, and giving up."""

from dataclasses import dataclass

from flightrt.control import guard
from flightrt.control.faults import Abort, Fault
from flightrt.control.guard import Envelope, breach
from flightrt.tracing.scalar import Flag, Scalar, equal, maximum, minimum, negate, where

_MAX_CREDIT_S = 0.02  # of one tick's time, so that a stall never counts as a healthy spell
# After a stall this long, leaving the envelope is for a while the host's doing, and no strike.
_UPSETTING_STALL_S, _EXCUSED_S = 0.05, 1.0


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


def supervise(status: Status, rules: Rules, fault: Scalar, reached: Envelope, age_s: Scalar, dt_s: Scalar) -> None:
    """Decide one tick. `fault` is what is wrong with this tick's action, and `age_s` is the state's age."""
    status.excused_s = where(dt_s > _UPSETTING_STALL_S, _EXCUSED_S, maximum(status.excused_s - dt_s, 0.0))
    dt_s = minimum(dt_s, _MAX_CREDIT_S)
    was_flying = equal(status.cause, Fault.NONE)
    answered = equal(fault, Fault.NONE)
    fault = where(answered & was_flying & rules.fallback, breach(reached, rules.actor), fault)
    is_healthy = equal(fault, Fault.NONE)

    # One strike for each spell of the PID that the actor is to blame for, however long the spell lasts.
    newly_failed = _blames_actor(fault) & negate(_blames_actor(status.cause))
    strike = newly_failed & negate(answered & (status.excused_s > 0))
    status.since_strike_s = where(strike, 0.0, minimum(status.since_strike_s + dt_s, rules.strike_lasts_s))
    status.strikes = where(status.since_strike_s < rules.strike_lasts_s, status.strikes, 0.0) + where(strike, 1.0, 0.0)
    is_lost = equal(fault, Fault.LOST)
    status.failing_s = where(was_flying, 0.0, status.failing_s + where(_blames_actor(fault), dt_s, 0.0))
    status.latched |= (
        is_lost | (status.strikes >= rules.strikes_to_latch) | (status.failing_s > rules.failing_to_latch_s)
    )

    # A stall says nothing about the actor: it delays a hand-back that the actor has to earn, but does not undo it.
    paused = equal(fault, Fault.HOST_STALL) & _blames_actor(status.cause)
    is_calm = equal(breach(reached, rules.hand_back), Fault.NONE) | negate(rules.fallback)
    status.healthy_s = where(
        is_healthy & negate(was_flying), status.healthy_s + dt_s, where(paused, status.healthy_s, 0.0)
    )
    needed_s = where(_blames_actor(status.cause), rules.healthy_after_fault_s, rules.healthy_after_stall_s)
    returns = is_healthy & is_calm & (status.healthy_s >= needed_s) & negate(status.latched)
    status.cause = where(returns, Fault.NONE, where(was_flying | newly_failed | is_lost, fault, status.cause))

    is_outside = negate(equal(breach(reached, rules.outer), Fault.NONE) | equal(status.cause, Fault.NONE))
    status.outside_s = where(is_outside, status.outside_s + dt_s, maximum(status.outside_s - dt_s, 0.0))
    abort: Scalar = where(_blames_actor(fault) & negate(rules.fallback), Abort.ACTOR_FAILED, Abort.NONE)
    abort = where(status.outside_s > rules.outer_s, Abort.OUTER_ENVELOPE, abort)
    abort = where(age_s <= rules.stale_s, abort, Abort.STALE_STATE)
    status.abort = where(equal(status.abort, Abort.NONE), abort, status.abort)


def _blames_actor(fault: Scalar) -> Flag:
    return fault >= Fault.LATE
