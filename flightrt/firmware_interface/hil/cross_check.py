"""A board in the loop, with the host flying beside it to check each of its answers.

The host's law is given the board's action and verdict. Its memory then stays the same as the board's, bit for bit,
so that a difference shows on the tick that makes it and cannot grow by feedback.
"""

from dataclasses import dataclass

import numpy as np

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Fault
from flightrt.control.law import Settings
from flightrt.control.path_plan import PlannedPath
from flightrt.control.timing import SECOND, Timing
from flightrt.firmware_interface.hil.host import BoardPort, Silent
from flightrt.firmware_interface.hil.protocol import Start, Tick
from flightrt.runtime.backends.backend import Backend
from flightrt.runtime.clock import Clock
from flightrt.runtime.histogram import Histogram
from flightrt.runtime.link import NativeLink
from flightrt.tracing.records import allocate, load, store
from flightrt.vehicle.state import Command


@dataclass
class Differences:
    """The largest between board and host, as a share of the value or of 1."""

    action: float = 0.0
    command: float = 0.0
    decisions: int = 0
    """Ticks on which they chose different pilots."""


def _difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if same.all():
        return 0.0
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.abs(ours - theirs)[~same].max() / max(np.abs(ours).max(), 1.0), nan=1.0))


class CrossCheckedBoard:
    """Both the loop's link, around the simulator's, and its runner."""

    place = "on the board"
    warm_up_ns = 0

    def __init__(
        self, plant: NativeLink, board: BoardPort, backend: Backend, clock: Clock, timing: Timing, late: range
    ) -> None:
        """During the nanoseconds `late` of the flight, the board is told to make its actor miss the cut-off."""
        self._plant, self._board, self._backend, self._clock = plant, board, backend, clock
        self._timing, self._late = timing, late
        self.state, self.command = plant.state, plant.command
        self.ending = plant.ending
        self._tick = allocate(Tick())
        self.differences, self.network_time = Differences(), Histogram()

    def attach(self, law: CompiledLaw, settings: Settings, path: PlannedPath | None = None) -> None:
        self._law, self._settings, self._path = law, settings, path
        self._evaluate = self._backend.bind(law.observation, law.action)
        self._backend.reset()

    def start(self, now_ns: int) -> None:
        self._start_ns = self._last_ns = now_ns
        self._plant.start(now_ns)
        self._first = allocate(
            Start(
                self._settings,
                load(self.command, Command.blank(len(self.command.rotors))),
                self._timing.cutoff_ns / SECOND,
            )
        )
        self._is_started = False

    def warm_up(self, now_ns: int = 0) -> None:
        pass

    def read(self, now_ns: int) -> bool:
        if not self._plant.read(now_ns):
            return False
        tick, resets = self._tick, self._board.resets
        tick.state, tick.dt_s, self._last_ns = self.state, (now_ns - self._last_ns) / SECOND, now_ns
        tick.delay_s = self._timing.cutoff_ns / SECOND if now_ns - self._start_ns in self._late else 0.0
        try:
            if not self._is_started:
                self._board.start(self._first)
                self._is_started = True
            self._answer = self._board.tick(tick)
        except Silent:
            self.ending = "the board stopped answering"
            return False
        if self._board.resets != resets:
            self._law.reset(self._settings)
            if self._path:
                store(self._law.follower, self._path.follower)
            self._backend.reset()
        self._ready_ns = now_ns + self._board.nanoseconds(self._answer.tick_cycles)
        return True

    def act(self, cutoff_ns: int, advance: bool) -> Fault:
        answer, action = self._answer, self._law.action
        if advance:
            self._backend.advance()
        if answer.verdict in (Fault.NONE, Fault.LATE):
            self._evaluate()
            theirs = np.frombuffer(answer.action, np.float32)
            self.differences.action = max(self.differences.action, _difference(action, theirs))
            action[:] = theirs
            self.network_time.add(self._board.nanoseconds(answer.network_cycles))
        self._clock.spin_until(self._ready_ns)
        return Fault(answer.verdict) if answer.verdict in tuple(Fault) else Fault.LATE

    def send(self, now_ns: int) -> None:
        ours, theirs = (np.frombuffer(command, np.float32) for command in (self.command, self._answer.command))
        self.differences.command = max(self.differences.command, _difference(ours, theirs))
        self.differences.decisions += self._answer.cause != self._law.memory.status.cause
        ours[:] = theirs
        self._plant.send(self._clock.spin_until(self._ready_ns))

    def close(self) -> None:
        pass
