"""The two loops that run beside a soak, each as `python -m benchmarks.soak_peers NAME`.

Each prints a line once it is ticking, and its figures as JSON after SIGTERM.
"""

import json
import sys
import time
from dataclasses import asdict

from flightrt.control.timing import MICROSECOND, MILLISECOND, Timing
from flightrt.runtime.clock import MonotonicClock, RateKeeper
from flightrt.runtime.histogram import Histogram
from flightrt.runtime.realtime import on_signals, realtime

RATE_HZ = 500
PERIOD_NS = Timing(RATE_HZ).period_ns
# Both avoid whole milliseconds, when the kernel's timer fires. The plain loop ticks once the core is free again.
EMPTY_PHASE_NS, PLAIN_PHASE_NS = 400 * MICROSECOND, 500 * MICROSECOND


def empty():
    """flightrt's clock and real-time treatment, with nothing to do. Each stall is its wall time and ticks missed."""
    clock, wake_error, stalls, stops = MonotonicClock(), Histogram(), [], []
    with on_signals(lambda: stops.append(True)), realtime() as features:
        print("ticking", flush=True)
        rate_keeper = RateKeeper(clock, PERIOD_NS, (clock.now() // PERIOD_NS + 2) * PERIOD_NS + EMPTY_PHASE_NS)
        while not stops:
            due_ns = rate_keeper.next_ns
            clock.doze_until(due_ns)
            late_ns = rate_keeper.wait() - due_ns
            wake_error.add(late_ns)
            if late_ns >= PERIOD_NS:
                stalls.append((time.time_ns(), late_ns // PERIOD_NS))
    wake_us = wake_error.percentiles()
    longest_gap_ms = (wake_us.max * MICROSECOND + PERIOD_NS) / MILLISECOND
    return {"stalls": stalls, "wake_us": asdict(wake_us), "longest_gap_ms": longest_gap_ms, "realtime": features}


def plain():
    """A list of flights: one that loses its vehicle is followed by another."""
    from benchmarks.plain_loop import figures, plain_flight
    from flightrt.flight.config import MAX_DURATION_S

    flights, stops = [], []

    def stop():
        stops.append(True)
        flight.loop.stop()

    flight = plain_flight(RATE_HZ, MAX_DURATION_S)
    with on_signals(stop):
        print("ticking", flush=True)
        while not stops:
            while (time.monotonic_ns() - PLAIN_PHASE_NS) % PERIOD_NS > 50 * MICROSECOND:
                pass
            flights.append(figures(flight.fly().statistics))
            flight = plain_flight(RATE_HZ, MAX_DURATION_S)
    return flights


if __name__ == "__main__":
    print(json.dumps({"empty": empty, "plain": plain}[sys.argv[1]]()))
