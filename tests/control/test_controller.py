import math
import subprocess
import sys

import numpy as np
import onnx
import pytest

import flightrt
from flightrt import Controller, InputError, Setpoint, State
from flightrt.policies.contract_files import store_contract
from flightrt.policies.terms import Term
from flightrt.runtime.log_reader import read_log
from tests.compiler.models import mlp, published
from tests.plant_link import AT_REST, PlantLink, logged_rows, row

MOVING = State([0.5, -1.0, 2.0], [0.25, 0.0, -0.5], [1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0])


@pytest.fixture(scope="module")
def shared():
    return Controller()


@pytest.fixture
def controller(shared):
    shared.reset()
    return shared


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        ("sac.onnx", {}),
        ("pid", {"goto": (1, -1, 2), "law": {"pid": {"position_per_s": 2.0}}}),
        ("sac-rotors.onnx", {"goto": (0, 0, 1.5), "figure_eight": True, "airframe": "crazyflie"}),
        ("sac.onnx", {"law": {"envelopes": {"actor": {"distance_m": 0.06}}}}),
        ("quad_raptor.onnx", {"contract": "raptor"}),
    ],
    ids=["hover", "pid", "per-rotor figure", "take-overs", "recurrent"],
)
def test_its_commands_are_those_of_a_lockstep_run_bit_for_bit(tmp_path, policy, options):
    policy, options = published(policy) if "contract" in options else policy, {"airframe": "x500"} | options
    summary = flightrt.fly(policy, wind="composite", seed=3, duration=6, lockstep=True, log=tmp_path / "a", **options)
    link = PlantLink(policy, options["airframe"], options.get("contract"), spawn_m=1.0, seed=3)
    controller, setpoint = Controller(policy, **options), None if "goto" in options else Setpoint([0, 0, 1.5])
    for _ in range(summary.ticks):
        link.send(controller.step(link.read(), setpoint=setpoint))
    ticks = read_log(tmp_path / "a").ticks
    assert np.array([row(command) for command in link.commands], np.float32).tobytes() == logged_rows(ticks).tobytes()
    assert [command.pilot for command in link.commands] == ["pid" if cause else "actor" for cause in ticks["cause"]]
    assert "envelopes" not in options.get("law", ()) or summary.takeovers["distance"]


def test_with_no_set_point_it_comes_back_to_where_it_started():
    link, controller = PlantLink("sac.onnx", spawn_m=1.0), Controller(airframe="x500")
    start_w, places = link.read().position_w, []
    for _ in range(4000):
        link.send(controller.step(state := link.read()))
        places.append(state.position_w)
    assert np.linalg.norm(np.mean(places[2000:], axis=0) - start_w) < 0.02


def strided(values):
    return np.repeat(np.array(values, float), 2)[::2]


FORMS = {
    "float64": np.array,
    "float32": lambda values: np.array(values, np.float32),
    "float16": lambda values: np.array(values, np.float16),
    "big-endian": lambda values: np.array(values, ">f8"),
    "tuple": tuple,
    "row": lambda values: np.array([values]),
    "column": lambda values: np.array([values]).T,
    "strided": strided,
    "numpy scalars": lambda values: list(np.array(values, np.float32)),
    "ints among them": lambda values: [int(value) if value.is_integer() else value for value in values],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_numbers_gives_the_same_command(controller, form):
    expected = row(controller.step(MOVING))
    controller.reset()
    assert row(controller.step(State(*map(FORMS[form], MOVING[:4])))) == expected


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"position_w": [1.0, 2.0]}, r"position_w has shape \(2,\). Give 3 numbers"),
        ({"position_w": 1.0}, r"position_w has shape \(\)"),
        ({"velocity_w": np.zeros(4)}, r"velocity_w has shape \(4,\)"),
        ({"attitude": np.zeros(3)}, "Give 4 numbers, as w, x, y, z"),
        ({"attitude": np.eye(3)}, r"attitude has shape \(3, 3\)"),
        ({"attitude": np.eye(2)}, r"attitude has shape \(2, 2\)"),
        ({"rates_b": "123"}, "rates_b is '123', which is not made of real numbers"),
        ({"rates_b": None}, "rates_b is None"),
        ({"rates_b": [0.0, [1.0], 0.0]}, "rates_b is not an array of numbers"),
        ({"rates_b": [0, 0, 10**400]}, "rates_b is"),
        ({"rates_b": np.zeros(3, complex)}, "not made of real numbers"),
        ({"specific_force_b": [9.81]}, "specific_force_b has shape"),
        ({"age_s": [0.0, 0.0]}, "Give one number"),
    ],
)
def test_a_wrong_shape_is_refused_by_name_and_changes_nothing(controller, change, words):
    expected = [row(controller.step(state)) for state in (AT_REST, AT_REST)]
    controller.reset()
    controller.step(AT_REST)
    with pytest.raises(InputError, match=words):
        controller.step(MOVING._replace(**change), dt_s=0.05, setpoint=Setpoint([5, 5, 5]))
    assert row(controller.step(AT_REST)) == expected[1]


def test_other_bad_arguments_are_refused(controller):
    for call, words in (
        (lambda: controller.step(tuple(AT_REST)), r"Give a flightrt\.State"),
        (lambda: controller.step(AT_REST, setpoint=[0, 0, 1]), r"Give flightrt\.Setpoint"),
        (lambda: controller.step(AT_REST, dt_s="2 ms"), "Give the seconds"),
        (lambda: Setpoint([0, 1]), "Give 3 numbers"),
        (lambda: Controller(rate=10), "Give rate= a value from 50"),
        (lambda: Controller(figure_eight=True, period=2.5), r"Give period=\d"),
    ):
        with pytest.raises(InputError, match=words):
            call()


@pytest.mark.parametrize(
    "bad",
    [
        None,
        AT_REST._replace(position_w=[math.nan, 0.0, 0.0]),
        AT_REST._replace(velocity_w=np.full(3, 1e300)),
        AT_REST._replace(attitude=[0.0, 0.0, 0.0, 0.0]),
        AT_REST._replace(attitude=[0.0, 2.0, 0.0, 0.0]),
        AT_REST._replace(rates_b=[0.0, math.inf, 0.0]),
        AT_REST._replace(age_s=math.nan),
    ],
)
def test_a_sample_that_cannot_be_real_counts_as_missing_and_100_ms_of_them_end_the_flight(controller, bad):
    commands = [controller.step(state) for state in [AT_REST] * 10 + [bad] * 49 + [AT_REST] + [bad] * 52 + [AT_REST]]
    assert all(command.ok and command.pilot == "actor" for command in commands[:109])
    assert [(command.ok, command.failure) for command in commands[-2:]] == [(False, "the state went stale")] * 2
    assert all(abs(command.thrust_m_s2 - 9.81) < 1 and abs(command.rates_b).max() < 0.1 for command in commands)
    controller.reset()
    assert controller.step(AT_REST).ok


def test_a_nearly_unit_quaternion_is_normalised(controller):
    expected = row(controller.step(MOVING))
    controller.reset()
    assert row(controller.step(MOVING._replace(attitude=[1.0625, 0, 0, 0]))) == pytest.approx(expected, abs=1e-5)


def test_a_given_time_counts_for_that_step_alone(controller):
    controller.step(AT_REST)
    assert controller.step(None, dt_s=0.09).ok and controller.step(None).ok
    assert not controller.step(None, dt_s=0.02).ok


def test_a_set_point_that_is_not_finite_holds_the_vehicle(controller):
    commands = [controller.step(AT_REST, setpoint=Setpoint([math.nan, 0, 0])) for _ in range(100)]
    assert all(command.ok and abs(command.rates_b).max() < 0.1 for command in commands)


def test_an_upset_goes_to_the_pid_with_its_cause(controller):
    first = controller.step(AT_REST)
    before, upset = row(first), controller.step(AT_REST._replace(attitude=[0.7, 0.7, 0.0, 0.0]))
    assert (upset.pilot, upset.cause, upset.ok) == ("pid", "tilt left the envelope", True) and upset.rates_b[0] < -1
    assert (first.pilot, first.cause, row(first)) == ("actor", None, before)


def test_an_actor_that_observes_the_accelerometer_needs_it(sac, tmp_path):
    model, terms = mlp((3, 4, 3)), (Term(quantity="specific_force", frame="body"),)
    store_contract(model, sac.contract.model_copy(update={"observation": terms, "examples": ()}))
    onnx.save(model, tmp_path / "a.onnx")
    controller = Controller(tmp_path / "a.onnx")
    with pytest.raises(InputError, match="observes the accelerometer"):
        controller.step(AT_REST)
    assert controller.step(AT_REST._replace(specific_force_b=[0, 0, 9.81])).ok
    assert not controller.step(AT_REST._replace(specific_force_b=[math.nan] * 3), dt_s=0.2).ok


@pytest.mark.parametrize("reading", [math.nan, math.inf, 1e7])
def test_a_broken_accelerometer_that_nothing_reads_changes_nothing(controller, reading):
    expected = [row(controller.step(MOVING)) for _ in range(100)]
    controller.reset()
    commands = [controller.step(MOVING._replace(specific_force_b=[0.0, reading, 9.81])) for _ in range(100)]
    assert commands[-1].ok and list(map(row, commands)) == expected


def test_a_step_keeps_no_reference_to_its_state(controller):
    state = State(np.zeros(3), [0.1234, 0.0, 0.0], (1.0, 0.0, 0.0, 0.0), np.zeros(3, np.float32))
    before = [sys.getrefcount(part) for part in (state, *state[:4], state.velocity_w[0])]
    for _ in range(100):
        controller.step(state)
    assert [sys.getrefcount(part) for part in (state, *state[:4], state.velocity_w[0])] == before


def test_nothing_is_imported_or_compiled_once_it_is_made():
    program = """
import sys, flightrt
from flightrt.compiler.jit import Library
controller = flightrt.Controller(airframe="x500")
state, path = flightrt.State([0, 0, 1], [0, 0, 0], [1, 0, 0, 0], [0, 0, 0]), flightrt.Trajectory
before, Library.__init__ = set(sys.modules), None
for begin in (controller.excite, *(
    lambda times=times: controller.follow(path(times, [[0, 0, 1], [1, 0, 1], [1, 1, 1]])) for times in ([0, 2, 4], None)
)):
    controller.reset()
    begin()
    assert controller.step(state).ok
assert set(sys.modules) == before, set(sys.modules) - before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_following_a_path_traces_nothing_however_many_laws_came_since(monkeypatch):
    controller = flightrt.Controller("pid")
    monkeypatch.setattr("flightrt.control.compiled._compiled_path", None)
    controller.follow(flightrt.Trajectory([0.0, 2.0], [[0.0, 0.0, 1.0], [0.1, 0.0, 1.0]]))
