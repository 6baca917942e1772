"""A thousand seeded lockstep flights of flawed vehicles, with an actor and sensors that fail at random."""

from itertools import groupby

import pytest

from flightrt.sim_bridge.scenario import EPISODE_S
from tests.faulty_flights import fly_with_faults

pytestmark = pytest.mark.untimed

FLIGHTS = 1000


def test_no_flight_is_lost_and_no_bad_command_is_sent(record):
    def kind(flight):
        return flight.actor, flight.airframe

    flights = sorted((fly_with_faults(seed, EPISODE_S, realistic=True) for seed in range(FLIGHTS)), key=kind)
    for (actor, airframe), group in groupby(flights, kind):
        group = list(group)
        record(
            f"{FLIGHTS:,} flights of {EPISODE_S:g} s with random faults, half of them in wind",
            {"actor": actor, "airframe": airframe, "flights": len(group)}
            | {
                "spells of bad state": sum(flight.spells for flight in group),
                "ticks that the actor failed": sum(flight.failed_ticks for flight in group),
                "PID's share": sum(flight.pid_ticks for flight in group) / sum(flight.ticks for flight in group),
                "lost": sum(bool(flight.loss) for flight in group),
                "bad commands": sum(len(flight.bad_commands) for flight in group),
            },
        )
    assert [flight for flight in flights if flight.loss or flight.bad_commands] == []
