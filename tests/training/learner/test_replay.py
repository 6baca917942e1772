import numpy as np
import pytest

from flightrt.training.learner.basis import Basis
from flightrt.training.learner.replay import TransitionLayout, Transitions
from flightrt.training.learner.symmetry import KINDS, joined

ONE = Basis.of(KINDS["scalar"], symmetries=[0])
FRAME = TransitionLayout(ONE, Basis.of(joined([]), symmetries=[0]), ONE)


def fill(transitions, ends):
    """One environment, whose observation is the step's number and whose reward is ten times the next."""
    for step, end in enumerate(ends):
        values = (np.float32([[step]]), np.float32([[step + 1]]), np.float32([[0.5]]), np.float32([10 * (step + 1)]))
        transitions.add(*values, np.array([end == "x"]), np.array([end == "t"]))
    now, later, returns, discounts = transitions.split(transitions.rows[: len(ends), 0].T)
    return np.transpose([now[1], later[1], returns, discounts]).tolist()


def test_a_return_spans_three_steps_but_never_two_episodes_and_only_a_lost_one_has_no_future():
    assert fill(Transitions(FRAME, 100, 1, 3, 0.5), "...x.t..") == [
        [0, 3, 10 + 10 + 7.5, 0.125],
        [1, 4, 20 + 15 + 10, 0],
        [2, 4, 30 + 20, 0],
        [3, 4, 40, 0],
        [4, 6, 50 + 30, 0.25],
        [5, 6, 60, 0.5],
        [6, 8, 70 + 40, 0.25],
        [7, 8, 80, 0.5],
    ]


@pytest.mark.parametrize(("steps", "expected"), [(3, {0, 1, 2}), (7, {3, 4, 5, 6})])
def test_samples_come_from_all_of_the_newest_transitions_and_no_others(steps, expected):
    transitions = Transitions(FRAME, 4, 1, 2, 0.5)
    fill(transitions, "." * steps)
    columns = np.zeros((transitions.rows.shape[2], 200), np.float32)
    transitions.choose(np.random.default_rng(0), chosen := np.zeros(200, np.int64))
    transitions.copying(chosen, columns).run()
    now, later, *_ = transitions.split(columns)
    assert set(now[1]) == expected and (now[0] == 1).all()
    np.testing.assert_array_equal(later[1], np.minimum(now[1] + 2, steps))
