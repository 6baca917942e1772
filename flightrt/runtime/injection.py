"""Faults that the actor's worker really commits, to show what the supervisor does about them."""

import math
import os
import signal
import time
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.errors import InputError

SPELL_NS = 200 * MILLISECOND
"""How long a stall, or a run of NaN, lasts."""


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
    def parse(text: str) -> "Injection":
        kind, _, seconds = text.partition("@")
        try:
            injection = Injection(Kind(kind), round(float(seconds) * SECOND))
        except (ValueError, OverflowError):
            injection = None
        if injection is None or injection.at_ns < 0:
            raise InputError(
                f"--inject {text} is not understood",
                f"Write one of {', '.join(Kind)}, then @ and the seconds into the flight, as in hang@2",
            )
        return injection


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
