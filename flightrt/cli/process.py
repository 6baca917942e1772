"""The command as a process: its standard streams, and Ctrl-C. This is in place before any library is imported."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, TextIO

_INTERRUPTED = 128 + signal.SIGINT
_RETRY_S = 0.02


class GuardedStream:
    """Writing never raises, so a full disk or a closed pipe cannot cut a flight or a set of files short."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, method: Callable[..., object], *arguments: str) -> None:
        try:
            method(*arguments)
        except OSError as error:
            self.error = self.error or error
            # What is still in the buffer would otherwise fail again, and aloud, as Python ends.
            with suppress(OSError), io.FileIO(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def guarded_streams() -> Iterator[GuardedStream]:
    """Yields standard output."""
    # A service may start us with a standard stream closed, and its number would then go to a link or a child.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale cannot spell must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    before = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = stdout, _ = GuardedStream(sys.stdout), GuardedStream(sys.stderr)
    try:
        yield stdout
    finally:
        stdout.flush()
        sys.stdout, sys.stderr = before


@contextmanager
def quiet_interrupts() -> Iterator[None]:
    """Ctrl-C ends the command with no traceback. It waits for an import, which a library may turn into any error."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # ignored, as in a background job
        yield
        return
    was_pressed, report_unraisable = False, sys.unraisablehook

    def retry() -> None:
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.setitimer(signal.ITIMER_REAL, _RETRY_S)

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal was_pressed
        was_pressed = True
        while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        if frame is None:
            raise KeyboardInterrupt
        retry()

    def unraisable(failure: Any) -> None:
        if failure.exc_type is KeyboardInterrupt:  # it fell in a finaliser, which swallowed it
            retry()
        else:
            report_unraisable(failure)

    sys.unraisablehook = unraisable
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except KeyboardInterrupt, Exception:
        if not was_pressed:
            raise
        sys.exit(_INTERRUPTED)
    finally:
        if was_pressed:
            signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report_unraisable
