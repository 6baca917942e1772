"""The true path of one episode, for a plot."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flightrt.control.timing import MILLISECOND
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.runtime.clock import VirtualClock

_EVERY_NS = 20 * MILLISECOND


@dataclass(frozen=True)
class Trajectory:
    time_s: NDArray[np.float64]
    position_w: NDArray[np.float64]
    completed: bool
    success: bool


def fly_trajectory(config: FlightConfig) -> Trajectory:
    link, samples = config.simulator(), []
    data = link.plant.body.data

    def sample() -> None:
        samples.append([data.time, *data.qpos[:3]])

    class Sampling(VirtualClock):
        def doze_until(self, when_ns: int) -> None:
            if self.now_ns >= len(samples) * _EVERY_NS:
                sample()

    with closing(Flight(config, Sampling(), simulator=link)) as flight:
        outcome = flight.fly()
    sample()
    rows = np.array(samples)
    return Trajectory(rows[:, 0], rows[:, 1:], outcome.completed, outcome.success)
