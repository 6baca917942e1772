from dataclasses import replace

import pytest

from flightrt.control.supervisor import Rules
from flightrt.control.timing import Timing
from flightrt.errors import InputError
from flightrt.evaluation.episodes import evaluate, fly_lockstep, solo_config
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from tests.fakes import turning_bad

WINDY = Scenario(Wind.COMPOSITE)


@pytest.mark.parametrize("airframe", ["crazyflie", "x500"])
def test_the_bundled_actor_holds_position_in_wind_alone(sac, airframe):
    results = evaluate(replace(solo_config(sac), airframe=find_airframe(airframe), scenario=WINDY), range(15))
    assert results.success == 1 and results.rmse_m < 0.066


def test_the_guard_leaves_the_bundled_actor_alone_in_wind(sac):
    for seed in range(10):
        config = replace(solo_config(sac), scenario=replace(WINDY, seed=seed), rules=Rules())
        assert fly_lockstep(config).statistics.fallback_ticks == 0


def test_the_trim_takes_out_a_steady_offset_in_flight_but_not_from_a_score(sac):
    term = sac.contract.observation[0].model_copy(update={"offset": 0.1})  # 17 mm on each axis
    biased = replace(
        sac, contract=sac.contract.model_copy(update={"observation": (term, *sac.contract.observation[1:])})
    )
    assert fly_lockstep(replace(solo_config(biased), duration_s=20, rules=Rules())).score.rmse_m < 0.001
    assert fly_lockstep(solo_config(biased)).score.rmse_m == pytest.approx(0.017 * 3**0.5, abs=0.002)


def test_lockstep_is_deterministic_and_the_seed_matters(sac):
    config = replace(solo_config(sac), scenario=replace(WINDY, mismatch=DEGRADED), duration_s=3)
    other = config.seeded(1)
    assert fly_lockstep(config).score == fly_lockstep(config).score != fly_lockstep(other).score


def test_a_crash_is_neither_complete_nor_part_of_the_rmse(sac):
    results = evaluate(solo_config(turning_bad(sac, [-1, 0, 0], 0)), range(2))
    assert (results.completion, results.success, results.rmse_m) == (0, 0, None)


@pytest.mark.parametrize(
    ("changes", "rate_hz", "remedy"),
    [
        ({"rate_hz": 200.0}, 100, "at least 200"),
        ({"rate_hz": 30.0, "hold": True}, 100, "a multiple of 30, or at least 150"),
    ],
)
def test_a_loop_rate_that_cannot_carry_the_actor_is_refused(sac, changes, rate_hz, remedy):
    config = solo_config(replace(sac, contract=sac.contract.model_copy(update=changes)))
    with pytest.raises(InputError, match=remedy):
        replace(config, timing=Timing(rate_hz))
