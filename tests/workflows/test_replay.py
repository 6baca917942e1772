import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import flightrt
from flightrt.control.route_config import RouteConfig
from flightrt.evaluation import observations as calibration
from flightrt.export.quantize.int8 import quantize
from flightrt.flight.config import FlightConfig
from flightrt.policies.contract_files import find_contract, store_contract
from flightrt.policies.policy import load_policy
from flightrt.policies.terms import Term
from flightrt.runtime.actor import Actor
from flightrt.runtime.injection import Injection
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.rerun import commands, remade_observations
from flightrt.sim_bridge.mismatch import DEGRADED
from flightrt.sim_bridge.scenario import Scenario, Wind
from tests.compiler.models import mlp, recurrent_actor
from tests.logs import flown
from tests.plant_link import PlantLink

pytestmark = pytest.mark.heavy

GUSTY = Scenario(Wind.COMPOSITE, mismatch=DEGRADED)


def save(folder, name, model, contract):
    store_contract(model, contract.model_copy(update={"examples": ()}))
    onnx.save(model, folder / name)
    return folder / name


@pytest.fixture(scope="module")
def policies(tmp_path_factory, sac, windy):
    folder = tmp_path_factory.mktemp("policies")
    terms = (Term(quantity="quaternion"), Term(quantity="specific_force", frame="body", scale=0.1, lowpass_s=0.05))
    action = find_contract("raptor").action.model_copy(
        update={"kind": "thrust_rates", "outputs": ("thrust", "roll", "pitch"), "rates_rad_s": (1.0, 1.0)}
    )
    small = sac.contract.model_copy(update={"observation": (*terms, Term(quantity="action")), "action": action})
    return {
        "lstm": save(folder, "lstm.onnx", recurrent_actor("LSTM"), small),
        "rotors": save(folder, "rotors.onnx", mlp((22, 16, 4)), find_contract("raptor")),
        "int8": save(folder, "int8.onnx", quantize(sac.model, windy.ticks["observation"][::5]), sac.contract),
    }


@pytest.fixture(scope="module")
def windy(sac, crazyflie):
    return flown(FlightConfig(sac, crazyflie, GUSTY, duration_s=3))


def fly(path, crazyflie, backend="native", faults=()):
    actor = Actor.load(load_policy(path), backend)
    return flown(FlightConfig(actor, crazyflie, GUSTY, duration_s=1.2, injections=tuple(map(Injection.parse, faults))))


def replay(cli, *arguments, status=0):
    got, out, error = cli("replay", *arguments, "--json")
    assert (got, error) == (status, "")
    return json.loads(out)


@pytest.mark.parametrize(
    ("name", "backend", "faults"),
    [
        ("int8", "native", ()),
        ("rotors", "native", ()),
        ("lstm", "native", ()),
        ("lstm", "onnxruntime", ("nan@0.05", "stall@0.4", "crash@1.1")),
    ],
)
def test_a_log_s_own_policy_gives_its_actions_back_exactly(cli, policies, crazyflie, name, backend, faults):
    flight = fly(policies[name], crazyflie, backend, faults)
    found = replay(cli, flight.write("a.mcap", policy=str(policies[name])))
    answered = (flight.ticks["verdict"] == 0) & np.isfinite(flight.ticks["action"]).all(axis=1)
    assert found["exact"] and found["own_policy"] and found["compared"] == answered.sum() > 300
    assert found["compared"] + sum(found["left_out"].values()) == 600
    assert {row["max"] for row in found["actions"] + found["commands"]} == {0}
    assert (found["logged_not_finite"], found["not_finite"]) == (100 * bool(faults), 0)


def test_one_changed_bit_is_found_and_fails_the_check(cli, windy):
    ticks = windy.ticks.copy()
    ticks["action"][700, 1] = np.nextafter(ticks["action"][700, 1], np.float32(2))
    found = replay(cli, windy.write("a.mcap", ticks), status=1)
    assert (found["differing"], found["first_difference_s"], found["exact"]) == (1, 1.4, False)
    assert replay(cli, "a.mcap", "--from", 1.5)["exact"]
    assert not replay(cli, windy.write("b.mcap", ticks, processor="another"))["exact"]


def test_the_int8_actor_differs_a_little_and_the_page_says_where(cli, windy, policies):
    found = replay(cli, windy.write("a.mcap"), "--policy", policies["int8"], "--report", "a.html")
    actor = Actor.load(load_policy(policies["int8"]), "native").backend
    gap = np.abs(actor(windy.ticks["observation"]) - windy.ticks["action"])
    assert (found["observations"], found["own_policy"], found["exact"]) == ("logged", False, False)
    assert [row["max"] for row in found["actions"]] == pytest.approx(gap.max(axis=0))
    assert [row["at_s"] for row in found["actions"]] == pytest.approx(gap.argmax(axis=0) / 500)
    assert f"{found['places'][0]['at_s']:.3f} s" in Path("a.html").read_text()
    assert "not which flies better" in " ".join(cli("replay", "a.mcap", "--policy", policies["int8"])[1].split())


@pytest.mark.parametrize("name", ["sac.onnx", "lstm", "rotors"])
def test_the_law_makes_a_flight_s_observations_and_commands_again_from_its_states(
    cli, policies, crazyflie, name, monkeypatch
):
    monkeypatch.setattr("flightrt.runtime.logs.rerun._BATCH", 333)
    actor, route = (
        Actor.load(load_policy(policies.get(name, name)), "native"),
        RouteConfig.parse("0,0.5,2", True, None, None),
    )
    log = read_log(Path(flown(FlightConfig(actor, crazyflie, GUSTY, duration_s=2, route=route)).write("a.mcap")))
    assert (log.facts.goto, log.facts.figure) == ((0, 0.5, 2), (route.figure.size_m, route.figure.period_s))
    seen, advance = map(np.concatenate, zip(*remade_observations(log, log.facts.contract), strict=True))
    # An action in the history comes back from its command, and so within rounding.
    np.testing.assert_allclose(seen, log.ticks["observation"], rtol=0, atol=1e-5)
    asked = log.ticks["verdict"] == 0
    np.testing.assert_array_equal(advance[asked], log.ticks["advance"][asked])
    np.testing.assert_array_equal(
        commands(log, log.facts.contract, log.ticks["action"])[:, 4:], log.ticks["actor_rotors"]
    )
    assert np.abs(log.ticks["setpoint_lead_w"]).max() > 0


def test_an_actor_with_another_contract_is_compared_by_its_commands(cli, windy, policies, crazyflie):
    found = replay(cli, windy.write("a.mcap"), "--policy", policies["rotors"], "--report", "a.html")
    assert (found["observations"], found["actions"], found["compared"]) == ("remade", [], 1500)
    assert [row["name"] for row in found["commands"]][:2] == ["thrust", "front right rotor"]
    pid = flown(FlightConfig(None, crazyflie, duration_s=0.2)).write("pid.mcap")
    assert replay(cli, pid, "--policy", "sac.onnx")["against"] == "pid"


def test_only_ticks_that_a_gap_leaves_in_doubt_are_left_out(cli, windy, policies, crazyflie):
    gap = slice(200, 300)
    windy.write("a.mcap", np.delete(windy.ticks, gap))
    found = replay(cli, "a.mcap")
    assert (found["exact"], found["compared"], found["dropped"]) == (True, 1400, 100)
    assert replay(cli, "a.mcap", "--policy", policies["rotors"])["compared"] == 900
    flight = fly(policies["lstm"], crazyflie)
    found = replay(cli, flight.write("b.mcap", np.delete(flight.ticks, gap)), "--policy", policies["lstm"])
    assert (found["exact"], found["compared"]) == (True, 200) and "recurrent state" in str(found["left_out"])


def test_what_cannot_be_replayed_is_refused(cli, windy, policies):
    onnx.save(mlp((windy.ticks["observation"].shape[1], 8, 3)), "bare.onnx")
    for arguments, words in (
        ((windy.write("a.mcap", policy_sha256="0" * 64),), "is not here or has changed"),
        (("a.mcap", "--policy", "bare.onnx"), "has no contract"),
        (("a.mcap", "--policy", "sac.onnx", "--from", 9), "no tick"),
        ((windy.write("early.mcap", format="1"),), "format 1"),
        ((windy.write("watch.mcap", role="watch"), "--policy", policies["rotors"]), "sent none"),
        ((windy.write("slow.mcap", rate_hz="50"), "--policy", policies["rotors"]), "cannot carry"),
    ):
        status, _, error = cli("replay", *arguments)
        assert status == 2 and words in error


def test_a_log_calibrates_its_own_actor_another_and_one_with_no_contract(cli, windy, policies, sac):
    path, size = Path(windy.write("a.mcap")), sac.contract.observation_size
    every = round(500 / sac.contract.rate_hz)
    np.testing.assert_array_equal(
        calibration.logged_observations(path, size, None), windy.ticks["observation"][::every]
    )
    assert calibration.logged_observations(path, 22, find_contract("raptor")).shape == (300, 22)
    onnx.save(mlp((size, 32, 3)), "bare.onnx")
    status, out, _ = cli("quantize", "bare.onnx", "-o", "int8.onnx", "--calibration", path, "--json")
    assert (status, json.loads(out)["calibrated_on"]) == (0, 1500 // every)
    onnx.save(mlp((5, 8, 3)), "small.onnx")
    assert "takes 5 values" in cli("quantize", "small.onnx", "-o", "int8.onnx", "--calibration", path)[2]


def test_a_long_log_s_one_gust_is_among_what_calibrates(windy, sac, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "MAX_FROM_LOG", 40)
    ticks = windy.ticks.copy()
    ticks["observation"][1230:1250, 0] = 1000
    seen = calibration.logged_observations(windy.write(tmp_path / "a.mcap", ticks), sac.contract.observation_size, None)
    assert len(seen) <= 40 and seen.max() == 1000


@pytest.mark.filterwarnings("error")
def test_a_log_full_of_wild_values_still_replays(cli, windy, policies):
    ticks, rng = windy.ticks[:300].copy(), np.random.default_rng(0)
    for name in (name for name in ticks.dtype.names if ticks.dtype[name].base == np.float32):
        wild = rng.random(ticks[name].shape) < 0.02
        ticks[name][wild] = rng.choice([np.nan, np.inf, -3e38, 3e38, 1e-45], wild.sum())
    for policy in policies.values():
        assert replay(cli, windy.write("a.mcap", ticks), "--policy", policy, "--report", "a.html")["differing"] > 0


def test_an_accelerometer_that_was_not_measured_is_neither_logged_nor_replayed(cli, sac):
    class Deaf(PlantLink):
        def read(self):
            return super().read()._replace(specific_force_b=None)

    assert flightrt.fly("pid", link=Deaf(), airframe="x500", duration=0.3, lockstep=True, log="a.mcap").completed
    log = read_log("a.mcap")
    assert np.isnan(log.ticks["specific_force_b"]).all()
    feeling = sac.contract.model_copy(update={"observation": (Term(quantity="specific_force", frame="body"),)})
    with pytest.raises(flightrt.InputError, match="observes the accelerometer"):
        list(remade_observations(log, feeling))
