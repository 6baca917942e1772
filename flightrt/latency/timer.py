"""Timing one call at a time: back to back, or once a tick with the caches as cold as they are in flight."""

import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice

from flightrt.control.timing import MILLISECOND
from flightrt.runtime.clock import MonotonicClock, RateKeeper
from flightrt.runtime.histogram import Histogram, Percentiles
from flightrt.runtime.runner import Runner

_WARM_UP_CALLS = 50
_BURST_NS = 20 * MILLISECOND


def back_to_back[T](call: Callable[[T], object], inputs: Sequence[T], duration_ns: int) -> Percentiles:
    times, now, arguments = Histogram(), time.monotonic_ns, cycle(inputs)
    for argument in islice(arguments, _WARM_UP_CALLS):
        call(argument)
    for _ in range(max(duration_ns // _BURST_NS, 1)):
        time.sleep(0.002)  # or Linux would throttle a real-time thread, in the middle of some call
        burst_ends_ns = now() + _BURST_NS
        for argument in arguments:
            start_ns = now()
            call(argument)
            end_ns = now()
            times.add(end_ns - start_ns)
            if end_ns > burst_ends_ns:
                break
    return times.percentiles()


def paced[T](
    call: Callable[[T], object], inputs: Sequence[T], duration_ns: int, period_ns: int, runner: Runner | None = None
) -> tuple[Percentiles, Percentiles]:
    """The time that each call takes, and how late after the start of its tick it began.

    The `runner` that `call` uses is warmed up before each tick, as the loop does it.
    """
    warm_up_ns = runner.warm_up_ns if runner else 0
    clock, times, wakes = MonotonicClock(), Histogram(), Histogram()
    rate_keeper = RateKeeper(clock, period_ns, clock.now() + period_ns)
    end_ns = rate_keeper.next_ns + duration_ns
    for argument in cycle(inputs):
        due_ns = rate_keeper.next_ns
        if rate_keeper.doze(warm_up_ns) and runner:
            runner.warm_up()
        woke_ns = rate_keeper.wait()
        start_ns = clock.now()
        call(argument)
        times.add(clock.now() - start_ns)
        wakes.add(woke_ns - due_ns)
        if rate_keeper.next_ns >= end_ns:
            break
    return times.percentiles(), wakes.percentiles()
