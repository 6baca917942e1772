from itertools import combinations

import pytest

from flightrt.errors import InputError
from flightrt.evaluation.episodes import VALIDATION_SEEDS
from flightrt.training import learning
from flightrt.training.tuning.design import MAX_EPISODES, STAGES, Design
from tests.training.tuning.synthetic import make_study


@pytest.mark.parametrize("algo", ["sac", "td3", "tad3", "ddpg"])
def test_the_default_sizes_are_the_study_s(algo):
    study = make_study(algo)
    design = study.design
    assert (design.trials, design.random_trials, design.shortlist, design.candidates) == (100, 20, 20, 5)
    assert (design.validation_seeds, design.benchmark_seeds, study.config.checkpoints) == (5, 10, 11)
    assert sum(design.runs().values()) == 150


@pytest.mark.parametrize(("trials", "sizes"), [(1, (1, 1, 1)), (10, (5, 5, 5)), (2000, (400, 200, 5))])
def test_other_sizes_follow_the_number_of_trials(trials, sizes):
    design = make_study(trials=trials).design
    assert (design.random_trials, design.shortlist, design.candidates) == sizes


def test_a_setting_that_the_user_gives_is_not_searched():
    study = make_study(changes={"gamma": 0.9, "checkpoints": 3})
    assert "gamma" not in study.design.space and "tau" in study.design.space
    assert study.config.checkpoints == 3


def test_no_two_uses_share_a_seed_even_in_the_largest_studies():
    designs = [Design(seed=seed, episodes=MAX_EPISODES, benchmark_episodes=MAX_EPISODES) for seed in (0, 1, 999)]
    blocks = [range(VALIDATION_SEEDS, VALIDATION_SEEDS + learning.VALIDATION_EPISODES)]
    blocks += [designs[0].episode_seeds(stage) for stage in STAGES]
    blocks += [range(d.training_seed(stage, 0), d.training_seed(stage, 20_000)) for d in designs for stage in STAGES]
    assert all(one.stop <= other.start or other.stop <= one.start for one, other in combinations(blocks, 2))
    assert [block for block in blocks if block.start < VALIDATION_SEEDS] == [designs[0].episode_seeds("benchmark")]
    assert max(block.stop for block in blocks) < 2**32


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ({"trails": 5}, "did you mean trials"),
        ({"trials": 0}, "trials is 0"),
        ({"trials": 10**9}, ": trials is 1000000000"),
        ({"trials": "many"}, "trials is 'many'"),
        ({"candidates": 0}, "candidates is 0"),
        ({"shortlist": 0}, "shortlist is 0"),
        ({"trials": 3, "candidates": 4}, "candidates = 4 is more than shortlist = 3"),
        ({"calibration_runs": 2}, "at least 5"),
        ({"format": 2}, "format 2"),
        ({"space": {"gama": {"low": 0.9, "high": 0.99}}}, "did you mean gamma"),
        ({"space": {"gamma": {"low": 0.9, "high": 1.0}}}, "gamma is 1.0"),
        ({"space": {"gamma": {"low": 0.99, "high": 0.9}}}, "less than a high"),
        ({"space": {"gamma": 0.9}}, "space.gamma is 0.9"),
        ({"space": {"noise_scale": {"low": 0, "high": 1, "log": True}}}, "above 0"),
        ({"space": {"batch_size": {"low": 64, "high": 256}}}, "multiple of 32"),
        ({"space": {"n_steps": {"low": 1.5, "high": 3}}}, "n_steps is 1.5"),
        ({"space": {"noise": {"choices": ["pink"]}}}, "noise is 'pink'"),
        ({"space": {"target_noise": {"low": 0.1, "high": 0.2}}}, "no effect on sac"),
        ({"space": {"steps": {"choices": [10**6]}}}, "cannot be searched"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(sizes, cause):
    with pytest.raises(InputError, match=cause):
        make_study(**sizes)
