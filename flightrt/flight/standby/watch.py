"""The standby's own side: watch for silence, fly through it, and hand over if it lasts."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import cast

from flightrt.control.compiled import CompiledLaw
from flightrt.control.law import LawShape
from flightrt.control.route import Route
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink.authority import Claim, ModeAuthority
from flightrt.firmware_interface.mavlink.connection import profile_of
from flightrt.firmware_interface.mavlink.hand_over import (
    HandOver,
    calm_down,
    fly_safely,
    hand_over,
    leave,
    may_fly,
)
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.mavlink.setpoints import Setpoints
from flightrt.firmware_interface.transport import Address, Transport, share_transport
from flightrt.flight.standby.shared import Briefing, latest, post, shared_type
from flightrt.policies.contract import pid_contract
from flightrt.runtime.child import mapped
from flightrt.runtime.clock import Clock, MonotonicClock
from flightrt.runtime.realtime import become_standby
from flightrt.tracing.records import Struct, allocate

LOOK_NS = 4 * MILLISECOND
BRIDGE_S = 0.25
"""A control process that comes back within this gets the vehicle back. So a silence that is no death costs nothing."""
_ATTENDING_S = 150.0  # longer than anything that the control process does between flights
_SETTLE_NS = MILLISECOND // 2
_SIGNING_LINK = 1


class Watch:
    def __init__(
        self, shared: Struct, transport: Transport, clock: Clock, key: bytes | None, is_orphan: Callable[[], bool]
    ) -> None:
        self._shared, self._transport, self._clock, self._key = shared, transport, clock, key
        self._is_orphan = is_orphan
        self._looked_ns, self._alive_ns, self._silent_ns = clock.now(), shared.turns.alive_ns, 0
        self.hand_over: HandOver | None = None
        self._get_ready()

    def _get_ready(self) -> None:
        """Afresh each time: what it heard of the vehicle when it last had the link may no longer hold."""
        shape = LawShape(pid_contract(), len(self._shared.snapshot.command.rotors))
        self._session = session = Session(self._transport, self._clock, self._key, link=_SIGNING_LINK)
        session.while_waiting.append(self._show_life)
        self._command = allocate(shape.command())
        self._setpoints = Setpoints(session, self._command)
        self._law = CompiledLaw(shape.contract, shape.settings(), session.vehicle.receiver.state, self._command)
        self._law.fly_standby(0.0)  # so that its pages are in memory

    def _show_life(self, _: int) -> None:
        self._shared.looks += 1

    def _is_gone(self) -> bool:
        return bool(self._shared.is_left) or self._is_orphan()

    def _is_back(self) -> bool:
        return bool(self._shared.turns.alive_ns != self._alive_ns) and not self._is_gone()

    def look(self) -> bool:
        """Call it every `LOOK_NS`, until it gives False."""
        shared, now_ns = self._shared, self._clock.now()
        self._show_life(now_ns)
        # Only time in which we ran counts. A stall of the whole host stops both processes, and so is no silence.
        watched_ns, self._looked_ns = min(now_ns - self._looked_ns, 2 * LOOK_NS), now_ns
        self._silent_ns = 0 if self._is_back() else self._silent_ns + watched_ns
        self._alive_ns = shared.turns.alive_ns
        if not shared.patience_ns:
            return not self._is_gone()
        if self._silent_ns < shared.patience_ns and not self._is_gone():
            return True

        shared.turns.count += 1
        try:
            self._clock.spin_until(now_ns + _SETTLE_NS)  # it may have woken just then, and not have seen the count
            goes_on = self._is_back() or self._relieve(latest(shared.briefing))
        finally:
            shared.turns.count += 1
        if goes_on:
            self.hand_over = None
            self._get_ready()
        return goes_on

    def _relieve(self, briefing: Briefing) -> bool:
        """True if the control process came back. It may be gone again already, and the next look will see that."""
        session, profile = self._session, profile_of(briefing.release, briefing.is_local)
        session.vehicle.system, session.vehicle.component = briefing.vehicle
        session.writer.system, session.is_station = briefing.system, briefing.is_station
        session.asks_for_mode = profile.asks_for_mode
        session.doubt()
        if briefing.claim is None:
            session.wait(lambda: self._is_back() or self._is_gone(), _ATTENDING_S)
        elif result := self._take_over(briefing, briefing.claim, profile):
            post(self._shared.hand_over, result)
            self.hand_over = result
            if not result.acknowledged:
                return False  # so that our silence sets off its failsafe
        else:
            return True
        return self._is_back() or leave(session, profile, briefing.failsafes, self._is_back)

    def _take_over(self, briefing: Briefing, claim: Claim, profile: AutopilotProfile) -> HandOver | None:
        """None if the control process came back in time."""
        shared, session, law, settings = self._shared, self._session, self._law, briefing.settings
        authority = ModeAuthority(session, profile, briefing.failsafes, self._setpoints, -1)
        authority.carry_on(claim, self._alive_ns)
        session.is_probing = True
        self._setpoints.aim(briefing.thrust)
        self._setpoints.shape_for(profile, cast(float, settings.period_s))
        law.reset(replace(settings, gains=settings.gains.calming(), route=Route(from_start=True)))
        memory, snapshot = law.memory, shared.snapshot
        if has_ticked := snapshot.estimate.has_translation:
            for target, source in (
                (memory.estimate, snapshot.estimate),
                (memory.response, snapshot.response),
                (self._command, snapshot.command),
                (session.vehicle.receiver.alignment, snapshot.alignment),
            ):
                memoryview(target).cast("B")[:] = bytes(source)
            session.vehicle.receiver.alignment.keeps_north = False  # with no route, a jump in heading is absorbed
        flown_ns = self._alive_ns if has_ticked else self._clock.now()

        def keep_flying() -> bool:
            nonlocal flown_ns
            now_ns = self._clock.now()
            is_fresh, flown_ns = law.fly_standby((now_ns - flown_ns) / SECOND), now_ns
            if is_fresh:
                self._setpoints.send(now_ns)
            return is_fresh

        def fly() -> bool:
            period_ns = round(float(law.settings.period_s) * SECOND)
            return fly_safely(session, authority, keep_flying, period_ns, law.settings.rules.stale_s)

        def is_bridged() -> bool:
            now_ns = self._clock.now()
            if self._is_back() or not authority.holds(now_ns):
                return True
            if may_fly(session, authority, now_ns):
                fly()
            return False

        if session.wait(is_bridged, BRIDGE_S) and authority.holds(self._clock.now()):
            shared.sent_ns, shared.answered_ns = self._setpoints.sent_ns or 0, session.vehicle.answered_ns
            return None
        calm_down(session, profile, authority, lambda: not memory.status.abort and fly())
        # With a local position only, the hold is a pilot's mode, and nobody has centred the throttle for it.
        return hand_over(session, profile, authority, profile.is_local and claim.may_have_armed, fly)


def serve(memory: int, link: int, address: Address, key: bytes | None, rotors: int, parent: int) -> None:
    for number in (signal.SIGINT, signal.SIGHUP):  # whoever stops the control process must not stop its cover
        signal.signal(number, signal.SIG_IGN)
    shared, transport = mapped(memory, shared_type(rotors)), share_transport(address, link)
    watch = Watch(shared, transport, MonotonicClock(), key, lambda: os.getppid() != parent)
    become_standby()
    while watch.look():
        time.sleep(LOOK_NS / SECOND)
    transport.close()
    if watch.hand_over:
        signal.alarm(1)  # a pipe that nobody reads must not keep this process alive
        with suppress(OSError):
            print(f"flightrt: its standby took over from a silent flight: {watch.hand_over.words}", file=sys.stderr)
