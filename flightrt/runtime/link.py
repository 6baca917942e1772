"""What a flight needs from a vehicle, simulated or real."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from flightrt.tracing.records import Struct


class NativeLink(Protocol):
    """A link whose state and command stay in native memory, where the law works on them. No method may block."""

    state: Struct
    """A `State`, which `read` fills."""
    command: Struct
    """A `Command`, which `send` takes. If another is in force instead, `read` puts that one here."""
    warm_up_ns: int
    """How long `warm_up` may take, or 0 if there is no point in it."""

    @property
    def ending(self) -> str:
        """Why `read` gave False."""

    def start(self, now_ns: int) -> None:
        """The first tick is due at `now_ns`."""

    def warm_up(self, now_ns: int) -> None:
        """Bring the link's code into the caches just before a tick. It sends nothing."""

    def read(self, now_ns: int) -> bool:
        """Put the newest state in `state`, with its ages at `now_ns`. False once the flight is no longer ours."""

    def send(self, now_ns: int) -> None: ...


@runtime_checkable
class Authority(Protocol):
    """For a vehicle that has another controller before our flight, and after it. Both methods may block."""

    def take(self) -> None:
        """Return once the vehicle is in the air and will obey our commands, or raise `Refused` with the reason."""

    def give_back(self, keep_flying: Callable[[], bool]) -> None:
        """Return once the other controller has the vehicle. Every `take` is followed by this, however either ends.

        If that takes time, call `keep_flying()` about once a period. It reads a state and sends the PID's command. It
        gives False, and sends nothing, if there is no fresh state or the vehicle is not ours to command.
        """
