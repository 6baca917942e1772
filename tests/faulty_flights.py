"""Seeded lockstep flights in the simulator, through the real loop, with an actor and sensors that fail at random."""

import itertools
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np

from flightrt.control.faults import Fault
from flightrt.control.law import hover_command
from flightrt.control.pid import Gains
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.policies.bundled import BUNDLED
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import VirtualClock
from flightrt.sim_bridge.mismatch import REAL_VEHICLES
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.tracing.records import allocate, slots, struct_type
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.state import State

AIRFRAMES = ("crazyflie", "x500")
MAX_SPELL_TICKS = 20
"""For bad or lost state: 40 ms."""
RECOVERY_TICKS = 50
"""Between two such spells, so that they never add up to stale state, which rightly ends a flight."""
SPELLS_PER_S = 1.5
STALL_NS = 12 * MILLISECOND

_PATHS = [slot.path for slot in slots(struct_type(State()), "")]
_QUANTITIES = ("position_w", "velocity_w", "attitude", "rates_b", "specific_force_b", "age_s")
# Where each quantity, each half and the whole lie in a State that is seen as a row of float32.
PLACES = {
    name: np.array([index for index, path in enumerate(_PATHS) if name in path])
    for name in (*_QUANTITIES, "translation", "rotation", "")
}


def _flip_a_bit(values, random):
    masks = np.uint32(1) << random.integers(0, 32, len(values), np.uint32)
    return (values.view(np.uint32) ^ masks).view(np.float32)


def _unit(values, random):
    direction = random.normal(size=len(values))
    return direction / np.linalg.norm(direction)


# What each kind makes of the true values. `random` starts in the same state on each tick, unless the spell is noisy.
DAMAGE = {
    "nan": lambda values, random: np.nan,
    "inf": lambda values, random: random.choice([-np.inf, np.inf]),
    "huge": lambda values, random: random.choice([-1, 1]) * 10 ** random.uniform(3, 38),
    "spike": lambda values, random: values + _unit(values, random) * 10 ** random.uniform(-1, 3),
    "zero": lambda values, random: 0.0,
    "denormal": lambda values, random: 1e-41,
    "sign": lambda values, random: -values,
    "bit": _flip_a_bit,
    "unit": _unit,  # for an attitude, a valid one that is wrong
}


@dataclass(frozen=True)
class Spell:
    kind: str
    """One of `DAMAGE`, or "frozen" for old values that claim to be new, or "lost" for no new sample."""
    first: int
    ticks: int
    places: tuple[int, ...]
    seed: int
    noisy: bool

    def __str__(self):
        where = _PATHS[self.places[0]] + f" and {len(self.places) - 1} more" * (len(self.places) > 1)
        return f"{self.kind} {where}, {self.ticks} ticks from {self.first}"


def draw_spells(random, ticks, rate_hz):
    """One flight in ten starts with one."""
    first = 0 if random.random() < 0.1 else int(random.exponential(rate_hz / SPELLS_PER_S))
    while first < ticks:
        kind = str(random.choice([*DAMAGE, "frozen", "lost", "lost"]))
        places = PLACES[random.choice(["translation", "rotation", ""] if kind == "lost" else list(PLACES))]
        if kind != "lost" and random.random() < 0.4:
            places = random.choice(places, 1)
        length = int(random.integers(1, MAX_SPELL_TICKS + 1))
        yield Spell(kind, first, length, tuple(places), int(random.integers(2**32)), random.random() < 0.3)
        first += length + RECOVERY_TICKS + int(random.exponential(rate_hz / SPELLS_PER_S))


def draw_failures(random, ticks):
    """What is wrong with the actor on each tick: a `Fault` to report, or what to put in its action."""
    failures = {}
    for first in random.integers(0, ticks, random.integers(1, 5)):
        spoiled = random.choice([0, -1, slice(None)]), random.choice([np.nan, np.nan, np.inf, -np.inf])
        length = int(10 ** random.uniform(0, 2.3))
        failures |= dict.fromkeys(range(first, first + length), Fault.LATE if random.random() < 0.5 else spoiled)
    failures |= dict.fromkeys(random.integers(0, ticks, 3), Fault.HOST_STALL)
    if random.random() < 0.3:
        # As a worker reports it: one that hangs is late for a second, and one that crashes is lost at once.
        first, late_ticks = random.integers(0, ticks), random.choice([0, 500])
        failures |= {tick: Fault.LATE if tick < first + late_ticks else Fault.LOST for tick in range(first, ticks)}
    return failures


def _row(struct):
    return np.frombuffer(struct, np.float32)


class Tamperer:
    """Stands between the loop and both the simulator and the actor, and notes every command that is sent."""

    warm_up_ns = 0

    def __init__(self, config, spells, failures, clock):
        self.simulator, self._failures, self._clock = config.simulator(), failures, clock
        self._spells = {spell.first + tick: spell for spell in spells for tick in range(spell.ticks)}
        self.state, self.command = allocate(State()), self.simulator.command
        self._true, self._seen = _row(self.simulator.state), _row(self.state)
        self._seen[:] = np.nan
        self._hover = bytes(allocate(hover_command(config.airframe.vehicle())))
        self.tick, self._read_ns = -1, 0
        self.sent, self.standbys, self.failed = [], [], set()

    def __getattr__(self, name):
        return getattr(self.simulator, name)

    def meddle_with(self, flight):
        self._act, flight.runner.act = flight.runner.act, self.act
        self._action, memory = flight.law.action, flight.law.memory
        self._standby, self._setpoint = memory.standby, memory.setpoint

    def read(self, now_ns):
        self.tick += 1
        is_ours, spell = self.simulator.read(now_ns), self._spells.get(self.tick)
        waited_ns, self._read_ns = now_ns - self._read_ns, now_ns
        if not spell:
            self._seen[:] = self._true
            return is_ours
        places, before = list(spell.places), self._seen.copy()
        self._seen[:] = self._true
        if spell.kind == "lost":
            before[PLACES["age_s"]] += waited_ns / SECOND
        if spell.kind in ("lost", "frozen"):
            self._seen[places] = before[places]
        else:
            random = np.random.default_rng([spell.seed, self.tick * spell.noisy])
            self._seen[places] = DAMAGE[spell.kind](self._true[places], random)
        return is_ours

    def act(self, cutoff_ns, advance):
        failure = self._failures.get(self.tick)
        if failure is None:
            return self._act(cutoff_ns, advance)
        self.failed.add(self.tick)
        if isinstance(failure, Fault):
            self._clock.spin_until(cutoff_ns + STALL_NS * (failure is Fault.HOST_STALL))
            return failure
        verdict = self._act(cutoff_ns, advance)
        self._action[failure[0]] = failure[1]
        return verdict

    def send(self, now_ns):
        self.sent.append(bytes(self.command))
        # Until it has a state to start from, the law's fallback is a level hover.
        self.standbys.append(bytes(self._standby) if self._setpoint.placed else self._hover)
        self.simulator.send(now_ns)


def bad_commands(config, tamperer):
    """The ticks whose command was outside the vehicle's limits, or was not the PID's although the actor had failed."""
    rows = np.frombuffer(b"".join(tamperer.sent), np.float32).reshape(len(tamperer.sent), -1)
    thrust, rates, rotors = rows[:, 0], rows[:, 1:4], rows[:, 4:]
    action = config.contract.action
    # With a command for each rotor, the rates are no command: they only repeat the gyro.
    max_rate = np.inf if action.per_rotor else max(Gains().max_rate_rad_s, *map(abs, action.rates_rad_s))
    good = (thrust >= 0) & (thrust <= config.airframe.vehicle().max_thrust_m_s2 * 1.000001)
    good &= (np.abs(rates) < max_rate * 1.000001).all(axis=1) & ((rotors >= 0) & (rotors <= 1)).all(axis=1)
    not_pids = {tick for tick in tamperer.failed if tamperer.sent[tick] != tamperer.standbys[tick]}
    return sorted(not_pids.union(np.flatnonzero(~good).tolist()))


@cache
def conditions(realistic):
    """Every bundled actor in both winds, on both of the benchmark's airframes or on each real one that it can fly."""
    actors = {path.name: Actor.load(load_policy(path), "native") for path in sorted(BUNDLED.glob("*.onnx"))}
    if not realistic:
        return list(itertools.product(actors.items(), map(find_airframe, AIRFRAMES), Wind))
    return [
        ((name, actor), airframe, wind)
        for name, actor in actors.items()
        for airframe in (
            [actor.contract.airframe] if actor.contract.action.per_rotor else map(find_airframe, REAL_VEHICLES)
        )
        for wind in Wind
    ]


@dataclass(frozen=True)
class Flown:
    actor: str
    airframe: str
    wind: Wind
    seed: int
    loss: str | None
    """Why the flight was lost, and the last that was done to its state."""
    bad_commands: list[int]
    ticks: int
    failed_ticks: int
    spells: int
    pid_ticks: int


def fly_with_faults(seed, duration_s, realistic=False):
    (name, actor), airframe, wind = conditions(realistic)[seed % len(conditions(realistic))]
    config = FlightConfig(actor, airframe, Scenario(wind, seed, realistic=realistic), duration_s=duration_s)
    random, clock = np.random.default_rng([seed, 1]), VirtualClock()
    spells = list(draw_spells(random, config.ticks, config.timing.rate_hz))
    tamperer = Tamperer(config, spells, draw_failures(random, config.ticks), clock)
    with (
        closing(Flight(config, clock, link=tamperer, simulator=tamperer.simulator)) as flight,
        np.errstate(all="ignore"),
    ):
        tamperer.meddle_with(flight)
        outcome = flight.fly()
    begun = [spell for spell in spells if spell.first <= tamperer.tick]
    loss = outcome.failure and f"{outcome.failure} on tick {tamperer.tick}, after {'; '.join(map(str, begun[-2:]))}"
    statistics = outcome.statistics
    counts = statistics.ticks, len(tamperer.failed), len(begun), statistics.fallback_ticks
    return Flown(name, airframe.name, wind, seed, loss, bad_commands(config, tamperer), *counts)
