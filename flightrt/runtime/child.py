"""Child processes that end with the command, and memory to share with them."""

import ctypes
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from flightrt.runtime.realtime import become_ordinary_child

_OUTLIVES = "--outlives"
_MFD_CLOEXEC = 1


def shared_memory(size: int) -> int:
    """A descriptor for `size` zero bytes. They have no name, so nothing is left behind."""
    if sys.platform == "linux":
        # The standalone builds of Python, which uv installs, have no os.memfd_create.
        descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"flightrt", _MFD_CLOEXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor


def mapped(descriptor: int, ctype: Any) -> Any:
    return ctype.from_buffer(mmap.mmap(descriptor, 0))


class Child:
    """Runs `function(*args)` in a fresh interpreter, which gets `descriptors` under the same numbers.

    Its own session keeps Ctrl-C from reaching it. It ends when its standard input does, as happens however
    this process dies, unless it `outlives` this one. SIGTERM is for this process, which ends its children in order.
    """

    def __init__(
        self,
        function: Callable[..., None],
        *args: object,
        descriptors: Sequence[int],
        python: str = sys.executable,
        outlives: bool = False,
    ) -> None:
        self._process = subprocess.Popen(
            [python, "-P", "-m", __name__, *[_OUTLIVES] * outlives],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
        )
        self.pid = self._process.pid
        assert self._process.stdin is not None
        self._lifeline = self._process.stdin
        with suppress(BrokenPipeError):  # the parent learns of an early death as it would of a later one
            pickle.dump((function, args), self._lifeline)
            self._lifeline.flush()

    @property
    def has_failed(self) -> bool:
        """It has ended, and not by returning."""
        return bool(self._process.poll())

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def detach(self) -> None:
        """Leave one that `outlives` to end by itself."""
        with suppress(BrokenPipeError):
            self._lifeline.close()
        threading.Thread(target=self._process.wait, daemon=True).start()

    def kill(self) -> None:
        """Does not wait."""
        self._process.kill()

    def close(self, grace_s: float = 0.0) -> None:
        """Give it `grace_s` to finish by itself, and then make sure that it is gone."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace_s)
        self.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._lifeline.close()


def _leave_with_parent() -> None:
    """Linux also kills it outright, which works even while native code holds the interpreter."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _main() -> None:
    outlives = _OUTLIVES in sys.argv
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    become_ordinary_child(dies_with_parent=not outlives)
    try:
        function, args = pickle.load(sys.stdin.buffer)
    except EOFError, pickle.UnpicklingError:
        return  # the parent is already gone
    if not outlives:
        threading.Thread(target=_leave_with_parent, daemon=True).start()
    function(*args)


if __name__ == "__main__":
    _main()
