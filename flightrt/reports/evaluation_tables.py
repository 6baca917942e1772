"""An evaluation as tables of text, which the terminal and the report both show."""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import PurePath

from flightrt.evaluation.courses import EIGHT_UNSCORED_S
from flightrt.evaluation.results import Comparison, Condition, Evaluation, Figures, Sweep
from flightrt.evaluation.statistics import ALPHA
from flightrt.evaluation.sweeps import HOLDING_SUCCESS
from flightrt.evaluation.trials import LOST_M, MAX_PAIRS
from flightrt.reports.page import Table
from flightrt.sim_bridge.scenario import Scenario

_FIGURES = ("Success (%)", "Completion (%)", "RMSE (m)", "Tilt (deg)", "Smoothness (/s)")
_PATH_FIGURES = ("Success (%)", "Completion (%)", "Level (mm)", "RMSE (mm)", "Worst (mm)")
_TESTS = ("Pairs", "Lost", "Median (m)", "Effect", "Holm p", "Lower error")
_SMALLEST_P = 1e-6


def short_names(evaluation: Evaluation) -> dict[str, str]:
    """Each policy's label, less the folders that all the files are in and a file name that they all have."""
    names = {candidate.policy: candidate.policy for candidate in evaluation.policies}
    paths = {label: PurePath(label).parts for label in names if len(PurePath(label).parts) > 1}
    if len(paths) > 1:
        levels = zip(*(parts[:-1] for parts in paths.values()), strict=False)
        start = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
        kept = {label: parts[start:] for label, parts in paths.items()}
        if len({parts[-1] for parts in kept.values()}) == 1 and min(map(len, kept.values())) > 1:
            kept = {label: parts[:-1] for label, parts in kept.items()}
        shortened = names | {label: str(PurePath(*parts)) for label, parts in kept.items()}
        if len(set(shortened.values())) == len(names):
            return shortened
    return names


def circumstances(evaluation: Evaluation) -> list[tuple[str, str]]:
    first, names = evaluation.first_seed, short_names(evaluation)
    rates = {one.policy: one.rate_hz for one in evaluation.policies}
    usual = min(rates.values())
    others = "".join(f"; {names[policy]} at {rate:g} Hz" for policy, rate in rates.items() if rate != usual)
    return [
        ("Airframe", f"{evaluation.airframe}, with the fallback off, at {usual:g} Hz{others}"),
        (
            "Episodes",
            f"{evaluation.episodes:,} for each row, on seeds {first:,} to {first + evaluation.episodes - 1:,}",
        ),
        *(
            [("Speed", f"{evaluation.speed:g} times each trajectory's own")]
            if evaluation.speed not in (None, 1)
            else []
        ),
    ]


def results(evaluation: Evaluation) -> list[Table]:
    names = short_names(evaluation)
    return [
        Table(("Policy", *_headings(rows[0])), [(names[row.policy], *_figures(row)) for row in rows], title)
        for title, rows in _by_condition(evaluation.results)
    ]


def recipes(evaluation: Evaluation) -> list[Table]:
    return [
        Table(
            ("Recipe", "Seeds", *_headings(rows[0])),
            [(row.recipe, str(len(row.training_seeds)), *_figures(row)) for row in rows],
            f"{title}: recipes, across training seeds",
        )
        for title, rows in _by_condition(evaluation.recipes)
    ]


def episode_tests(evaluation: Evaluation) -> list[Table]:
    return _tests(evaluation.tests, "episode", short_names(evaluation))


def recipe_tests(evaluation: Evaluation) -> list[Table]:
    return _tests(evaluation.recipe_tests, "training seed", {row.recipe: row.recipe for row in evaluation.recipes})


def sweeps(evaluation: Evaluation) -> list[Table]:
    names = short_names(evaluation)
    return [
        Table(
            ("Policy", "Delay holds (ms)", "Breaks at", "Mass holds (x)", "Breaks at"),
            [
                (names[delay.policy], *_reach(delay), *_reach(mass))
                for delay, mass in zip(rows[::2], rows[1::2], strict=True)
            ],
            f"{title}: where success falls under {HOLDING_SUCCESS:.0%}, in {rows[0].episodes} episodes a point",
        )
        for title, rows in _by_condition(evaluation.sweeps)
    ]


def notes(evaluation: Evaluation) -> list[str]:
    lines = [
        "Figures are means ± standard errors. RMSE, RMS tilt and smoothness (the rotor command's total variation) are "
        "over the last 10 s of completed episodes."
        if evaluation.speed is None
        else "Figures are means ± standard errors, and errors are those of completed episodes. They are from the "
        f"path as it was given, over all of it but the first {EIGHT_UNSCORED_S:g} s of a named figure-eight. Level is "
        "the mean distance without height, and RMSE and the worst error include height."
    ]
    if any(one.trajectory and one.scenario == Scenario() for one in evaluation.conditions):
        lines.append(
            "In still air, seeds change little but a random curve, so on any other path the episodes are nearly one "
            "flight. --realistic draws a vehicle and a wind for each."
        )
    if flawless := next((row for row in evaluation.results if row.success == 1), None):
        lines.append(
            f"No failure in {flawless.episodes:,} shows a success rate of at least "
            f"{math.floor(1000 * flawless.success_interval[0]) / 10:g}%, with 95% confidence."
        )
    if tests := [*evaluation.tests, *evaluation.recipe_tests]:
        lines.append(
            f"Tests are Wilcoxon's on RMSE, with Holm's correction within each table, at {ALPHA:g}. A lost episode "
            f"counts as {LOST_M:.1f} m. Median and effect (-1 to 1) are negative where the first has the lower error."
        )
    if evaluation.tests and evaluation.episodes > MAX_PAIRS:
        lines.append(f"Tests by episode use the first {MAX_PAIRS:,} seeds.")
    if any(test.verdict == "too few pairs" for test in tests):
        lines.append("Too few pairs: the test could not have passed even if every untied pair had gone one way.")
    if evaluation.recipes and evaluation.sweeps:
        lines.append("In the sweeps, a recipe's lowest training seed stands for it.")
    return lines


def _by_condition[Item: Condition](items: Iterable[Item]) -> Iterable[tuple[str, list[Item]]]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(item.title, []).append(item)
    return groups.items()


def _headings(condition: Condition) -> tuple[str, ...]:
    return _PATH_FIGURES if condition.trajectory else _FIGURES


def _figures(row: Figures) -> list[str]:
    def spell(name: str, decimals: int, factor: float = 1) -> str:
        mean, error = getattr(row, name), row.standard_errors[name]
        if mean is None:
            return "-"
        if factor == 100 and 0 < mean < 1:  # one failure must not round away, nor one success
            mean = min(max(mean, 0.001), 0.999)
        return f"{mean * factor:.{decimals}f}" + ("" if error is None else f" ± {error * factor:.{decimals}f}")

    if row.trajectory:
        errors = [spell(name, 1, 1000) for name in ("mean_level_error_m", "rmse_m", "max_error_m")]
        return [spell("success", 1, 100), spell("completion", 1, 100), *errors]
    shares = [spell(name, 1, 100) for name in ("success", "completion")]
    return [*shares, spell("rmse_m", 4), spell("rms_tilt_deg", 1), spell("smoothness_per_s", 2)]


def _tests(tests: Sequence[Comparison], paired_by: str, names: dict[str, str]) -> list[Table]:
    def row(test: Comparison) -> tuple[str, ...]:
        sides = {"first": names[test.first], "second": names[test.second]}
        return (
            *sides.values(),
            f"{test.pairs:,}",
            f"{test.lost[0]}:{test.lost[1]}",
            "-" if test.median_difference_m is None else f"{test.median_difference_m:+.2g}",
            f"{test.effect:+.2f}",
            f"<{_SMALLEST_P:g}" if test.holm_p < _SMALLEST_P else f"{test.holm_p:.2g}",
            (sides | {"no difference shown": "not shown"}).get(test.verdict, test.verdict),
        )

    return [
        Table(("First", "Second", *_TESTS), [row(test) for test in rows], f"{title}: paired by {paired_by}", labels=2)
        for title, rows in _by_condition(tests)
    ]


def _reach(sweep: Sweep) -> tuple[str, str]:
    holds = " to ".join(f"{value:g}" for value in dict.fromkeys(sweep.holds)) if sweep.holds else "-"
    return holds, ", ".join(f"{value:g}" for value in sweep.breaks_at) or "-"
