"""The control process's side of its standby."""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from flightrt.compiler.calls import Call, Function
from flightrt.compiler.routines import compile_routines
from flightrt.control.estimator import Estimate
from flightrt.control.rate_loop import Response
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.errors import Refused
from flightrt.firmware_interface.mavlink.alignment import Alignment
from flightrt.firmware_interface.mavlink.hand_over import HandOver
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.transport import Address
from flightrt.flight.standby import watch
from flightrt.flight.standby.shared import Briefing, Snapshot, latest, post, shared_type
from flightrt.runtime.child import Child, mapped, shared_memory
from flightrt.tracing.records import Struct, overwrite, store
from flightrt.tracing.routine import trace
from flightrt.vehicle.state import Command

SILENCE_NS = 22 * MILLISECOND
"""Beyond a period of the loop, while setpoints flow."""
_IDLE_SILENCE_NS = 250 * MILLISECOND
_START_S, _RELAUNCH_NS = 60.0, 3 * SECOND
_FROZEN_NS, _FROZEN_TALKING_NS = SECOND, 50 * MILLISECOND
_LONGEST_LOOK_NS = 40 * MILLISECOND


def _copy(estimate: Estimate, command: Command, response: Response, alignment: Alignment, snapshot: Snapshot) -> None:
    overwrite(snapshot, Snapshot(estimate, command, response, alignment))


@cache
def _compiled(rotors: int) -> Function:
    blank = Snapshot.blank(rotors)
    return compile_routines(trace("snapshot", _copy, **vars(Snapshot.blank(rotors)), snapshot=blank))[0]


class Standby:
    def __init__(self, session: Session, address: Address, key: bytes | None, rotors: int) -> None:
        self._session, self._address, self._key, self._rotors = session, address, key, rotors
        layout = shared_type(rotors)
        self._memory = shared_memory(ctypes.sizeof(layout))
        self.shared = mapped(self._memory, layout)
        self._child: Child | None = None
        self._openings = self._looks = self._looked_ns = self._still_ns = self._hand_overs = self._launched_ns = 0
        self.on_return: Callable[[HandOver | None, int], None] = lambda *_: None
        """Once it has had the link: how it handed the vehicle over, or else when it sent its last setpoint."""
        session.share(self.shared.turns, self._await_turn)

    def start(self) -> None:
        """Unless it is running already, on the link as that now is. It takes a second or so to get ready."""
        transport = self._session.transport
        if self._child and not self._has_ended and self._openings == transport.openings and self._still_ns < _FROZEN_NS:
            return
        self.stop()
        self._openings, self.shared.looks, self._still_ns = transport.openings, 0, 0
        self._launched_ns = self._session.clock.now()
        try:
            self._launch()
        except OSError as error:
            raise Refused(f"the standby process could not be started: {error.strerror}") from None

    def _launch(self) -> None:
        descriptors = self._memory, self._session.transport.fileno()
        arguments = *descriptors, self._address, self._key, self._rotors, os.getpid()
        self._child = Child(watch.serve, *arguments, descriptors=descriptors, outlives=True)

    def revive(self, now_ns: int) -> None:
        """Replace one that has died or frozen. One that is still starting is left to."""
        is_down = (self.shared.looks or self._has_ended) and not self.is_covering(now_ns)
        if is_down and now_ns - self._launched_ns >= _RELAUNCH_NS:
            with suppress(Refused):
                self.start()

    def await_ready(self, *, interruptible: bool = True) -> None:
        self.start()
        self._session.wait(lambda: self.shared.looks or self._has_ended, _START_S, interruptible=interruptible)
        if self._has_ended or not self.shared.looks:
            raise Refused("the standby process did not start")

    @property
    def _has_ended(self) -> bool:
        return bool(self._child and self._child.has_ended)

    def is_covering(self, now_ns: int, patience_ns: int = _FROZEN_NS) -> bool:
        """Call it often. As in the standby's own watch, only time in which this process ran counts."""
        watched_ns, self._looked_ns = min(now_ns - self._looked_ns, _LONGEST_LOOK_NS, patience_ns // 4), now_ns
        self._still_ns = self._still_ns + watched_ns if self.shared.looks == self._looks else 0
        self._looks = self.shared.looks
        is_on_link = self._openings == self._session.transport.openings
        return is_on_link and self._still_ns < patience_ns and not self._has_ended

    def brief(self, briefing: Briefing) -> None:
        """It is on duty while there is a vehicle to hand over, or a failsafe that watches our heartbeat."""
        post(self.shared.briefing, briefing)
        if briefing.claim and briefing.claim.is_streaming:
            self.shared.patience_ns = SILENCE_NS + round(briefing.settings.period_s * SECOND)  # type: ignore[arg-type]
        else:
            self.shared.patience_ns = _IDLE_SILENCE_NS if briefing.claim or briefing.is_station else 0

    def snapshot(self, memory: Struct, command: Struct) -> Call:
        """To run after each command that goes out. `memory` is the law's."""
        store(self.shared.snapshot, Snapshot.blank(self._rotors))
        alignment = self._session.vehicle.receiver.alignment
        return _compiled(self._rotors).bind(memory.estimate, command, memory.response, alignment, self.shared.snapshot)

    def _await_turn(self) -> None:
        shared, clock = self.shared, self._session.clock
        while shared.turns.count % 2:
            shared.turns.alive_ns = now_ns = clock.now()
            if not self.is_covering(now_ns, _FROZEN_TALKING_NS):
                self.stop()
            clock.doze_until(now_ns + MILLISECOND)
            clock.spin_until(now_ns + MILLISECOND // 4)
        has_handed_over, self._hand_overs = shared.hand_over.count > self._hand_overs, shared.hand_over.count
        vehicle = self._session.vehicle
        vehicle.answered_ns = max(vehicle.answered_ns, shared.answered_ns)
        self.on_return(latest(shared.hand_over) if has_handed_over else None, shared.sent_ns)

    def stop(self) -> None:
        if self._child:
            self._child.close()
        self.shared.turns.count += self.shared.turns.count % 2

    def close(self, leave_on_duty: bool) -> None:
        """With `leave_on_duty` it stays behind, for as long as our silence could disturb the vehicle."""
        if leave_on_duty and self._child:
            self.shared.is_left = True
            self._child.detach()
        else:
            self.stop()
        os.close(self._memory)
