import math

import numpy as np
import pytest

from flightrt.control.faults import Fault
from flightrt.control.supervisor import Rules
from flightrt.policies.contract import pid_contract
from flightrt.policies.terms import Term
from flightrt.vehicle.geometry import UP, Quat, Vec3
from flightrt.vehicle.state import Rotation, State, Translation
from tests.fakes import Rig, ScriptedLink

ROOT_HALF = math.sqrt(0.5)
ROLLED = Quat(ROOT_HALF, ROOT_HALF, 0, 0)  # 90 degrees: the left side points up
TURNED = Quat(ROOT_HALF, 0, 0, ROOT_HALF)  # facing along y


def contract_of(*terms, **changes):
    return pid_contract().model_copy(update={"observation": tuple(Term(**term) for term in terms)} | changes)


def seen(term, attitude=ROLLED, start=None):
    """After a calm start on the target, long enough for the filters to learn that there is no noise."""
    first = State(Translation(ScriptedLink.TARGET), Rotation(start or Quat(), specific_force_b=UP * 9.81))
    then = State(
        Translation(ScriptedLink.TARGET + Vec3(1, 2, 3), Vec3(4, 5, 6)), Rotation(attitude, Vec3(7, 8, 9), UP * 9.81)
    )
    rig = Rig(state=lambda tick: first if tick < 1500 else then, contract=contract_of(term))
    return rig.fly(1501).runner.observations[1500]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ({"quantity": "position_error", "frame": "world"}, [1, 2, 3]),
        ({"quantity": "position_error", "frame": "body"}, [1, 3, -2]),
        ({"quantity": "velocity", "frame": "body"}, [4, 6, -5]),
        ({"quantity": "rates", "frame": "body"}, [7, 8, 9]),
        ({"quantity": "rates", "frame": "world"}, [7, -9, 8]),
        ({"quantity": "specific_force", "frame": "world"}, [0, -9.81, 0]),
        ({"quantity": "up"}, [0, 1, -1]),
        ({"quantity": "projected_gravity"}, [0, -1, 0]),
        ({"quantity": "constant", "value": (2, -3)}, [2, -3]),
        ({"quantity": "absolute_position", "frame": "world"}, [*(ScriptedLink.TARGET + Vec3(1, 2, 3))]),
        ({"quantity": "rotation_matrix"}, [1, 0, 0, 0, 0, -1, 0, 1, 0]),
        ({"quantity": "quaternion"}, [ROOT_HALF, ROOT_HALF, 0, 0]),
        ({"quantity": "euler"}, [math.pi / 2, 0, 0]),
        ({"quantity": "thrust_to_weight"}, [0.35 / 0.027 / 9.81]),
        ({"quantity": "velocity", "frame": "world", "elements": (2, 0), "scale": (-1, 2)}, [-6, 8]),
        ({"quantity": "velocity", "frame": "world", "clip": (-1, 5), "scale": 2, "offset": 1}, [9, 11, 11]),
        ({"quantity": "velocity", "frame": "world", "elements": (0,), "soft_limit": 3}, [2.4]),
        ({"quantity": "rates", "frame": "body", "elements": (0,), "lowpass_s": 0.002}, [7 * (1 - math.exp(-1))]),
    ],
)
@pytest.mark.heavy
def test_each_term_has_its_known_value_for_either_sign_of_the_quaternion(term, expected):
    for attitude in (ROLLED, Quat(*(-part for part in ROLLED))):
        np.testing.assert_allclose(seen(term, attitude), expected, atol=1e-5)


def test_the_actor_s_world_has_x_along_the_heading_at_the_start():
    np.testing.assert_allclose(seen({"quantity": "velocity", "frame": "world"}, TURNED, TURNED), [5, -4, 6], atol=1e-5)
    np.testing.assert_allclose(seen({"quantity": "euler"}, TURNED, TURNED), [0, 0, 0], atol=1e-5)


def counting(term, ticks, actor=lambda tick: tick / 1000, **changes):
    contract = contract_of({"elements": (0,)} | term, **{"rate_hz": 100.0} | changes)
    rig = Rig(
        actor,
        lambda tick: State(Translation(ScriptedLink.TARGET), Rotation(specific_force_b=Vec3(tick / 1000))),
        contract=contract,
        rules=Rules(fallback=False),
    ).fly(ticks)
    return np.round(np.array(rig.runner.observations) * 1000).tolist(), rig.runner.advances


def test_action_history_advances_at_the_training_rate_inside_a_faster_loop():
    observations, advances = counting({"quantity": "action", "history": 3}, 20)
    assert observations == [[0, 0, 0]] * 5 + [[0, 0, 4]] * 5 + [[0, 4, 9]] * 5 + [[4, 9, 14]] * 5
    assert np.flatnonzero(advances).tolist() == [5, 10, 15]


def test_history_can_run_newest_first():
    assert counting({"quantity": "action", "history": 3, "newest_first": True}, 16)[0][-1] == [14, 9, 4]


def test_a_training_rate_that_does_not_divide_the_loop_s_holds_on_average():
    steps = np.flatnonzero(counting({"quantity": "action"}, 1001, rate_hz=30.0)[1])
    assert len(steps) == 60 and set(np.diff(steps)) == {16, 17}


def test_state_is_fresh_on_every_tick_unless_the_contract_holds_it():
    term = {"quantity": "specific_force", "frame": "body"}
    assert counting(term, 7)[0] == [[0], [1], [2], [3], [4], [5], [6]]
    assert counting(term | {"history": 2}, 11, hold=True)[0] == [[0, 0]] * 5 + [[0, 5]] * 5 + [[5, 10]]


def test_while_the_pid_flies_history_holds_its_command_and_a_bad_action_advances_no_state():
    contract = contract_of({"quantity": "action"}, rate_hz=500.0)
    rig = Rig(lambda tick: [math.nan, Fault.LATE, 0.0][tick % 3], contract=contract).fly(5)
    hover = 2 * 0.027 * 9.81 / 0.35 - 1
    np.testing.assert_allclose(rig.runner.observations[1:], [[hover, 0, 0]] * 4, atol=1e-3)
    assert rig.runner.advances == [False, False, False, True, False]


def test_a_delay_shows_values_that_many_steps_old():
    term = {"quantity": "specific_force", "frame": "body", "delay": 2, "history": 2}
    assert counting(term, 21, hold=True)[0][::5] == [[0, 0], [0, 0], [0, 0], [0, 5], [5, 10]]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [5, 10, 4, 9]),
        ({"stack": "a"}, [5, 4, 10, 9]),
        ({"stack": "a", "newest_first": True}, [10, 9, 5, 4]),
    ],
)
def test_a_stack_lays_its_terms_out_by_whole_frames(keys, expected):
    keys = keys | {"elements": (0,), "history": 2}
    terms = {"quantity": "specific_force", "frame": "body", **keys}, {"quantity": "action", **keys}
    rig = Rig(
        lambda tick: tick / 1000,
        lambda tick: State(Translation(ScriptedLink.TARGET), Rotation(specific_force_b=Vec3(tick / 1000))),
        contract=contract_of(*terms, rate_hz=100.0, hold=True),
        rules=Rules(fallback=False),
    )
    assert np.round(np.array(rig.fly(11).runner.observations[10]) * 1000).tolist() == expected


def test_the_heading_frame_turns_with_the_vehicle_and_stays_level():
    found = seen({"quantity": "velocity", "frame": "heading"}, TURNED * ROLLED)
    np.testing.assert_allclose(found, [5, -4, 6], atol=1e-5)
