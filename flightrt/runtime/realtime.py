"""What a flight asks of the operating system: real-time treatment, none of which is required, and its signals."""

import ctypes
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

LOOP_PRIORITY = 49  # just under the interrupt threads of a PREEMPT_RT kernel, which the link depends on
WORKER_PRIORITY = LOOP_PRIORITY - 1
PLANT_PRIORITY = LOOP_PRIORITY - 2

_LIBC = ctypes.CDLL(None)
_MCL_CURRENT, _MCL_ONFAULT = 1, 4
_PR_SET_PDEATHSIG, _PR_SET_TIMERSLACK = 1, 29


def set_priority(pid: int, priority: int) -> bool:
    """Schedule a process first-in first-out at `priority`, or as usual at 0. False if that is not allowed."""
    if sys.platform != "linux":
        return False
    policy = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK if priority else os.SCHED_OTHER | os.SCHED_RESET_ON_FORK
    try:
        os.sched_setscheduler(pid, policy, os.sched_param(priority))
    except OSError:
        return False
    return True


def become_ordinary_child(dies_with_parent: bool = True) -> None:
    """Shed any priority and core that the command was started with."""
    if sys.platform == "linux":
        set_priority(0, 0)
        with suppress(OSError):
            os.sched_setaffinity(0, range(os.cpu_count() or 1))
        _LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL * dies_with_parent))


def become_standby() -> None:
    """Above the loop where that is allowed, since a loop that spins for ever would keep its core from an equal."""
    gc.collect()
    gc.freeze()
    if not set_priority(0, LOOP_PRIORITY + 1):
        set_priority(0, LOOP_PRIORITY)
    if sys.platform == "linux":
        _lock_memory(ExitStack())


@contextmanager
def realtime() -> Iterator[dict[str, bool]]:
    """Run the calling thread as the control loop, and yield which features it got. Start children first."""
    with ExitStack() as undo:
        if gc.isenabled():
            gc.disable()
            undo.callback(gc.enable)
        linux = sys.platform == "linux"
        first = raise_priority(undo, LOOP_PRIORITY)
        # Without priority, a pinned loop would queue behind other work while another core stood idle.
        yield {
            "FIFO priority": first,
            "pinned core": first and _pin(undo),
            "locked memory": linux and _lock_memory(undo),
        }


def raise_priority(undo: ExitStack, priority: int) -> bool:
    if sys.platform != "linux":
        return False
    before = os.sched_getscheduler(0) | os.SCHED_RESET_ON_FORK, os.sched_getparam(0)
    if set_priority(0, priority):
        undo.callback(os.sched_setscheduler, 0, *before)
        return True
    # An ordinary thread's timers may otherwise fire 50 us late, to save power.
    prctl = _LIBC.prctl
    prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(1))
    undo.callback(prctl, _PR_SET_TIMERSLACK, ctypes.c_ulong(0))
    return False


def current_core() -> int:
    """Linux only."""
    return int(_LIBC.sched_getcpu())


def _pin(undo: ExitStack) -> bool:
    allowed = os.sched_getaffinity(0)
    # Staying where the scheduler has put us keeps two flights on one machine off each other's core.
    core = current_core()
    try:
        os.sched_setaffinity(0, {core})
    except OSError, ValueError:
        return False
    undo.callback(os.sched_setaffinity, 0, allowed)
    return True


def _lock_memory(undo: ExitStack) -> bool:
    # Only pages that get used: locking every mapped library whole would double the process's size.
    if _LIBC.mlockall(_MCL_CURRENT | _MCL_ONFAULT):
        return False
    undo.callback(_LIBC.munlockall)
    return True


@contextmanager
def on_signals(stop: Callable[[], None], pass_on: bool = False) -> Iterator[None]:
    """Ctrl-C, Ctrl-\\, Ctrl-Z, SIGTERM and a lost terminal ask it to stop. A suspended loop flies nothing.

    With `pass_on`, the program's own handlers get those signals afterwards. Only the main thread can take signals.
    """
    caught: dict[int, None] = {}

    def catch(number: int, _: object) -> None:
        caught[number] = None
        stop()

    numbers = signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTERM, signal.SIGHUP
    with ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            before = signal.getsignal(number)
            # Python could not put back a handler that C code installed. A lost terminal is ignored under nohup.
            if before is not None and not (number == signal.SIGHUP and before == signal.SIG_IGN):
                undo.callback(signal.signal, number, signal.signal(number, catch))
        yield
    for deferred in caught if pass_on else ():
        signal.raise_signal(deferred)
