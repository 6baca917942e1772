"""Why the PID flies, and why a flight ends, as numbers that the flight law can hold."""

from enum import IntEnum


class Fault(IntEnum):
    NONE = 0
    HOST_STALL = 1
    NO_ACTOR = 2
    # From here on, the actor is to blame.
    LATE = 3
    LOST = 4
    NOT_FINITE = 5
    TILT = 6
    RATE = 7
    HEIGHT = 8
    DISTANCE = 9
    SPIN = 10
    OSCILLATION = 11

    def __str__(self) -> str:
        return _FAULTS[self]


class Abort(IntEnum):
    NONE = 0
    STALE_STATE = 1
    OUTER_ENVELOPE = 2
    ACTOR_FAILED = 3
    NO_COMMAND = 4
    UNREST = 5

    def __str__(self) -> str:
        return _ABORTS[self]


_FAULTS = {
    Fault.NONE: "no fault",
    Fault.HOST_STALL: "the host stalled",
    Fault.NO_ACTOR: "there is no actor",
    Fault.LATE: "the actor missed its cut-off",
    Fault.LOST: "the actor's worker hung or died",
    Fault.NOT_FINITE: "the action was not finite",
    Fault.TILT: "tilt left the envelope",
    Fault.RATE: "body rate left the envelope",
    Fault.HEIGHT: "height left the envelope",
    Fault.DISTANCE: "distance left the envelope",
    Fault.SPIN: "the vehicle kept spinning",
    Fault.OSCILLATION: "the vehicle kept oscillating",
}
_ABORTS = {
    Abort.NONE: "nothing went wrong",
    Abort.STALE_STATE: "the state went stale",
    Abort.OUTER_ENVELOPE: "the PID passed the outer envelope",
    Abort.ACTOR_FAILED: "the actor failed with the fallback off",
    Abort.NO_COMMAND: "the PID's command was not finite",
    Abort.UNREST: "the PID could not calm a spin or an oscillation",
}
