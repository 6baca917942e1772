"""The fallback, in closed loop."""

import itertools
import math
from dataclasses import replace

import pytest

from flightrt.control.faults import Fault
from flightrt.control.supervisor import Rules
from flightrt.control.timing import Timing
from flightrt.evaluation.episodes import evaluate, fly_lockstep
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.policies.contract_files import find_contract, preset_names
from flightrt.policies.policy import Policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import VirtualClock
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import RateLoop, find_airframe
from tests.compiler.models import mlp
from tests.fakes import turning_bad

WINDY = Scenario(Wind.COMPOSITE)


def test_it_holds_position_in_the_benchmark_s_wind(crazyflie):
    results = evaluate(FlightConfig(None, crazyflie, WINDY), range(20))
    assert results.completion == 1 and results.rmse_m < 0.066


def test_it_survives_the_degraded_variant(crazyflie):
    assert evaluate(FlightConfig(None, crazyflie, replace(WINDY, mismatch=DEGRADED)), range(20)).completion == 1


def test_it_has_no_steady_error_under_a_wrong_mass(crazyflie):
    assert fly_lockstep(FlightConfig(None, crazyflie, Scenario(mismatch=DEGRADED))).score.rmse_m < 0.005


@pytest.mark.parametrize("rate_hz", [50, 100, 1000])
def test_it_survives_a_slow_delayed_and_limited_rate_loop(rate_hz):
    slow = RateLoop(gain_per_s=16, delay_s=0.02, max_acceleration_rad_s2=19)
    airframe = find_airframe("x500").model_copy(update={"rate_loop": slow})
    assert evaluate(FlightConfig(None, airframe, WINDY, Timing(rate_hz)), range(3)).completion == 1


@pytest.mark.parametrize("preset", preset_names())
@pytest.mark.heavy
def test_it_flies_each_preset_s_airframe_rotor_by_rotor(preset):
    contract = find_contract(preset)
    actor = Actor.load(Policy(None, mlp((contract.observation_size, 4)), contract), "native")
    results = evaluate(FlightConfig(turning_bad(actor, math.nan, 0), contract.airframe, WINDY), range(3))
    assert results.completion == 1 and results.rmse_m < 0.08


@pytest.mark.parametrize("airframe", ["crazyflie", "x500"])
def test_it_recovers_the_vehicle_from_an_actor_that_sticks(sac, airframe):
    for seed, action in enumerate(itertools.product((-1, 0, 1), (-1, 0, 0.2), (0, 1))):
        scenario = Scenario(seed=seed, spawn_m=0.3)
        config = FlightConfig(
            turning_bad(sac, action, 750),
            find_airframe(airframe),
            scenario,
            duration_s=14 if any(action) else 40,  # stuck at a hover, it takes long to drift out of its envelope
            rules=Rules(strikes_to_latch=1),
        )
        outcome = fly_lockstep(config)
        assert outcome.completed and outcome.score.rmse_m < 0.05, action
        assert outcome.statistics.switches[0].cause > Fault.NOT_FINITE


def test_hand_over_in_wind_is_bumpless_both_ways(sac, crazyflie):
    """Swapping pilots over and over costs no more than the PID flying alone."""

    class Flicker:
        def __init__(self, runner):
            self.runner, self.ticks, self.warm_up_ns = runner, itertools.count(), 0

        def act(self, *arguments):
            verdict = self.runner.act(*arguments)
            return Fault.HOST_STALL if next(self.ticks) % 200 > 100 else verdict

    swapped, alone = [], []
    for seed in range(4):
        config = FlightConfig(sac, crazyflie, replace(WINDY, seed=seed))
        flight = Flight(config, VirtualClock())
        flight.loop._runner = Flicker(flight.runner)
        outcome = flight.fly()
        assert outcome.completed and outcome.statistics.takeovers[Fault.HOST_STALL] > 40
        swapped.append(outcome.score.rmse_m)
        alone.append(fly_lockstep(replace(config, actor=None)).score.rmse_m)
    assert sum(swapped) < 1.1 * sum(alone)


def test_it_returns_to_the_heading_that_it_started_with(crazyflie):
    flight = Flight(FlightConfig(None, crazyflie, duration_s=5), VirtualClock())
    data = flight.link.plant.body.data
    data.qvel[5] = 8.0
    assert flight.fly().completed and abs(data.qpos[6]) < 0.01 and abs(data.qvel[5]) < 0.01
