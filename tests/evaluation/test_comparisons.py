import pytest

from flightrt.evaluation import comparisons, trials
from flightrt.evaluation.episodes import Episode
from flightrt.evaluation.pilots import Candidate, find_repeats
from flightrt.evaluation.results import Condition
from flightrt.evaluation.sweeps import Axis
from flightrt.policies.provenance import Provenance
from flightrt.runtime.score import Score
from flightrt.sim_bridge.scenario import Wind

WIND = Condition(Wind.COMPOSITE, False)


def totals(errors_m):
    """None is a lost episode, whose own error looks excellent."""
    flown = trials.Totals(range(7, 7 + len(errors_m)))
    for seed, error_m in enumerate(errors_m, start=7):
        flown.add(Episode(seed, error_m is not None, Score(error_m or 0.001, error_m or 0.001, 1.0, 1.0, 1.0)))
    return flown


def test_rmse_is_of_completed_episodes_and_success_of_all():
    (row,) = comparisons.policy_rows(WIND, {"a": totals([0.1, 0.5, None, None])})
    assert (row.success, row.completion, row.rmse_m) == (0.25, 0.5, pytest.approx(0.3))
    assert (row.standard_errors["rmse_m"], row.standard_errors["success"]) == pytest.approx((0.2, 0.25))


def test_crashing_in_the_hard_episodes_does_not_win_a_test():
    flown = {"crasher": totals([0.01] * 4 + [None] * 17), "steady": totals([0.2] * 20 + [None])}
    (test,) = comparisons.episode_tests(WIND, flown, {})
    assert (test.verdict, test.pairs, test.lost) == ("second", 21, (17, 1))
    assert test.effect == pytest.approx((200 - 10) / 210)


@pytest.mark.parametrize(
    ("errors_m", "verdict"),
    [
        ([0.1] * 6, "first"),
        ([0.1] * 5, "too few pairs"),
        ([0.1, 0.31] * 4, "no difference shown"),
        ([0.2 + 1e-8] * 8, "tied"),
    ],
)
def test_the_verdict_tells_no_difference_from_no_power(errors_m, verdict):
    (test,) = comparisons.episode_tests(WIND, {"a": totals(errors_m), "b": totals([0.2] * len(errors_m))}, {})
    assert test.verdict == verdict


def test_only_so_many_errors_are_kept(monkeypatch):
    monkeypatch.setattr(trials, "MAX_PAIRS", 3)
    flown = totals([0.1, 0.2, 0.3, 0.4, 0.5])
    assert (list(flown.first_errors_m), flown.moments["rmse_m"].mean) == ([0.1, 0.2, 0.3], pytest.approx(0.3))


def test_configs_are_averaged_across_and_paired_by_training_seed():
    # The seed matters far more than the config, so only pairing can show the difference.
    flown = {f"a{seed}": totals([0.01 + seed / 50] * 3) for seed in range(11)}
    flown |= {f"b{seed}": totals([0.011 + seed / 49] * 3) for seed in range(1, 12)} | {"pid": totals([0.1] * 3)}
    configs = {"a": {seed: f"a{seed}" for seed in range(11)}, "b": {seed: f"b{seed}" for seed in range(1, 12)}}
    row = comparisons.config_rows(WIND, flown, configs)[0]
    assert (row.rmse_m, row.standard_errors["rmse_m"]) == pytest.approx((0.11, 0.02))
    (test,) = comparisons.config_tests(WIND, flown, configs)
    assert (test.pairs, test.p, test.verdict) == (10, pytest.approx(2 / 1024), "first")
    assert {test.second for test in comparisons.episode_tests(WIND, flown, configs)} == {"pid"}


def test_configs_with_no_seed_in_common_are_not_paired():
    flown = {name: totals([0.1]) for name in "wxyz"}
    (test,) = comparisons.config_tests(WIND, flown, {"a": {0: "w", 1: "x"}, "b": {2: "y", 3: "z"}})
    assert (test.pairs, test.median_difference_m, test.verdict) == (0, None, "too few pairs")


def test_a_copy_of_one_training_run_is_no_repeat():
    def candidate(label, algo, digest, seed, precision="fp32"):
        made = Provenance(command="", algo=algo, recipe=digest, seed=seed, steps=1)
        return Candidate(label, precision=precision, provenance=made)

    candidates = [candidate(f"{digest}{seed}", "sac", digest, seed) for digest in "xy" for seed in (1, 0)]
    candidates += [
        candidate("copy", "sac", "x", 0),
        candidate("int8", "sac", "x", 2, "int8"),
        candidate("lone", "td3", "z", 0),
    ]
    found = {name: [one.label for one in repeats.values()] for name, repeats in find_repeats(candidates).items()}
    assert found == {"sac x": ["x0", "x1"], "sac y": ["y0", "y1"]}


@pytest.mark.parametrize(
    ("held", "holds", "breaks_at"),
    [("-++-+", (0.8, 1), [0.6, 1.1]), ("+++++", (0.6, 1.2), []), ("++-++", None, [1])],
)
def test_a_sweep_breaks_at_the_first_failure_on_each_side(held, holds, breaks_at):
    flown = [totals([0.1 if mark == "+" else 0.5]) for mark in held]
    sweep = Axis("mass_factor", (0.6, 0.8, 1, 1.1, 1.2), 1).sweep("a", WIND, flown)
    assert (sweep.holds, sweep.breaks_at) == (holds, breaks_at)
