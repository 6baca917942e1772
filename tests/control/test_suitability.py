"""The one check of the pilots against a vehicle."""

import json
import math
from contextlib import suppress

import numpy as np
import pytest

import flightrt
from flightrt.control.suitability import shortfalls
from flightrt.evaluation.episodes import evaluate
from flightrt.flight.config import FlightConfig
from flightrt.policies.action import Thrust
from flightrt.policies.bundled import BUNDLED
from flightrt.policies.contract_files import find_contract
from flightrt.policies.policy import load_policy
from flightrt.sim_bridge.mismatch import DEGRADED, REAL_VEHICLES
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import BUILT_IN, Airframe, find_airframe
from tests.linear_actors import linear_contract
from tests.plant_link import PlantLink

LAYOUTS = {"x": 4, "plus": 4, "props-out": 4, "hexa": 6, "octo": 8}


def draw_airframe(random):
    """From all that the validator accepts, with the thrust that the realistic protocol can take."""

    def between(low, high):
        return math.exp(random.uniform(math.log(low), math.log(high)))

    def perhaps(value):
        return value if random.random() < 0.3 else None

    while True:
        mass_kg, arm_m, count = between(0.005, 200), between(0.005, 3), int(random.integers(4, 9))
        places = {"layout": (layout := str(random.choice(list(LAYOUTS)))), "arm_m": arm_m}
        if random.random() < 0.3:
            bearings = (np.arange(count) + random.uniform(-0.25, 0.25, count) + random.random()) * math.tau / count
            positions_m = np.column_stack([np.cos(bearings), np.sin(bearings)]) * random.uniform(0.6, 1, (count, 2))
            places = {"positions_m": (positions_m * arm_m).tolist(), "spins": (["cw", "ccw"] * 4)[:count]}
        else:
            count = LAYOUTS[layout]
        roll, pitch = mass_kg * arm_m**2 * between(0.01, 1.5) * random.uniform(0.7, 1.4, 2)
        content = {
            "format": 2,
            "name": "drawn",
            "mass_kg": mass_kg,
            "inertia_kg_m2": [roll, pitch, (roll + pitch) * random.uniform(0.4, 1.15)],
            "drag_per_s": perhaps(between(0.05, 5)),
            "drag_n_s2_m2": min(perhaps(mass_kg * between(0.01, 1)) or 0, 10),
            "rotors": places
            | {
                "max_thrust_n": min(between(1.1, 30), between(1.1, 30)) * mass_kg * 9.81 / count,
                "yaw_torque_m": arm_m * between(0.003, 1),
                "lag_s": between(0.003, 0.5) * (random.random() > 0.05),
            },
            "rate_loop": {
                "gain_per_s": perhaps(between(1, 200)),
                "yaw_gain_per_s": perhaps(between(1, 200)),
                "max_acceleration_rad_s2": perhaps(between(1, 1000)),
                "delay_s": perhaps(random.uniform(0, 0.05)) or 0,
            },
        }
        with suppress(ValueError):
            if (airframe := Airframe.model_validate(content)).level_thrust_to_weight >= 1.45:
                return airframe


@pytest.mark.parametrize("seed", range(4))
def test_the_pid_holds_every_airframe_that_the_check_passes(seed):
    random, held = np.random.default_rng(seed), 0
    while held < 25:
        airframe = draw_airframe(random)
        if found := shortfalls(None, airframe):
            assert found[0].cause and found[0].remedy
            continue
        config = FlightConfig(None, airframe, Scenario(Wind.COMPOSITE, realistic=True), duration_s=8)
        assert evaluate(config, range(2 * held, 2 * held + 2)).completion == 1, airframe
        held += 1


@pytest.mark.parametrize("name", ["crazyflie", "x500", *REAL_VEHICLES])
def test_sac_and_the_pid_suit_each_real_vehicle(sac, name):
    assert not shortfalls(sac.contract, find_airframe(name))


def x500_with(folder, old, new):
    (path := folder / "mine.toml").write_text((BUILT_IN / "x500.toml").read_text().replace(old, new))
    return str(path)


HARD = {
    "slow to turn": ("pid", "yaw_gain_per_s = 8.0", "max_acceleration_rad_s2 = 10", "the PID can hold: it turns at 10"),
    "slow rotors": ("sac.onnx", "lag_s = 0.025", "lag_s = 0.45", "the PID can hold: its rotors lag 0.45"),
    "little thrust": ("sac.onnx", "8.55", "5.886", "the actor can hold: its thrust to weight is 1.2"),
    "another size": ("sac-rotors.onnx", "", "", "the actor can hold: a hover's thrust turns it at"),
}


@pytest.mark.parametrize("case", HARD)
def test_every_route_refuses_a_hard_vehicle_but_the_simulator_which_says_so(cli, tmp_path, case):
    policy, old, new, words = HARD[case]
    airframe = x500_with(tmp_path, old, new)
    with pytest.raises(flightrt.InputError, match=words):
        flightrt.Controller(policy, airframe)
    with pytest.raises(flightrt.InputError, match=words):
        flightrt.fly(policy, airframe=airframe, link=PlantLink(), lockstep=True)
    status, _, errors = cli("compile", policy, "--target", "crazyflie", "--airframe", airframe, "-o", "c")
    assert status == 2 and words in errors and not (tmp_path / "c").exists()
    for command in ("run --lockstep --duration 0.1", "evaluate --episodes 1 --wind none"):
        status, output, errors = cli(*command.split(), "--policy", policy, "--airframe", airframe, "--json")
        assert status < 2 and json.loads(output) and words in errors


def test_an_actor_of_the_first_release_keeps_to_the_rate_loops_that_it_knew():
    contract = load_policy(BUNDLED / "0.1.0/sac.onnx").contract
    assert not shortfalls(contract, find_airframe("x500"))
    assert "trained up to 0.13" in shortfalls(contract, find_airframe("heavy"))[0].cause


@pytest.mark.parametrize("kind", ["attitude", "collective", "rates, own ranges"])
@pytest.mark.parametrize(
    ("unit", "old", "new", "words"),
    [
        ("newtons", "mass_kg = 2.0", "mass_kg = 1.6", "its mass is 1.6 kg, against 2"),
        ("newtons", "8.55", "12", None),
        ("newtons_above_hover", "mass_kg = 2.0", "mass_kg = 1.6", None),
        ("newtons_above_hover", "mass_kg = 2.0", "mass_kg = 1.2", "its mass is 1.2 kg"),
        ("full_thrust", "8.55", "12", "its thrust to weight is 2.45"),
        ("full_speed", "8.55", "7", "its thrust to weight is 1.43"),
        ("weight", "mass_kg = 2.0", "mass_kg = 1.2", None),
    ],
)
def test_an_actor_s_thrust_must_lift_the_vehicle_as_it_lifted_its_own(tmp_path, kind, unit, old, new, words):
    contract = linear_contract(kind)
    action = contract.action.model_copy(update={"thrust": Thrust(unit=unit, range=(0, 1))})
    found = shortfalls(contract.model_copy(update={"action": action}), find_airframe(x500_with(tmp_path, old, new)))
    assert [words in shortfall.cause for shortfall in found] == ([True] if words else [])


def test_an_actor_is_held_against_the_vehicle_s_own_rate_loop_unless_the_rotors_must_be_flown():
    (found,) = shortfalls(find_contract("lsy-drone-racing"), find_airframe("crazyflie-brushless"))
    assert "half-rise time is 0.101 s" in found.cause
    assert not shortfalls(linear_contract("velocity"), find_airframe("heavy"))


def test_a_vehicle_that_tips_faster_than_its_rotors_answer_is_refused():
    assert "ordinary imbalance" in shortfalls(None, find_airframe("crazyflie-l2f"))[0].cause


def test_noise_does_not_eat_the_spare_thrust(tmp_path):
    airframe = find_airframe(x500_with(tmp_path, "8.55", "5.886"))
    results = evaluate(FlightConfig(None, airframe, Scenario(mismatch=DEGRADED)), range(3))
    assert results.completion == 1 and results.rmse_m < 0.01


def test_measured_inertias_are_accepted_and_impossible_ones_refused(tmp_path):
    assert find_airframe(x500_with(tmp_path, "0.040]", "0.0439]")).inertia[2] == 0.0439
    with pytest.raises(flightrt.InputError, match="all of its mass at the rotors"):
        find_airframe(x500_with(tmp_path, "[0.0217, 0.0217, 0.040]", "[0.6, 0.6, 1.2]"))


def test_a_vehicle_that_only_the_law_s_rate_loop_can_hold_is_to_be_flown_by_its_rotors(cli, tmp_path):
    assert flightrt.Controller(airframe="heavy").per_rotor and not flightrt.Controller(airframe="hexacopter").per_rotor
    status, _, errors = cli("compile", "pid", "--target", "crazyflie", "--airframe", "heavy", "-o", "c")
    assert status == 0 and "by the command's rotors" in errors
    assert "#define POLICY_PER_ROTOR 1" in (tmp_path / "c/policy_law.h").read_text()
