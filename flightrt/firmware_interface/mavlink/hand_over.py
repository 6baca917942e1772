"""Giving a vehicle back to its autopilot."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink.authority import ModeAuthority
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile, Failsafes
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.mavlink.telemetry import NEVER
from flightrt.tracing.scalar import sqrt
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3

PATIENCE_S, CALMING_S = 10.0, 4.0
_RETRY_NS = 50 * MILLISECOND
_BLIND_NS = 500 * MILLISECOND
_CALM_M_S, _STEADY_M_S, _CALM_RAD_S, _CALM_NS = 0.3, 0.07, 0.6, 80 * MILLISECOND
_LULL_RAD, _LULL_RAD_S = math.radians(12), math.radians(8)
_LEANING_PER_S, _LEANING_RAD_S, _LEANED_RAD = 8.0, 2.0, math.radians(4)
_MOST_LEAN = math.sin(math.radians(30))
_LEANING_S, _LEANING_NS, _FRESH_S = 0.4, 8 * MILLISECOND, 0.05
_OLD_MODE_NS, _ACTED_NS = 300 * MILLISECOND, 400 * MILLISECOND


@dataclass(frozen=True)
class HandOver:
    acknowledged: bool
    """Whether the autopilot or the pilot is known to have the vehicle."""
    mode: str | None
    words: str


def fly_safely(
    session: Session, authority: ModeAuthority, keep_flying: Callable[[], bool], period_ns: int, stale_s: float
) -> bool:
    """The PID's command, by `keep_flying`, while there is a state to fly on. That gives True.

    Otherwise it is the neutral setpoint. This must work whatever has just gone wrong, and may be called on every poll.
    """
    now_ns = session.clock.now()
    if now_ns - (authority.setpoints.sent_ns or NEVER) < period_ns - MILLISECOND:  # the line may have no room for more
        return True
    with suppress(Exception):
        if not authority.setpoints.is_pointing and session.vehicle.receiver.age_s <= stale_s and keep_flying():
            return True
    with suppress(Exception):
        if not authority.has_lapsed(now_ns := session.clock.now()):
            authority.setpoints.send_neutral(now_ns)
    return False


def calm_down(
    session: Session,
    profile: AutopilotProfile,
    authority: ModeAuthority,
    fly: Callable[[], bool],
    patience_s: float = CALMING_S,
) -> None:
    """Let `fly` bring the vehicle to rest first, since an autopilot's hold starts from whatever motion it finds.

    It also waits, less and less particularly, for a lull: a moment when the wind is near what the hold will expect.
    """
    raw, start_ns = session.vehicle.receiver.alignment, session.clock.now()
    lean = Vec3.of(raw.mean_axis).horizontal().limited(_MOST_LEAN) * profile.holds_from_lean
    expected = lean + UP * sqrt(1 - lean.dot(lean))
    calm_ns, calm_velocity, is_flying = start_ns, Vec3.of(raw.velocity), False

    def is_over() -> bool:
        nonlocal calm_ns, calm_velocity, is_flying
        now_ns = session.clock.now()
        if not (is_flying := authority.holds(now_ns) and may_fly(session, authority, now_ns) and fly()):
            return True
        velocity, rates_b = Vec3.of(raw.velocity) + Vec3.of(raw.mending), Vec3.of(raw.rates_b)
        is_steady = (velocity - calm_velocity).norm() < _STEADY_M_S and rates_b.norm() < _CALM_RAD_S
        if not (is_steady and velocity.norm() < _CALM_M_S):
            calm_ns, calm_velocity = now_ns, velocity
        lull_rad = _LULL_RAD + _LULL_RAD_S * (now_ns - start_ns) / SECOND
        is_lull = Quat.of(raw.attitude).thrust_axis().dot(expected) > math.cos(lull_rad)
        return now_ns - calm_ns >= _CALM_NS and bool(is_lull)

    session.wait(is_over, patience_s, interruptible=False)
    if is_flying and profile.holds_from_lean:
        _lean(session, authority, expected)


def _lean(session: Session, authority: ModeAuthority, axis: Vec3) -> None:
    """Turn the thrust onto `axis`, so that the hold does not take the present gust for a wind that will last."""
    receiver, setpoints = session.vehicle.receiver, authority.setpoints

    def is_over() -> bool:
        now_ns = session.clock.now()
        if not (authority.holds(now_ns) and may_fly(session, authority, now_ns) and receiver.age_s < _FRESH_S):
            return True
        turn_b = UP.cross(Quat.of(receiver.alignment.attitude).unrotate(axis))
        if turn_b.norm() < _LEANED_RAD:
            return True
        if now_ns - (setpoints.sent_ns or NEVER) >= _LEANING_NS:
            thrust_m_s2 = GRAVITY / max(uprightness(session), 0.7)
            setpoints.send_directly(now_ns, thrust_m_s2, (turn_b * _LEANING_PER_S).limited(_LEANING_RAD_S))
        return False

    session.wait(is_over, _LEANING_S, interruptible=False)


def uprightness(session: Session) -> float:
    """The cosine of its tilt."""
    attitude = session.vehicle.receiver.state.rotation.attitude
    return float(1 - 2 * (attitude.x**2 + attitude.y**2))


def may_fly(session: Session, authority: ModeAuthority, now_ns: int) -> bool:
    if session.vehicle.is_down:
        authority.fall_silent()
    return authority.setpoints.sent_ns is not None and not authority.has_lapsed(now_ns)


def leave(
    session: Session,
    profile: AutopilotProfile,
    failsafes: Failsafes,
    is_relieved: Callable[[], object] = lambda: False,
    on_staying: Callable[[str], None] = lambda _: None,
) -> bool:
    """Return once our silence can do no harm, or with True once `is_relieved`. `on_staying` hears why we wait.

    A failsafe that watches our heartbeat acts once, on whatever mode it finds. So the heartbeat stops only while
    that mode is one that it leaves alone, and starts again at once if the pilot chooses another before it has acted.
    """
    vehicle, stayed_in, was_relieved = session.vehicle, None, False

    def is_over() -> bool:
        nonlocal stayed_in, was_relieved
        now_ns, was_relieved = session.clock.now(), bool(is_relieved())
        if was_relieved or vehicle.is_gone(now_ns) or vehicle.is_disarmed:
            return True
        would_disturb = vehicle.mode not in profile.undisturbed or not vehicle.is_airborne
        session.is_beating = would_disturb or now_ns - vehicle.mode_ns > _OLD_MODE_NS
        if vehicle.mode not in (stayed_in, *profile.undisturbed):
            on_staying(profile.mode_name(stayed_in := vehicle.mode))
        return not session.is_beating and now_ns - session.beat_ns > failsafes.station_timeout_s * SECOND + _ACTED_NS

    if session.is_station:
        session.send_heartbeat(now_ns := session.clock.now())
        vehicle.heard_ns = now_ns
        try:
            session.wait(is_over, math.inf)
        finally:
            session.is_beating = True
    return was_relieved


def hand_over(
    session: Session, profile: AutopilotProfile, authority: ModeAuthority, land: bool, fly: Callable[[], object]
) -> HandOver:
    """Command a mode until the autopilot reports it. Meanwhile `fly` keeps safe setpoints going."""
    modes = [profile.land, profile.hold] if land or session.vehicle.is_down else [profile.hold, profile.land]
    attempt = _Attempt(session, profile, authority, modes, fly)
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
        fly: Callable[[], object],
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
        if may_fly(session, authority, now_ns):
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
