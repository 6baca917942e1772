"""Giving a vehicle back to its autopilot."""

from collections.abc import Callable
from dataclasses import dataclass

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink.authority import ModeAuthority
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.mavlink.telemetry import NEVER

PATIENCE_S = 10.0
_RETRY_NS = 50 * MILLISECOND
_BLIND_NS = 500 * MILLISECOND


@dataclass(frozen=True)
class HandOver:
    acknowledged: bool
    """Whether the autopilot or the pilot is known to have the vehicle."""
    mode: str | None
    words: str


def hand_over(
    session: Session, profile: AutopilotProfile, authority: ModeAuthority, land: bool, fly: Callable[[], None]
) -> HandOver:
    """Command a mode until the autopilot reports it. Meanwhile `fly` sends one safe setpoint on each poll."""
    attempt = _Attempt(
        session, profile, authority, [profile.land, profile.hold] if land else [profile.hold, profile.land], fly
    )
    if not session.wait(attempt.advance, PATIENCE_S, interruptible=False):
        session.is_beating = False
        return HandOver(False, None, "no hand-over was acknowledged, so the autopilot's failsafe has to act")
    session.is_beating, session.is_probing = True, False
    mode = profile.mode_name(session.vehicle.mode)
    return HandOver(True, mode, f"handed over to {mode}" if attempt.succeeded else f"left in {mode}")


class _Attempt:
    def __init__(
        self,
        session: Session,
        profile: AutopilotProfile,
        authority: ModeAuthority,
        modes: list[int],
        fly: Callable[[], None],
    ) -> None:
        self._session, self._profile, self._authority, self._modes, self._fly = session, profile, authority, modes, fly
        self._posted_ns = NEVER
        self._posts = 0
        self._asked: set[int] = set()
        self.succeeded = False

    def advance(self) -> bool:
        """True once the vehicle is no longer ours."""
        session, authority, vehicle = self._session, self._authority, self._session.vehicle
        now_ns = session.clock.now()
        result = session.answer(self._profile.set_mode(self._modes[0])) if self._posts else None
        if vehicle.mode in self._asked:
            # The mode that it was leaving may be the one that we now ask for, and then an old report proves nothing.
            is_fresh = result == mavlink.MAV_RESULT_ACCEPTED and vehicle.mode_ns > self._posted_ns
            self.succeeded = is_fresh or not authority.is_unconfirmed
        if self.succeeded or not authority.holds(now_ns):
            return True
        if authority.setpoints.sent_ns is not None and not authority.has_lapsed(now_ns):
            self._fly()

        # After trouble on the link the pilot may have it by now, and a command would take it from them. So none
        # goes until it reports its mode again, and meanwhile our silence sets off its failsafe.
        session.is_beating = now_ns - vehicle.answered_ns < _BLIND_NS
        if session.knows_mode and now_ns - self._posted_ns >= _RETRY_NS:
            if result not in (None, mavlink.MAV_RESULT_ACCEPTED, mavlink.MAV_RESULT_IN_PROGRESS):
                self._modes.reverse()
                vehicle.acks.clear()
            session.post(self._profile.set_mode(self._modes[0]), self._posts)
            self._asked.add(self._modes[0])
            self._posted_ns, self._posts = now_ns, self._posts + 1
        return False
