"""Taking a vehicle, and noticing that it is no longer ours."""

from collections.abc import Callable
from dataclasses import dataclass

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.errors import Refused
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile, Failsafes
from flightrt.firmware_interface.mavlink.session import Order, Session
from flightrt.firmware_interface.mavlink.setpoints import Setpoints

_SHOWS_WITHIN_NS = 3000 * MILLISECOND  # a mode that we asked for, in its reports, retries and losses included
_UNPROVEN_NS = 200 * MILLISECOND  # with no echo; several may be lost on a link that still flies
_REPORT_S = 0.6


@dataclass(frozen=True)
class Claim:
    """What another process needs to carry on from us."""

    modes: frozenset[int]
    leaving: int | None
    claimed_ns: int
    is_streaming: bool
    """Our setpoints are flowing, and more may follow."""
    is_pointing: bool
    """They are targets for its own position controller, and not yet body rates."""
    may_have_armed: bool


class ModeAuthority:
    """Any mode but the one that it had at the start, or one that we then chose, means that it is someone else's."""

    def __init__(
        self, session: Session, profile: AutopilotProfile, failsafes: Failsafes, setpoints: Setpoints, mode: int
    ) -> None:
        self._session, self._vehicle, self._profile = session, session.vehicle, profile
        self._station = failsafes.station
        self._timeout_ns = round(failsafes.setpoint_timeout_s * SECOND)
        self.setpoints, setpoints.sent_ns, setpoints.is_pointing = setpoints, None, False
        self._modes = frozenset({mode})
        self._leaving: int | None = None
        self._claimed_ns = 0
        self._lapsed = self._is_engaging = False
        self.is_claimed = False
        """We have told it to change mode, and owe it a hand-over."""
        self.may_have_armed = False
        self.lost: str | None = None
        """Why the vehicle is someone else's. Once set, it is never ours again."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when `owed` has changed. That may be within a tick."""

    @property
    def owed(self) -> Claim | None:
        if self.lost or not self.is_claimed:
            return None
        is_pointing = self.setpoints.is_pointing and not self._is_engaging
        is_streaming = (self._is_engaging or is_pointing) and not self._lapsed
        return Claim(self._modes, self._leaving, self._claimed_ns, is_streaming, is_pointing, self.may_have_armed)

    def carry_on(self, claim: Claim, alive_ns: int) -> None:
        """From a process that was last alive, with its link in order, at `alive_ns`."""
        self._modes, self._leaving, self._claimed_ns = claim.modes, claim.leaving, claim.claimed_ns
        self.is_claimed, self.setpoints.is_pointing = True, claim.is_pointing
        self._vehicle.mode = min(claim.modes) if claim.leaving is None else claim.leaving
        self._vehicle.answered_ns = alive_ns
        self.setpoints.sent_ns = alive_ns if claim.is_streaming else None

    def attend(self) -> None:
        """Start to watch the link, and to be watched. That also clears the failsafe that our last exit set off."""
        self._session.is_probing = self._session.is_beating = True
        if self._station:
            self._session.writer.system, self._session.is_station = self._station, True
        self.on_change()

    def claim(self, *modes: int) -> None:
        """Call this just before the command that enters one of `modes`."""
        self._modes, self._claimed_ns, self.is_claimed = frozenset(modes), self._session.clock.now(), True
        self._leaving = None if self._vehicle.mode in modes else self._vehicle.mode
        self.on_change()

    def lose(self, why: str) -> None:
        if not self.lost:
            self.lost = why
            self.on_change()

    def holds(self, now_ns: int) -> bool:
        mode = self._vehicle.mode
        if mode in self._modes:
            if self._leaving is not None:
                self._leaving = None
                self.on_change()
        elif mode != self._leaving or now_ns - self._claimed_ns > _SHOWS_WITHIN_NS:
            self.lose(f"the pilot or the autopilot changed the mode to {self._profile.mode_name(mode)}")
        return not self.lost

    def has_lapsed(self, now_ns: int) -> bool:
        """Whether it may have timed out on our setpoints. None may follow then: both autopilots would obey again."""
        sent_ns = self.setpoints.sent_ns
        if (
            sent_ns is not None
            and (now_ns - sent_ns > self._timeout_ns or now_ns - self._vehicle.answered_ns > _UNPROVEN_NS)
            and not self._session.is_relieved  # nothing can be sent before the next poll, which learns what it sent
        ):
            self.fall_silent()
        return self._lapsed

    def fall_silent(self) -> None:
        """Send no further setpoint."""
        if not self._lapsed:
            self._lapsed = True
            self.on_change()

    @property
    def is_unconfirmed(self) -> bool:
        """The autopilot's reports still show the mode that it had before our claim."""
        return self._leaving is not None

    def require(self) -> None:
        if not self.holds(now_ns := self._session.clock.now()):
            raise Refused(self.lost)
        if self.has_lapsed(now_ns):
            raise Refused("the setpoints were held up while taking the vehicle")

    def require_no_failsafe(self) -> None:
        """A failsafe can hold position in the very mode that we are waiting in, and a new mode would cancel it."""
        self.require()
        if self._vehicle.in_failsafe:
            self.lose(f"{self._profile.name} is in a failsafe; clear its cause, and choose a mode")
            raise Refused(self.lost)

    def order(self, order: Order, what: str, shows: Callable[[], object], grace_s: float = _REPORT_S) -> None:
        """Give a command that has to be accepted. `shows` runs meanwhile, and stands for acceptance if true."""

        def each() -> object:
            self.require()
            return shows()

        self._vehicle.texts.clear()
        result = self._session.command(order, each)
        if result != mavlink.MAV_RESULT_ACCEPTED and not self._session.wait(each, grace_s):
            raise Refused(self.explain(what, result))

    def explain(self, what: str, result: int | None) -> str:
        if result is None:
            return f"{self._profile.name} did not answer when told to {what}"
        said = f": {self._vehicle.texts[-1]}" if self._vehicle.texts else "; a ground station will show why"
        return f"{self._profile.name} refused to {what}{said}"

    def engage(self) -> None:
        session, profile = self._session, self._profile
        self.require_no_failsafe()
        self._is_engaging = True
        if self._vehicle.mode == profile.ours:
            self.on_change()
            return

        def stream() -> bool:
            self.require()
            self.setpoints.send_neutral(session.clock.now())
            return self._vehicle.mode == profile.ours

        session.wait(stream, profile.stream_first_s)
        self.require_no_failsafe()
        before, order = (self._modes, self.is_claimed), profile.set_mode(profile.ours)
        self.claim(profile.ours)
        try:
            self.order(order, f"enter {profile.mode_name(profile.ours)}", stream)
        except Refused:
            if self.is_unconfirmed and session.answer(order) not in (None, mavlink.MAV_RESULT_ACCEPTED):
                (self._modes, self.is_claimed), self._leaving = before, None  # it never was ours
                self.on_change()
            raise
