"""Times peers in turns, so that a noisy machine treats them alike."""

import gc
import itertools
import time
from dataclasses import dataclass

import numpy as np

PERIOD_NS = 2_000_000
ROUNDS = 12


@dataclass(frozen=True)
class Latency:
    p50_us: float
    p99_us: float

    @staticmethod
    def of(samples_ns):
        return Latency(*(np.percentile(samples_ns, [50, 99]) / 1000))

    def __str__(self):
        return f"{self.p50_us:.2f} / {self.p99_us:.2f}"


def from_python(function, arguments):
    """A peer for `race`, which calls `function` on each of `arguments` in turn."""
    upcoming = itertools.cycle(list(arguments))

    def sample(count, period_ns):
        clock, samples = time.perf_counter_ns, []
        deadline = clock()
        for argument in itertools.islice(upcoming, count):
            if period_ns:
                deadline += period_ns
                time.sleep(max(deadline - clock(), 0) / 1e9)
            start = clock()
            function(argument)
            samples.append(clock() - start)
        return samples

    return sample


def race(peers, paced):
    """The latency of each peer, once every 2 ms or back to back. A peer maps (count, period) to times."""
    warm_up, count, period_ns = (4, 25, PERIOD_NS) if paced else (50, 250, 0)
    samples = {name: [] for name in peers}
    gc.disable()
    try:
        for _, (name, peer) in itertools.product(range(ROUNDS), peers.items()):
            samples[name].extend(peer(warm_up + count, period_ns)[warm_up:])
    finally:
        gc.enable()
    return {name: Latency.of(times) for name, times in samples.items()}
