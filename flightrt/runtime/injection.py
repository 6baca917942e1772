"""Faults that the actor's worker really commits, to show what the supervisor does about them."""

import math
import os
import signal
import time
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from flightrt.control.faults import Fault
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.errors import InputError

SPELL_NS = 200 * MILLISECOND
"""How long a stall, or a run of NaN, lasts."""
_EARLY_S, _LINGERS_S = 0.1, 2.0  # the worker keeps its own time, and stalls that overlap follow one another


class Kind(StrEnum):
    STALL = "stall"
    HANG = "hang"
    CRASH = "crash"
    NAN = "nan"


@dataclass(frozen=True)
class Injection:
    kind: Kind
    at_ns: int
    """From the start of the flight."""

    @staticmethod
    def parse(text: str) -> Injection:
        kind, _, seconds = text.partition("@")
        try:
            injection = Injection(Kind(kind), round(float(seconds) * SECOND))
        except ValueError, OverflowError:
            injection = None
        if injection is None or injection.at_ns < 0:
            raise InputError(
                f"--inject {text} is not understood",
                f"Write one of {', '.join(Kind)}, then @ and the seconds into the flight, as in hang@2",
            )
        return injection

    def explains(self, cause: Fault, time_s: float) -> bool:
        """Whether this can be why the actor had the fault `cause`, that far into the flight."""
        causes = (Fault.NOT_FINITE,) if self.kind is Kind.NAN else (Fault.LATE, Fault.LOST)
        lasts_s = _LINGERS_S if self.kind in (Kind.STALL, Kind.NAN) else math.inf
        return cause in causes and -_EARLY_S <= time_s - self.at_ns / SECOND <= lasts_s


class FaultInjector:
    def __init__(self, injections: tuple[Injection, ...], virtual_time: bool) -> None:
        self._waiting = sorted(injections, key=lambda injection: injection.at_ns)
        self._virtual_time = virtual_time
        self._nan_until_ns = 0

    def strike(self, flown_ns: int, action: NDArray[np.float32]) -> int:
        """Commit what is due. Gives the virtual time that it took: in real time, it has really passed."""
        virtual_ns = 0
        while self._waiting and self._waiting[0].at_ns <= flown_ns:
            match self._waiting.pop(0).kind:
                case Kind.STALL if self._virtual_time:
                    virtual_ns += SPELL_NS
                case Kind.STALL:
                    time.sleep(SPELL_NS / SECOND)
                case Kind.HANG:
                    while True:  # busy, which is the worse kind: it competes for the loop's core
                        pass
                case Kind.CRASH:
                    os.kill(os.getpid(), signal.SIGKILL)
                case Kind.NAN:
                    self._nan_until_ns = flown_ns + SPELL_NS
        if flown_ns < self._nan_until_ns:
            action[:] = math.nan
        return virtual_ns
