import re

import flightrt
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
    assert flight.ok and "spin" not in flight.takeovers


def test_a_heavy_vehicle_has_thrust_in_reserve_on_its_fastest_figure():
    options = {"figure_eight": True, "size": 8, "period": 2, "duration": 16, "realistic": True, "lockstep": True}
    assert fastest("sac.onnx", airframe="heavy", seed=7, **options).ok


def test_a_figure_slows_for_a_rate_loop_that_is_slower_than_the_one_it_was_planned_for():
    controller = flightrt.Controller("pid", "hexacopter", figure_eight=True, size=1, period=2.2)
    link = PlantLink(airframe="hexacopter", wind=Wind.NONE)  # which obeys the rates, through the airframe's loop
    for _ in range(6000):
        link.send(controller.step(state := link.read()))
        assert link.commands[-1].ok and abs(state.position_w - AT_REST.position_w).max() < 1.3
