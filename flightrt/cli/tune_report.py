"""A study in the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from flightrt.cli.output import console, print_rows, print_verdict, printable
from flightrt.cluster import Cluster
from flightrt.evaluation.trials import LOST_M
from flightrt.training.tuning.design import Objective, Stage
from flightrt.training.tuning.job import Candidate, StudySummary, Watcher
from flightrt.training.tuning.record import Study
from flightrt.training.tuning.runs import Figures, MeanEstimate

_OBJECTIVES: dict[Objective, str] = {
    "within_tight": "time within the tight tolerance",
    "within_wide": "time within the wide tolerance",
    "success": "success",
    "error_m": "error",
}


@contextmanager
def progress(cluster: Cluster) -> Iterator[Watcher]:
    """Says how much there is to do, and then shows it done: as a bar, or in a log as one line a run."""
    errors = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=errors, transient=True, speed_estimate_period=3600, disable=not errors.is_terminal
    ) as bar:

        def watch(study: Study) -> Callable[[Stage], None]:
            runs, before = study.design.runs(), sum(study.done().values())
            total, stages = sum(runs.values()), ", ".join(f"{count:,} for {stage}" for stage, count in runs.items())
            errors.print(f"{total:,} training runs of up to {study.config.steps:,} steps: {stages}.")
            errors.print(f"{before:,} are done. {total - before:,} are left, {cluster.workers:,} at a time.")
            task = bar.add_task("", total=total, completed=before)

            def show(stage: Stage) -> None:
                done = study.done()
                if not errors.is_terminal and sum(done.values()) > bar.tasks[0].completed:
                    errors.print(f"{stage.capitalize()}: {done[stage]:,} of {runs[stage]:,}")
                bar.update(task, completed=sum(done.values()), description=stage.capitalize())

            return show

        try:
            yield watch
        except KeyboardInterrupt:
            errors.print("Stopped. The same command carries on from the runs that finished.")
            raise


def print_summary(summary: StudySummary) -> None:
    winner = summary.winner
    basis = "not calibrated" if summary.correlation is None else f"Spearman {summary.correlation:.2f} with final error"
    diverged = f", of which {summary.diverged:,} diverged" if summary.diverged else ""
    print_rows(
        [
            ("Runs", f"{sum(summary.runs.values()):,}{diverged}"),
            ("Objective", f"{_OBJECTIVES[summary.objective]} at step {summary.trial_steps:,} ({basis})"),
        ]
    )
    console.print(f"\nValidation, in wind. Error is RMSE, with {LOST_M:.1f} m for a lost flight", style="bold")
    print_rows(
        (_name(one), f"{_metres(one.figures.error_m)}, {one.figures.success.mean:.0%} success")
        for one in sorted(summary.candidates, key=lambda one: one.figures.error_m.mean)
    )
    seeds = f"{len(summary.actors)} fresh seeds" if len(summary.actors) > 1 else "a fresh seed"
    console.print(f"\nBenchmark, in wind: {_name(winner).lower()}, on {seeds}", style="bold")
    print_rows(
        [
            *((f"Step {figures.steps:,}", _describe(figures)) for figures in summary.curve),
            ("Actors", _describe(winner.figures)),
            ("Settings", ", ".join(f"{key}={value}" for key, value in winner.settings.items()) or "no changes"),
        ]
    )
    console.print()
    if not winner.figures.completion.mean:
        print_verdict("No actor completed a flight, so these settings are not fit to use. Try more --steps.", "red")
        return
    if winner.trial is None:
        print_verdict("No candidate did better than the untuned settings.", "yellow")
    print_verdict(f"Wrote {summary.settings_file}, and the benchmark's actors beside it. To train with it:", "green")
    console.print(printable(summary.command), soft_wrap=True)


def _name(candidate: Candidate) -> str:
    return "Untuned" if candidate.trial is None else f"Trial {candidate.trial}"


def _metres(estimate: MeanEstimate) -> str:
    spread = "" if estimate.standard_error is None else f" ± {estimate.standard_error:.4f}"
    return f"{estimate.mean:.4f}{spread} m"


def _describe(figures: Figures) -> str:
    error = f", RMSE {_metres(figures.rmse_m)}" if figures.rmse_m else ""
    return f"{figures.success.mean:4.0%} success, {figures.completion.mean:4.0%} completed{error}"
