"""Airframe files that misjudge their vehicle, and excitations flown on them in the simulator."""

from contextlib import closing
from dataclasses import replace

from flightrt.flight.flight import Flight
from flightrt.runtime.clock import VirtualClock

FACTORS = ((0.5, 0.5), (0.5, 2), (2, 0.5), (2, 2))
"""Of lag and of inertia."""


def misjudged(airframe, lag, inertia):
    rotors = airframe.rotors.model_copy(update={"lag_s": airframe.rotors.lag_s * lag})
    return airframe.model_copy(update={"rotors": rotors, "inertia_kg_m2": tuple(i * inertia for i in airframe.inertia)})


def fly_on(truth, config):
    """The law is told of `config.airframe`, and the simulator flies `truth`."""
    with closing(Flight(config, VirtualClock(), simulator=replace(config, airframe=truth).simulator())) as flight:
        return flight.fly()
