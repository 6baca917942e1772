"""The law on vehicles with real flaws, in closed loop."""

from dataclasses import dataclass

import pytest

from flightrt.control.supervisor import Rules
from flightrt.evaluation.episodes import fly_episodes
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.runtime.clock import VirtualClock
from flightrt.sim_bridge.mismatch import REAL_VEHICLES, ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import RateLoop, find_airframe

BRUSHLESS = find_airframe("crazyflie-brushless")
SINGLE_FLAWS = {
    "weak rotor": ModelMismatch(rotor_factors=(0.85, 1, 1, 1)),
    "off centre": ModelMismatch(centre_of_mass=(0.05, 0)),
    "twice the lag": ModelMismatch(rotor_lag_s=0.12),
    "delay": ModelMismatch(delay_s=0.02),
}


@dataclass(frozen=True)
class OnRotors(Scenario):
    """The law's own rate loop, with only the flaws that are given."""

    realistic: bool = True

    def draw_mismatch(self, *_):
        return self.mismatch


def flown(actor, airframe, scenario, duration_s=10):
    flight = Flight(FlightConfig(actor, airframe, scenario, duration_s=duration_s), VirtualClock())
    return flight.fly(), flight.law.memory


@pytest.mark.parametrize("pilot", ["sac.onnx", "pid"])
@pytest.mark.parametrize("flaw", SINGLE_FLAWS)
def test_one_large_flaw_leaves_a_still_hover(sac, pilot, flaw):
    outcome, memory = flown(sac if pilot != "pid" else None, BRUSHLESS, OnRotors(mismatch=SINGLE_FLAWS[flaw]), 16)
    assert outcome.completed and not memory.status.takeovers
    assert outcome.score.rmse_m < 0.005 and outcome.score.smoothness_per_s < 0.1


@pytest.mark.parametrize("pilot", ["sac.onnx", "pid"])
@pytest.mark.parametrize("vehicle", REAL_VEHICLES)
def test_it_holds_each_real_vehicle(sac, vehicle, pilot):
    airframe, scenario = find_airframe(vehicle), Scenario(Wind.COMPOSITE, realistic=True)
    episodes = list(fly_episodes(FlightConfig(sac if pilot != "pid" else None, airframe, scenario), range(6)))
    limit_m = (0.03 if airframe.rotors.lag_s <= 0.06 else 0.06) * (2 if pilot == "pid" else 1)
    assert all(episode.completed and not episode.taken_over for episode in episodes)
    assert sum(episode.score.rmse_m for episode in episodes) / 6 < (0.12 if vehicle == "heavy" else limit_m)


def test_the_imbalance_that_it_observes_is_the_true_one():
    _, memory = flown(None, BRUSHLESS, OnRotors(mismatch=SINGLE_FLAWS["off centre"]), 4)
    nose_down = 0.0434 * 9.81 * 0.05 * BRUSHLESS.allocation.arm_m / 28e-6
    imbalance_b = memory.estimate.imbalance_b
    assert [imbalance_b.x, imbalance_b.y, imbalance_b.z] == pytest.approx([0, nose_down, 0], abs=0.2)


def test_it_finds_out_which_rate_loop_is_flying():
    hexacopter = find_airframe("hexacopter")
    for scenario, expected_s in (
        (Scenario(Wind.COMPOSITE), hexacopter.rate_half_rise_s),
        (OnRotors(Wind.COMPOSITE), hexacopter.own_half_rise_s),
    ):
        assert flown(None, hexacopter, scenario)[1].response.half_rise_s == pytest.approx(expected_s, rel=0.2)
    assert hexacopter.own_half_rise_s < 0.6 * hexacopter.rate_half_rise_s


def test_a_delay_that_it_is_not_told_of_slows_it_down():
    x500 = find_airframe("x500")
    outcome, memory = flown(None, x500, Scenario(Wind.COMPOSITE, mismatch=ModelMismatch(delay_s=0.04)))
    assert outcome.completed and memory.response.half_rise_s == pytest.approx(x500.rate_half_rise_s + 0.04, rel=0.2)


@pytest.mark.parametrize("gain_per_s", [9, 16, 30])
def test_sac_flies_behind_a_rate_loop_that_is_not_the_law_s(sac, gain_per_s):
    airframe = find_airframe("x500-ordinary").model_copy(update={"rate_loop": RateLoop(gain_per_s=gain_per_s)})
    config = FlightConfig(sac, airframe, Scenario(Wind.COMPOSITE, mismatch=ModelMismatch(delay_s=0.01)), rules=Rules())
    assert all(episode.completed and episode.score.rmse_m < 0.15 for episode in fly_episodes(config, range(3)))


def test_the_pid_calms_an_oscillation_of_its_own():
    slow = ModelMismatch(rotor_lag_s=0.18, delay_s=0.012, inertia_factors=(1.25, 1.25, 1))
    outcome, memory = flown(None, find_airframe("crazyflie-brushed"), OnRotors(mismatch=slow), 20)
    assert outcome.completed and memory.unrest.caution > 0 and outcome.score.rms_tilt_deg < 0.5
