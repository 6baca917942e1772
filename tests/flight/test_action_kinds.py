"""Each kind of action and the newer terms, through the whole law: on the host, through an autopilot, and as C."""

import json
from itertools import product

import numpy as np
import pytest

import flightrt
from flightrt.errors import InputError
from flightrt.export.network import Network
from flightrt.export.writing import write_policy
from flightrt.flight.offboard_options import Role
from flightrt.policies.contract_files import find_contract
from flightrt.runtime.injection import Injection
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.rerun import remade_observations
from flightrt.sim_bridge.scenario import Wind
from tests.linear_actors import CARRIED, KINDS, linear_actor, linear_contract, linear_policy
from tests.plant_link import PlantLink
from tests.rehearsing import free_port

TIMES_S = (0.9, 0.0, 0.05, 0.33)
AHEAD = {"quantity": "ahead", "frame": "world", "times_s": TIMES_S}
STACKED = {"history": 2, "delay": 1, "stack": "past"}
MORE_TERMS = (
    AHEAD,
    {"quantity": "constant", "value": 1},
    {"quantity": "projected_gravity", **STACKED},
    {"quantity": "absolute_velocity", "frame": "heading", **STACKED},
)


def mostly_heavy(kinds, *quick):
    return pytest.mark.parametrize(
        "action", [pytest.param(name, marks=() if name in quick else pytest.mark.heavy) for name in kinds]
    )


@mostly_heavy(KINDS, "velocity")
def test_it_follows_a_figure_and_gets_the_vehicle_back_after_a_fault(tmp_path, action):
    options = {"figure_eight": True, "period": 5.5, "spawn": 0, "duration": 6, "inject": "nan@3", "lockstep": True}
    summary = flightrt.fly(linear_policy(tmp_path, action), log=tmp_path / "log", **options)
    assert summary.ok and summary.max_error_m < 0.02 and 340 < summary.fallback_ticks < 360
    ticks = read_log(tmp_path / "log").ticks[1650:1800]
    used = [index for index, name in enumerate(KINDS[action][0]["outputs"]) if name != "unused"]
    assert ticks["cause"].all()
    np.testing.assert_allclose(ticks["observation"][:, 12:][:, used], ticks["action"][:, used], atol=0.03)


@mostly_heavy(KINDS, "torques")
def test_one_that_pushes_the_wrong_way_is_taken_over_inside_its_envelope_and_latched(tmp_path, action):
    policy, log = linear_policy(tmp_path, action, gain=-1), tmp_path / "log"
    summary = flightrt.fly(policy, wind="composite", duration=12, lockstep=True, log=log)
    ticks = read_log(log).ticks
    assert summary.completed and summary.latched
    assert np.linalg.norm(ticks["position_w"] - ticks["setpoint_w"], axis=1).max() < 1


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["isaac-lab", "lsy-drone-racing", "velocity", "acceleration"])
def test_no_flight_in_wind_is_lost_to_an_actor_that_is_stuck_in_any_corner(tmp_path, name):
    contract = linear_contract(name) if name in KINDS else find_contract(name)
    for seed, corner in enumerate(product((-1.0, 1.0), repeat=contract.action_size)):
        network = Network(contract.observation_size)
        network.dense("stuck", np.zeros((len(corner), contract.observation_size)), np.array(corner))
        write_policy(network.finish(), policy := tmp_path / "stuck.onnx", contract)
        summary = flightrt.fly(policy, wind="composite", seed=seed, duration=12, lockstep=True)
        assert summary.completed and summary.latched, corner


@pytest.mark.parametrize("route", [{"figure_eight": True, "period": 4}, {"trajectory": "eight"}], ids=["route", "path"])
def test_the_points_ahead_are_where_the_set_point_goes_at_the_contract_s_times(tmp_path, route):
    policy = linear_policy(tmp_path, "velocity", AHEAD, feed_forward=False)
    flightrt.fly(policy, spawn=0, duration=6, lockstep=True, no_fallback=True, log=tmp_path / "log", **route)
    ticks = read_log(tmp_path / "log").ticks
    now = np.arange(1800, 2400)
    points_w = ticks["observation"][now, 16:].reshape(-1, 4, 3) + ticks["position_w"][now, None]
    later = now[:, None] + np.round(np.multiply(TIMES_S, 500)).astype(int)
    np.testing.assert_allclose(points_w, ticks["setpoint_w"][later], atol=0.003)


@pytest.mark.heavy
def test_a_log_gives_another_actor_its_own_points_ahead(tmp_path):
    flightrt.fly("pid", airframe="x500", figure_eight=True, spawn=0, duration=5, lockstep=True, log=tmp_path / "log")
    log = read_log(tmp_path / "log")
    ((seen, _),) = remade_observations(log, linear_contract("velocity", AHEAD))
    place_w = seen[1500, 16:19] + log.ticks["position_w"][1500]
    np.testing.assert_allclose(place_w, log.ticks["setpoint_w"][1950], atol=0.003)


@pytest.mark.heavy
def test_a_controller_takes_streamed_set_points_for_an_actor_that_looks_far_ahead(tmp_path):
    policy = linear_policy(tmp_path, "velocity", *MORE_TERMS)
    link, controller = PlantLink(policy, spawn_m=0.0), flightrt.Controller(policy)
    for _ in range(3000):
        command = controller.step(state := link.read(), setpoint=flightrt.Setpoint([0.5, -0.5, 2]))
        link.send(command)
    assert command.pilot == "actor" and not controller.per_rotor
    np.testing.assert_allclose(state.position_w, [0.5, -0.5, 2], atol=0.08)


@pytest.mark.heavy
@pytest.mark.parametrize("action", ["torques", "attitude", "velocity", "acceleration", "collective"])
def test_its_c_gives_the_host_s_commands_along_a_path_and_through_a_hand_over(cli, tmp_path, action):
    policy = linear_policy(tmp_path, action, *MORE_TERMS, feed_forward=True)
    options = "--trajectory", "eight", "--spawn", 0, "--duration", 1.5, "--inject", "stall@0.5"
    result = json.loads(cli("hil", "--json", "--policy", policy, *options)[1])
    assert result["completed"] and result["board"]["differences"]["command"] == 0
    assert 340 < result["fallback_ticks"] < 360


@mostly_heavy(CARRIED)
def test_mavlink_carries_it_as_thrust_and_rates(bench, tmp_path, action):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    actor, fault = linear_actor(tmp_path, action), Injection.parse("nan@1")
    outcome = rig.fly(actor, Role.ENGAGE, duration_s=3, injections=(fault,), inject_confirmed=True)
    assert outcome.completed and outcome.score.max_error_m < 0.1 and outcome.statistics.fallback_ticks < 400


def test_mavlink_says_why_it_cannot_carry_torques(tmp_path):
    with pytest.raises(InputError, match="commands torques, and MAVLink carries nothing below thrust and body rates"):
        flightrt.fly(linear_policy(tmp_path, "torques"), link=f"udpin:127.0.0.1:{free_port()}")
