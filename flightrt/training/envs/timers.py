"""MuJoCo's profiler, which reads the clock so often that it takes half of a step of so small a model."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco


@contextmanager
def without_timers() -> Iterator[None]:
    """`mujoco.set_mjcb_time(None)` leaves the bindings' own timer in place, so this sets the library's variable."""
    library = ctypes.CDLL(str(min(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
    timer = ctypes.c_void_p.in_dll(library, "mjcb_time")
    before, timer.value = timer.value, None
    try:
        yield
    finally:
        timer.value = before
