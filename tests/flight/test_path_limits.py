import re

import numpy as np
import pytest

import flightrt
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.analysis import analyze
from flightrt.sim_bridge.scenario import Wind
from tests.plant_link import AT_REST, PlantLink


def fastest(policy, **options):
    """The flight, at the speed that a refusal advises if it has one."""
    try:
        return flightrt.fly(policy, **options)
    except flightrt.InputError as refusal:
        key, value = re.search(r"(period|speed)=([\d.]+)", refusal.remedy).groups()
    return flightrt.fly(policy, **options | {key: float(value)})


def test_an_unbalanced_vehicle_slows_before_one_rotor_runs_out_and_it_spins():
    options = {"circle": True, "size": 5, "period": 2, "duration": 16, "realistic": True, "lockstep": True}
    flight = fastest("sac.onnx", airframe="crazyflie-brushed", seed=5, **options)
    assert flight.completed and not flight.takeovers


def test_a_heavy_vehicle_has_thrust_in_reserve_on_its_fastest_figure():
    options = {"figure_eight": True, "size": 8, "period": 2, "duration": 16, "realistic": True, "lockstep": True}
    assert fastest("sac.onnx", airframe="heavy", seed=7, **options).ok


def test_a_figure_slows_for_a_rate_loop_that_is_slower_than_the_one_it_was_planned_for():
    controller = flightrt.Controller("pid", "hexacopter", figure_eight=True, size=1, period=2.2)
    link = PlantLink(airframe="hexacopter", wind=Wind.NONE)  # which obeys the rates, through the airframe's loop
    for _ in range(6000):
        link.send(controller.step(state := link.read()))
        assert link.commands[-1].ok and abs(state.position_w - AT_REST.position_w).max() < 1.3


@pytest.mark.parametrize("figure", ["circle", "figure_eight"])
@pytest.mark.parametrize(("flaws", "ok"), [({"rotor_factors": (0.97, 1, 1, 1)}, True), ({"mass_factor": 1.7}, False)])
def test_only_a_vehicle_that_is_out_of_thrust_stalls_and_that_misses_the_goal(figure, flaws, ok, tmp_path):
    link = PlantLink(wind=Wind.NONE, **flaws)  # it obeys the rates, so a weak rotor winds the law's imbalance up
    route = {figure: True, "size": 1, "period": 12} | ({"goto": (0, 0, 1.5)} if figure == "circle" else {})
    flight = flightrt.fly(airframe="x500", link=link, lockstep=True, duration=14, log=tmp_path / "a.mcap", **route)
    assert flight.completed and flight.ok == ok and (flight.slowed_s == 0 if ok else flight.slowed_s > 5)
    assert ("slowed" in flight.sentences) != ok
    assert analyze(read_log(tmp_path / "a.mcap")).goal_met == ok


@pytest.mark.parametrize("fallback", [True, False])
def test_slowing_never_jerks_the_set_point_and_is_off_for_a_pilot_that_is_scored(fallback, tmp_path):
    options = {"circle": True, "size": 5, "period": 2, "duration": 12, "realistic": True, "lockstep": True}
    flight = fastest(
        "sac.onnx", airframe="crazyflie-brushed", seed=1, no_fallback=not fallback, log=tmp_path / "a.mcap", **options
    )
    steps_m_s2 = np.diff(read_log(tmp_path / "a.mcap").ticks["setpoint_lead_w"][3000:], axis=0)
    assert (flight.slowed_s > 0) == fallback and abs(steps_m_s2).max() < 0.3
