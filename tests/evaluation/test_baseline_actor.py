from dataclasses import replace

import pytest

from flightrt.evaluation.episodes import evaluate, fly_episodes, fly_lockstep
from flightrt.evaluation.pilots import Candidate
from flightrt.sim_bridge.mismatch import DEGRADED, ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe

WINDY = Scenario(Wind.COMPOSITE)


@pytest.mark.parametrize(("airframe", "share"), [("crazyflie", 0.8), ("x500", 1)])
def test_the_sharp_pid_is_a_harder_baseline_than_the_fallback(airframe, share):
    sharp, fallback = (
        evaluate(Candidate(name).plan(find_airframe(airframe), WINDY), range(4)) for name in ("pid-sharp", "pid")
    )
    assert sharp.success == 1 and sharp.rmse_m < share * fallback.rmse_m


def test_the_soft_pid_hovers_in_still_air_and_fails_in_wind(crazyflie):
    still, wind = (evaluate(Candidate("pid-soft").plan(crazyflie, one), range(6)) for one in (Scenario(), WINDY))
    assert still.success == 1 and 0.003 < still.rmse_m < 0.05
    assert wind.success == 0 and wind.completion <= 0.5


@pytest.mark.parametrize("name", ["pid-sharp", "pid-soft"])
def test_a_baseline_starts_each_episode_afresh_and_flies_as_in_the_loop(name, crazyflie):
    config = replace(Candidate(name).plan(crazyflie, replace(WINDY, mismatch=DEGRADED)), duration_s=3)
    assert list(fly_episodes(config, [1, 0]))[1].score == fly_lockstep(config).score


def test_added_delay_is_hidden_from_the_controller(crazyflie):
    told = crazyflie.model_copy(update={"rate_loop": crazyflie.rate_loop.model_copy(update={"delay_s": 0.05})})
    hidden = replace(WINDY, mismatch=ModelMismatch(delay_s=0.05))
    configs = [Candidate("pid").plan(*case) for case in ((crazyflie, WINDY), (told, WINDY), (crazyflie, hidden))]
    prompt, known, unknown = (evaluate(config, range(2)) for config in configs)
    assert len({prompt, known, unknown}) == 3 and prompt.rmse_m < known.rmse_m < unknown.rmse_m
