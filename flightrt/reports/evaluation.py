"""An evaluation as a page."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from flightrt.evaluation.episodes import Trajectory
from flightrt.evaluation.results import Condition, Evaluation
from flightrt.evaluation.statistics import Moments
from flightrt.evaluation.sweeps import HOLDING_SUCCESS
from flightrt.policies.provenance import Point
from flightrt.reports import evaluation_tables as tables
from flightrt.reports import page, plots
from flightrt.runtime.score import SUCCESS_RADIUS_M

_MAX_OPEN_ROWS = 15
_AXES = {"delay_ms": "Added delay (ms)", "mass_factor": "Mass, over what the controller is told"}
_RECONSTRUCTION = (
    "The protocol reconstructs a published study whose simulator was not available, so a comparison with that "
    "study's figures is one across two simulators."
)


def evaluation_page(
    evaluation: Evaluation, main: Condition, trajectories: Mapping[Condition, Mapping[str, Trajectory]]
) -> page.Html:
    """`trajectories` are of the first episode in some conditions."""
    names = tables.short_names(evaluation)
    # One colour in every plot, which a training config's repeats share.
    groups = {one.policy: ("recipe", one.recipe) if one.recipe else ("", one.policy) for one in evaluation.policies}
    order = list(dict.fromkeys(groups.values()))
    tones = {policy: order.index(group) for policy, group in groups.items()}
    episodes = [part for drawn in trajectories.items() for part in _trajectories(evaluation, *drawn, names, tones)]
    return page.page(
        f"{'Tracking' if main.trajectory else 'Hover'} on {evaluation.airframe}",
        *(_verdict(evaluation, one, names) for one in (evaluation.conditions if main.trajectory else [main])),
        page.facts(tables.circumstances(evaluation)),
        page.section("Recipes", *_tables(tables.recipes(evaluation) + tables.recipe_tests(evaluation))),
        page.section("Results", *_tables(tables.results(evaluation))),
        page.section("Paired tests", *_tables(tables.episode_tests(evaluation))),
        page.section("One episode", *episodes),
        page.section("Where each breaks", *_tables(tables.sweeps(evaluation)), *_sweeps(evaluation, names, tones)),
        page.section("Learning curves", *_learning(evaluation, names, tones)),
        page.section(
            "Method", page.bullets([*tables.notes(evaluation), *([] if main.trajectory else [_RECONSTRUCTION])])
        ),
        page.section("Files", page.facts((name, label) for label, name in names.items() if name != label))
        if any(name != label for label, name in names.items())
        else page.Html(),
    )


def _verdict(evaluation: Evaluation, main: Condition, names: Mapping[str, str]) -> page.Html:
    rows = [row for row in evaluation.results if row.name == main.name]
    best = min(rows, key=lambda row: (-row.success, -row.completion, row.rmse_m or 0.0))
    who = names[best.policy] + (" leads on these seeds. It" if len(rows) > 1 else "")
    error = "" if best.rmse_m is None else f", with {best.rmse_m:.4f} m RMSE"
    held = f"{round(best.success * best.episodes):,} of {best.episodes:,}"
    tone = "good" if best.success >= HOLDING_SUCCESS else "doubtful" if best.success else "bad"
    return page.verdict(f"{main.title}: {who} succeeded in {held} episodes{error}.", tone)


def _tables(parts: Iterable[page.Table]) -> list[page.Html]:
    """A long one starts folded."""
    return [
        page.element(
            "details",
            page.element("summary", f"{part.title} ({len(part.rows)} rows)" if is_long else part.title),
            page.table(part),
            style="margin: 14px 0",
            **({} if is_long else {"open": ""}),
        )
        for part in parts
        for is_long in [len(part.rows) > _MAX_OPEN_ROWS]
    ]


def _trajectories(
    evaluation: Evaluation,
    main: Condition,
    flown: Mapping[str, Trajectory],
    names: Mapping[str, str],
    tones: Mapping[str, int],
) -> list[page.Html]:
    # Apart, since one that wanders would shrink the others to a dot.
    tracks: dict[str, list[plots.Track]] = {"succeeded": [], "failed": []}
    errors = []
    for policy, one in flown.items():
        label = names[policy] + ("" if one.completed else f" (lost at {one.time_s[-1]:.1f} s)")
        track = plots.Track(label, one.time_s, one.position_w, tone=tones[policy])
        tracks["succeeded" if one.success else "failed"].append(track)
        error_m = np.linalg.norm(one.position_w - one.goal_w, axis=1)
        errors.append(plots.Series(label, np.maximum(error_m, 1e-4), one.time_s, tone=tones[policy]))
    longest = max(flown.values(), key=lambda one: len(one.time_s))
    if main.trajectory:
        asked = [plots.Track("asked for", longest.time_s, longest.goal_w, "faint", "ink")]
        marks, caption = {"start": longest.goal_w[0]}, "Distance from the path in the same episode, while it is scored."
    else:
        asked, marks = [], {"start": longest.position_w[0], "target": longest.goal_w[0]}
        caption = "Distance from the target in the same episode, down to 0.1 mm. The last 10 s are scored."
    limits = {f"success, {SUCCESS_RADIUS_M:g} m": SUCCESS_RADIUS_M}
    distance = plots.lines("Distance", errors, "Time (s)", "Distance (m)", limits=limits, log_y=True, height=280)
    return [
        *(
            page.figure(
                plots.path("Paths", [*asked, *some], marks),
                f"Those that {fate} on seed {evaluation.first_seed} ({main.name}).",
            )
            for fate, some in tracks.items()
            if some
        ),
        page.figure(distance, caption),
    ]


def _sweeps(evaluation: Evaluation, names: Mapping[str, str], tones: Mapping[str, int]) -> list[page.Html]:
    figures = []
    for quantity, x_label in _AXES.items():
        success, error = [], []
        for sweep in (one for one in evaluation.sweeps if one.quantity == quantity):
            name, tone, values = names[sweep.policy], tones[sweep.policy], [point.value for point in sweep.points]
            shares, errors_m = np.array([(100 * point.success, point.rmse_m) for point in sweep.points], float).T
            success.append(plots.Series(name, shares, values, style="marked", tone=tone))
            error.append(plots.Series(name, errors_m, values, style="marked", tone=tone))
        figures += _success_and_error(success, error, x_label, "The controller is not told of the change.")
    return figures


def _learning(evaluation: Evaluation, names: Mapping[str, str], tones: Mapping[str, int]) -> list[page.Html]:
    curves: dict[tuple[str, int], dict[int, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for one in evaluation.policies:
        for point in one.training.curve if one.training else ():
            curves[one.recipe or names[one.policy], tones[one.policy]][point.steps].append(point)
    success, error = [], []
    for (name, tone), curve in curves.items():
        steps, checkpoints = zip(*sorted(curve.items()), strict=True)
        success.append(_banded(name, tone, steps, [Moments.of(100 * p.success for p in at) for at in checkpoints]))
        error.append(_banded(name, tone, steps, [Moments.of(p.rmse_m for p in at) for at in checkpoints]))
    caption = "Checkpoints in validation winds. A band is one standard error across training seeds."
    return _success_and_error(success, error, "Environment steps (millions)", caption)


def _banded(name: str, tone: int, steps: Sequence[int], values: Sequence[Moments]) -> plots.Series:
    mean, error = np.array([(one.mean, one.standard_error) for one in values], float).T
    return plots.Series(name, mean, np.array(steps) / 1e6, (mean - error, mean + error), "marked", tone)


def _success_and_error(
    success: Sequence[plots.Series], error: Sequence[plots.Series], x_label: str, caption: str
) -> list[page.Html]:
    return [
        page.figure(plots.lines("Success", success, x_label, "Success (%)", y_includes=(0, 100)), caption),
        page.figure(plots.lines("RMSE", error, x_label, "RMSE (m)", log_y=True), "RMSE, of completed episodes only."),
    ]
