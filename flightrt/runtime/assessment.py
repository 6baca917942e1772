"""Who flew a flight, and whether it did what was asked. A live flight and its log are judged by the same rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from flightrt.control.faults import Fault
from flightrt.runtime.injection import Injection
from flightrt.runtime.score import SUCCESS_RADIUS_M

STOPPED = "Flight stopped on request"
_MOST_SLOWED_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The defaults are for a vehicle that we never commanded."""

    pilot: Literal["actor", "pid", "both"] | None = None
    actor_share: float | None = None
    """Of the ticks."""
    actor_rmse_m: float | None = None
    """Over only what the actor flew of the second half."""
    actor_failed: bool = False
    """It was latched out, and by no injected fault."""
    goal_met: bool | None = None
    """False for a flight that failed. None for one that was stopped, or whose end is unknown."""
    goal_error_m: float | None = None
    """From a go-to's target at the end. For a hover or a figure, RMS from the set-point over the last quarter."""
    slowed_s: float = 0.0
    """How far a path or a figure fell behind its own clock, since the vehicle could not keep its pace."""

    @property
    def falls_short(self) -> bool:
        return self.actor_failed or self.goal_met is False

    def tone(self, failed: bool, actor_faulted: bool, has_actor: bool) -> str:
        """Good, doubtful or bad."""
        if failed or self.falls_short:
            return "bad"
        return "doubtful" if actor_faulted or (has_actor and self.pilot == "pid") else "good"

    @property
    def scored_pilot(self) -> str:
        """Whose the flight's overall error is, to end a list with."""
        if self.pilot is None:
            return ""
        if self.actor_rmse_m is None:
            return ", flown by the PID"
        return ", flown by the actor" if self.pilot == "actor" else ", whoever flew"

    @property
    def sentences(self) -> str:
        latch = "The actor was latched out, by no injected fault." * self.actor_failed
        slowed = f"The path slowed for the vehicle, and lost {self.slowed_s:.1f} s." * (self.slowed_s >= 0.05)
        return " ".join(filter(None, [self._who_flew(), latch, slowed, self._goal()]))

    def _who_flew(self) -> str:
        if not self.actor_share:
            return "The PID flew it all." if self.pilot else ""
        own = "" if self.actor_rmse_m is None else f", with {self.actor_rmse_m:.4f} m RMSE"
        if self.pilot == "actor":
            return f"The actor flew it all{own}."
        share = min(max(self.actor_share, 0.001), 0.999)  # so that neither pilot is rounded away
        return f"The actor flew {share:.1%} of it{own or ', none in the second half'}, and the PID the rest."

    def _goal(self) -> str:
        if self.goal_met is None:
            return ""
        if self.goal_met:
            return "The goal was met."
        is_off = (self.goal_error_m or 0.0) > SUCCESS_RADIUS_M
        off = f": {self.goal_error_m:.3f} m off, past {SUCCESS_RADIUS_M:g} m" if is_off else ""
        return f"The goal was not met{off}."


def assess(
    *,
    ticks: int,
    fallback_ticks: int,
    actor_rmse_m: float | None,
    latch: tuple[Fault, float] | None,
    injections: Iterable[Injection],
    failed: bool,
    finished: bool,
    goal_error_m: float | None,
    slowed_s: float,
    flown_s: float,
) -> Assessment:
    """`latch` is why the actor was latched out, and after how many seconds. `finished` is having flown to the end."""
    if not ticks:
        return Assessment(goal_met=False if failed or finished else None)
    goal_error_m = goal_error_m if finished and not failed else None
    is_there = goal_error_m is not None and goal_error_m <= SUCCESS_RADIUS_M
    return Assessment(
        pilot="pid" if fallback_ticks == ticks else "both" if fallback_ticks else "actor",
        actor_share=(ticks - fallback_ticks) / ticks,
        actor_rmse_m=actor_rmse_m,
        actor_failed=latch is not None and not any(injection.explains(*latch) for injection in injections),
        goal_met=(is_there and slowed_s <= _MOST_SLOWED_SHARE * flown_s) if failed or finished else None,
        goal_error_m=goal_error_m,
        slowed_s=slowed_s,
    )
