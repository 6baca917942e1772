"""`flightrt evaluate`: any mix of policies on shared seeds, with the statistics to tell them apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from flightrt.cluster import Cluster
from flightrt.errors import InputError
from flightrt.evaluation import comparisons
from flightrt.evaluation.episodes import VALIDATION_SEEDS
from flightrt.evaluation.pilots import Candidate, find_recipes
from flightrt.evaluation.results import CandidateRow, Condition, Evaluation
from flightrt.evaluation.sweeps import sweep_axes
from flightrt.evaluation.trajectory import Trajectory, fly_trajectory
from flightrt.evaluation.trials import Trial, fly_trials
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.airframe import Airframe

PROTOCOL = (Condition(Wind.NONE, False), Condition(Wind.COMPOSITE, False), Condition(Wind.COMPOSITE, True))
SWEEP_EPISODES = 20
MAX_TRAJECTORIES = 8


def choose_conditions(wind: str | None, degraded: bool) -> Sequence[Condition]:
    return PROTOCOL if wind is None and not degraded else [Condition(Wind(wind or Wind.COMPOSITE), degraded)]


def choose_seeds(first: int, episodes: int, option: str = "--episodes") -> range:
    if episodes < 1:
        raise InputError(f"{option} is {episodes}", "Give a whole number from 1")
    if first < 0:
        raise InputError(f"The seed {first} is negative", "Give --seed a whole number from 0")
    if first + episodes > VALIDATION_SEEDS:
        raise InputError(
            f"Seeds {first:,} to {first + episodes - 1:,} reach those from {VALIDATION_SEEDS:,} up, which chose "
            "checkpoints and gains and would flatter them",
            f"Lower --seed or {option}",
        )
    return range(first, first + episodes)


@dataclass(frozen=True)
class Study:
    pilots: Sequence[Candidate]
    airframe: Airframe
    conditions: Sequence[Condition]
    seeds: range
    sweep_seeds: range = range(0)

    @cached_property
    def recipes(self) -> dict[str, dict[int, str]]:
        found = find_recipes(self.pilots)
        return {name: {seed: pilot.label for seed, pilot in repeats.items()} for name, repeats in found.items()}

    @property
    def representatives(self) -> list[Candidate]:
        """Those that are swept and drawn. A recipe's lowest training seed stands for it, whatever its results."""
        others = {policy for repeats in self.recipes.values() for policy in list(repeats.values())[1:]}
        return [pilot for pilot in self.pilots if pilot.label not in others]

    @property
    def main_condition(self) -> Condition:
        return next((one for one in self.conditions if one.wind is Wind.COMPOSITE), self.conditions[0])


def run_study(study: Study, cluster: Cluster, progress: Callable[[int, int], None] = lambda *_: None) -> Evaluation:
    airframe, conditions, recipes, main = study.airframe, study.conditions, study.recipes, study.main_condition
    swept = [(pilot, axis) for pilot in study.representatives for axis in sweep_axes(airframe) if study.sweep_seeds]
    trials = [Trial(pilot, airframe, one.scenario, study.seeds) for pilot in study.pilots for one in conditions]
    trials += [Trial(pilot, airframe, one, study.sweep_seeds) for pilot, axis in swept for one in axis.scenarios(main)]
    totals = iter(fly_trials(trials, cluster, progress))
    by_pilot = {pilot.label: list(islice(totals, len(conditions))) for pilot in study.pilots}
    flown = [(one, {label: row[index] for label, row in by_pilot.items()}) for index, one in enumerate(conditions)]

    recipe_of = {policy: name for name, repeats in recipes.items() for policy in repeats.values()}
    return Evaluation(
        airframe=airframe.name,
        first_seed=study.seeds.start,
        episodes=len(study.seeds),
        conditions=list(conditions),
        policies=[
            CandidateRow(one.label, one.rate_hz, one.provenance, recipe_of.get(one.label)) for one in study.pilots
        ],
        results=[row for one in flown for row in comparisons.policy_rows(*one)],
        tests=[test for one in flown for test in comparisons.episode_tests(*one, recipes)],
        recipes=[row for one in flown for row in comparisons.recipe_rows(*one, recipes)],
        recipe_tests=[test for one in flown for test in comparisons.recipe_tests(*one, recipes)],
        sweeps=[axis.sweep(pilot.label, main, list(islice(totals, len(axis.values)))) for pilot, axis in swept],
    )


def fly_trajectories(study: Study) -> dict[str, Trajectory]:
    """The first episode in the main condition."""
    scenario = replace(study.main_condition.scenario, seed=study.seeds.start)
    drawn = study.representatives[:MAX_TRAJECTORIES]
    return {pilot.label: fly_trajectory(pilot.plan(study.airframe, scenario)) for pilot in drawn}
