"""The arithmetic behind a study's choices, on cases worked by hand."""

from itertools import combinations

import numpy as np
import pytest

from flightrt.evaluation.episodes import Episode
from flightrt.evaluation.trials import LOST_M
from flightrt.runtime.score import Score
from flightrt.training.tuning.calibration import calibrate
from flightrt.training.tuning.design import OBJECTIVES
from flightrt.training.tuning.runs import assured, pool, summarize
from flightrt.training.tuning.search import medoids, propose
from flightrt.training.tuning.space import Dimension
from tests.training.tuning.synthetic import figures

AGREES, NEARLY, OPPOSES, TIED = [5, 4, 3, 2, 1], [4, 5, 3, 2, 1], [1, 2, 3, 4, 5], [1] * 5


def curves(tight, wide):
    """Five runs, whose final errors are 1 to 5 and whose earlier errors are all alike."""
    return [
        [
            figures(within_tight=tight[at][run], within_wide=wide[at][run], error_m=run + 1 if at == 3 else 9)
            for at in range(4)
        ]
        for run in range(5)
    ]


def test_calibration_takes_the_objective_that_soonest_agrees_with_the_final_error_for_good():
    runs = curves(tight=[AGREES, OPPOSES, AGREES, AGREES], wide=[TIED, NEARLY, NEARLY, AGREES])
    found = calibrate(runs, OBJECTIVES, 0.8, 4)
    assert found.correlations["within_tight"] == (1, -1, 1, 1)
    assert found.correlations["within_wide"] == (0, 0.9, 0.9, 1)  # 1 - 6 x 2 / (5 x 24)
    assert (found.objective, found.budget, found.correlation) == ("within_wide", 2, 0.9)
    strict = calibrate(runs, OBJECTIVES, 0.95, 4)
    assert (strict.objective, strict.budget) == ("within_tight", 3)


def test_without_an_early_sign_trials_are_whole_runs():
    found = calibrate(curves(tight=[TIED] * 4, wide=[OPPOSES] * 4), OBJECTIVES, 0.8, 4)
    assert (found.objective, found.budget) == ("error_m", 4)
    skipped = calibrate([], ["success", "error_m"], 0.8, 4)
    assert (skipped.objective, skipped.budget, skipped.correlation) == ("success", 4, None)


def distances(points):
    return np.abs(np.subtract.outer(points, points)).astype(float)


def test_medoids_are_the_middles_of_clear_groups():
    assert medoids(distances([0, 1, 2, 50, 51, 52, 90, 91, 92]), 3) == [1, 4, 7]
    assert medoids(distances([0, 1, 2, 10, 20, 21, 22]), 2) == [1, 5]  # the first pick, 10, has to be swapped out


def test_medoids_are_distinct_and_ties_go_to_the_earlier_point():
    assert medoids(distances([3, 3, 3, 3]), 2) == [0, 1]
    assert medoids(distances([7]), 1) == [0]


@pytest.mark.parametrize("seed", range(5))
def test_no_single_swap_improves_on_the_medoids(seed):
    apart = distances(np.random.default_rng(seed).normal(size=9))
    chosen = medoids(apart, 3)
    near = [list(other) for other in combinations(range(9), 3) if len(set(other) & set(chosen)) >= 2]
    assert apart[chosen].min(axis=0).sum() == pytest.approx(min(apart[other].min(axis=0).sum() for other in near))


def test_distances_follow_each_dimension_s_own_scale():
    assert Dimension(low=1e-4, high=1e-2, log=True).distance(1e-4, 1e-3) == pytest.approx(0.5)
    assert Dimension(low=1, high=5).distance(2, 3) == 0.25
    assert Dimension(choices=(512, 128, 256)).distance(256, 512) == 0.5
    assert Dimension(choices=([8], [8, 8])).distance([8], [8, 8]) == 1


def test_a_lost_flight_counts_against_the_error_and_not_in_the_rmse():
    held = Episode(0, True, Score(rmse_m=0.1, max_error_m=0.2, within_tight=0.6))
    lost = Episode(1, False, Score(rmse_m=0.01, max_error_m=0.01, within_tight=0.2))
    both = summarize(7, [held, lost])
    assert (both.rmse_m.mean, both.success.mean, both.completion.mean) == (0.1, 0.5, 0.5)
    assert both.error_m.mean == pytest.approx((0.1 + LOST_M) / 2)
    assert assured(both, "within_tight") == pytest.approx(0.4 - 0.2)


def test_over_seeds_the_standard_error_counts_against_either_kind_of_objective():
    seeds = pool([figures(error_m=0.1, success=1.0, rmse_m=0.1), figures(error_m=0.3, success=0.5)])
    assert assured(seeds, "error_m") == pytest.approx(-0.2 - 0.1)
    assert assured(seeds, "success") == pytest.approx(0.75 - 0.25)
    assert (seeds.rmse_m.mean, seeds.rmse_m.standard_error) == (0.1, None)


def test_proposals_keep_their_kinds_and_bounds():
    space = {
        "gamma": Dimension(low=0.970001, high=0.970002),
        "n_steps": Dimension(low=1, high=3),
        "noise_scale": Dimension(low=0, high=1),
        "hidden": Dimension(choices=([8], [16, 16])),
    }
    drawn = propose(space, [], 5, 0)
    drawn += propose(space, [(settings, settings["noise_scale"]) for settings in drawn], 5, 1)
    for settings in drawn:
        assert 0.970001 <= settings["gamma"] <= 0.970002 and 0 < settings["noise_scale"] < 1
        assert type(settings["n_steps"]) is int and settings["hidden"] in space["hidden"].choices
