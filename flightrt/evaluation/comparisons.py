"""The totals of one condition as rows of figures and as paired tests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.evaluation.results import Comparison, Condition, ConfigRow, PolicyRow
from flightrt.evaluation.statistics import ALPHA, Moments, could_show, holm, share_interval, signed_ranks
from flightrt.evaluation.trials import LOST_M, Totals

TIE_M = 1e-6
"""A smaller difference comes from the rounding of float32, and from no controller's merit."""

type Repeats = Mapping[str, Mapping[int, str]]
"""For each training config, the policy of each training seed."""


def policy_rows(condition: Condition, flown: Mapping[str, Totals]) -> list[PolicyRow]:
    rows = []
    for policy, totals in flown.items():
        success = totals.moments["success"]
        interval = share_interval(int(success.total), success.count)
        figures = _figures(condition, success.count, totals.moments)
        rows.append(PolicyRow(**figures, policy=policy, success_interval=interval))
    return rows


def config_rows(condition: Condition, flown: Mapping[str, Totals], configs: Repeats) -> list[ConfigRow]:
    rows = []
    for config, policies in configs.items():
        repeats = [flown[policy].moments for policy in policies.values()]
        across = {name: Moments.of(repeat[name].mean for repeat in repeats) for name in repeats[0]}
        figures = _figures(condition, repeats[0]["success"].count, across)
        rows.append(ConfigRow(**figures, recipe=config, training_seeds=[*policies], policies=[*policies.values()]))
    return rows


def _figures(condition: Condition, episodes: int, moments: Mapping[str, Moments]) -> dict[str, Any]:
    means = {name: one.mean for name, one in moments.items()}
    errors = {name: one.standard_error for name, one in moments.items()}
    return {**vars(condition), "episodes": episodes, **means, "standard_errors": errors}


@dataclass(frozen=True)
class _Side:
    name: str
    errors_m: NDArray[np.float64]
    lost: int


def episode_tests(condition: Condition, flown: Mapping[str, Totals], configs: Repeats) -> list[Comparison]:
    """Every two policies, except that repeats are left to `config_tests` once there are configs to compare."""
    repeats = {policy for policies in configs.values() for policy in policies.values() if len(configs) > 1}
    sides = [_Side(name, one.first_errors_m, int(np.sum(one.first_errors_m == LOST_M))) for name, one in flown.items()]
    return _family(condition, [(a, b) for a, b in combinations(sides, 2) if not {a.name, b.name} <= repeats])


def config_tests(condition: Condition, flown: Mapping[str, Totals], configs: Repeats) -> list[Comparison]:
    def side(config: str, seeds: Iterable[int]) -> _Side:
        repeats = [flown[configs[config][seed]] for seed in seeds]
        lost = sum(one.counted_errors.count - int(one.moments["completion"].total) for one in repeats)
        return _Side(config, np.array([one.counted_errors.mean for one in repeats]), lost)

    shared = {(a, b): sorted(configs[a].keys() & configs[b].keys()) for a, b in combinations(configs, 2)}
    return _family(condition, [(side(a, seeds), side(b, seeds)) for (a, b), seeds in shared.items()])


def _family(condition: Condition, matches: list[tuple[_Side, _Side]]) -> list[Comparison]:
    tests = [signed_ranks(first.errors_m - second.errors_m, TIE_M) for first, second in matches]
    comparisons = []
    for index, ((first, second), test, holm_p) in enumerate(
        zip(matches, tests, holm([test.p for test in tests]), strict=True)
    ):
        pairs = len(first.errors_m)
        verdict: Any
        if holm_p <= ALPHA:
            verdict = "first" if test.effect < 0 else "second"
        elif pairs and not test.differing:
            verdict = "tied"
        else:
            verdict = "no difference shown" if could_show(tests, index) else "too few pairs"
        comparisons.append(
            Comparison(
                **vars(condition),
                first=first.name,
                second=second.name,
                pairs=pairs,
                lost=(first.lost, second.lost),
                median_difference_m=float(np.median(first.errors_m - second.errors_m)) if pairs else None,
                effect=test.effect,
                p=test.p,
                holm_p=holm_p,
                family=len(tests),
                verdict=verdict,
            )
        )
    return comparisons
