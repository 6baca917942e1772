"""`Controller.step(setpoint=...)` with set-points that move, on the simulator's x500."""

import math

import numpy as np
import pytest

from flightrt import Controller, InputError, Setpoint, Trajectory
from flightrt.sim_bridge.scenario import Scenario, Wind
from tests.plant_link import AT_REST, row
from tests.streams import HOME_W, Flown, circle, lengths, sent_at


@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
def test_positions_with_velocities_fly_a_circle(policy):
    source = sent_at(30, lambda time_s: Setpoint(HOME_W + circle(time_s, 1.5)[0], circle(time_s, 1.5)[1]), 0.005)
    times_s, places, commands = Flown(policy).run(8, source)
    assert np.sqrt(np.mean(lengths(places - circle(times_s, 1.5)[0])[2000:] ** 2)) < 0.02
    assert {command.pilot for command in commands} == {"pid" if policy == "pid" else "actor"}
    assert commands[-1].setpoint_fault is None


@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
def test_a_place_ahead_of_the_vehicle_gives_a_steady_speed_and_its_own_place_stops_it(policy):
    flown = Flown(policy)

    def ahead(metres):
        return lambda time_s: Setpoint([flown.link.read().position_w[0] + metres, 0, 1.5])

    speeds = lengths(np.diff(flown.run(5, ahead(0.5))[1], axis=0)) * 500
    assert speeds.max() < 1.1 and speeds[-500:].min() > 0.8
    places = np.concatenate([flown.run(0.2, ahead(metres))[1] for metres in (0.4, 0.3, 0.2, 0.1, *[0] * 15)])
    assert np.ptp(places[-500:, 0]) < 0.02


@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
def test_the_vehicle_s_own_place_and_velocity_do_not_speed_it_up_in_wind(policy):
    flown = Flown(policy, scenario=Scenario(Wind.COMPOSITE, 0, 0.0))
    np.frombuffer(flown.link.simulator.plant.bounds, np.float32)[:6] = -50, -50, -50, 50, 50, 50
    flown.run(1)
    places = flown.run(8, sent_at(50, lambda _: Setpoint(*flown.link.read()[:2])))[1]
    assert lengths(np.diff(places, axis=0)).max() * 500 < 1.5


@pytest.mark.parametrize("before", [None, Setpoint(HOME_W), Setpoint(velocity_w=[0, 0, 0])])
@pytest.mark.parametrize("after", [Setpoint([1, 0, 1.5]), Setpoint(velocity_w=[1, 0, 0])])
def test_a_set_point_changes_the_command_of_its_own_step(before, after):
    controller, rows = Controller("pid", "x500"), []
    for last in (before, after):
        controller.reset()
        for _ in range(20):
            controller.step(AT_REST, setpoint=before)
        rows.append(row(controller.step(AT_REST, setpoint=last)))
    assert rows[1][2] > rows[0][2]  # it pitches forward


@pytest.mark.parametrize(
    ("setpoint", "words"), [(Setpoint([math.nan, 0, 0]), "not finite"), (Setpoint([40, 0, 0]), "jumped")]
)
def test_the_caller_is_told(setpoint, words):
    controller = Controller("pid", "x500")
    assert not any(controller.step(AT_REST, setpoint=Setpoint(HOME_W)).setpoint_fault for _ in range(20))
    command = controller.step(AT_REST, setpoint=setpoint)
    assert command.ok and words in command.setpoint_fault
    controller.reset()
    assert controller.step(AT_REST).setpoint_fault is None


def test_a_radius_and_a_floor_bound_even_a_lone_place():
    _, places, commands = Flown(radius=1, floor=1.2).run(5, lambda _: Setpoint([5, 0, 0]))
    np.testing.assert_allclose(places[-1], [1, 0, -0.3], atol=0.02)
    assert "radius or the floor" in commands[-1].setpoint_fault


def test_it_comes_to_rest_between_a_stream_and_a_path_either_way():
    flown, sideways = Flown(), Setpoint(velocity_w=[0, 1.5, 0])
    flown.controller.follow(Trajectory([0, 9], HOME_W + np.array([[0, 0, 0], [9, 0, 0]])))
    flown.run(2)
    places = flown.run(2.5, lambda _: sideways)[1]
    assert abs(places[:400, 1]).max() < 0.02 and places[-1, 1] > 1 and np.ptp(places[600:, 0]) < 0.15
    flown.controller.follow(Trajectory([0, 1], [HOME_W, HOME_W]))
    places = flown.run(9)[1]
    assert lengths(places[-1]) < 0.1 and lengths(np.diff(places[750:], axis=0)).max() * 500 < 1


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: Setpoint(heading_rad=1), "Give position_w, velocity_w or both"),
        (lambda: Setpoint(velocity_w=[1, 2]), "Give 3 numbers"),
        (lambda: Setpoint([0, 0, 0], heading_rad="north"), "Give one number"),
        (lambda: Controller("pid", radius=0), "Give radius= from 0.2"),
        (lambda: Controller("pid", floor=math.nan), "as a height"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(call, remedy):
    with pytest.raises(InputError, match=remedy):
        call()
