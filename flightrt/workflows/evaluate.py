"""`flightrt evaluate`: any mix of policies on shared seeds, with the statistics to tell them apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from flightrt.cluster import Cluster
from flightrt.errors import InputError
from flightrt.evaluation import comparisons
from flightrt.evaluation.courses import Course
from flightrt.evaluation.episodes import VALIDATION_SEEDS, Trajectory, fly_trajectory
from flightrt.evaluation.pilots import Candidate, find_repeats
from flightrt.evaluation.results import CandidateRow, Condition, Evaluation
from flightrt.evaluation.sweeps import sweep_axes
from flightrt.evaluation.trials import Trial, fly_trials
from flightrt.policies.policy import PID
from flightrt.runtime.score import SUCCESS_RADIUS_M
from flightrt.sim_bridge.scenario import Wind, choose_scenario
from flightrt.vehicle.airframe import Airframe

PROTOCOL = (Condition(Wind.NONE, False), Condition(Wind.COMPOSITE, False), Condition(Wind.COMPOSITE, True))
SWEEP_EPISODES = 20
MAX_TRAJECTORIES = 8


def choose_conditions(
    wind: str | None, degraded: bool, realistic: bool, trajectories: Sequence[str] = ()
) -> Sequence[Condition]:
    """Unless told otherwise, a hover is flown in all of `PROTOCOL`, and each trajectory in still air."""
    if wind is None and not degraded and not realistic:
        chosen = PROTOCOL[0]
        if not trajectories:
            return PROTOCOL
    else:
        blowing = choose_scenario(wind or Wind.COMPOSITE, degraded, realistic).wind
        chosen = Condition(blowing, degraded, realistic=realistic)
    return [replace(chosen, trajectory=name) for name in trajectories] or [chosen]


def load_courses(names: Sequence[str], airframe: Airframe, speed: float | None, seeds: range) -> dict[str, Course]:
    if speed is not None and not names:
        raise InputError("--speed belongs to a trajectory", "Add --trajectory, or leave it out")
    for index, name in enumerate(names):
        if name in names[:index]:
            raise InputError(f"{name} is named twice", "Name each trajectory once")
    return {name: Course.load(name, airframe, 1.0 if speed is None else speed, seeds) for name in names}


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
class EvaluationRequest:
    """Who is to fly, on what, and in which episodes."""

    candidates: Sequence[Candidate]
    airframe: Airframe
    conditions: Sequence[Condition]
    seeds: range
    sweep_seeds: range = range(0)
    courses: Mapping[str, Course] = field(default_factory=dict)
    """By the names that the conditions give."""

    def course(self, condition: Condition) -> Course | None:
        return None if condition.trajectory is None else self.courses[condition.trajectory]

    @cached_property
    def configs(self) -> comparisons.Repeats:
        found = find_repeats(self.candidates)
        return {name: {seed: candidate.label for seed, candidate in repeats.items()} for name, repeats in found.items()}

    @property
    def representatives(self) -> list[Candidate]:
        """Those that are swept and drawn. A config's lowest training seed stands for it, whatever its results."""
        others = {policy for repeats in self.configs.values() for policy in list(repeats.values())[1:]}
        return [candidate for candidate in self.candidates if candidate.label not in others]

    def cautions(self) -> list[str]:
        """For each actor or the PID that any route but the simulator would refuse on this airframe.

        And for each trajectory whose score is mostly its own doing.
        """
        found: dict[str, str] = {}
        for candidate in self.representatives:
            if candidate.contract or candidate.label == PID:
                for words in candidate.plan(self.airframe, self.main_condition.scenario).cautions():
                    found.setdefault(words, f"{candidate.label}: {words}")
        eased = [
            f"{name} starts or ends in motion, and easing that puts the set-point up to {cut_m:.2f} m from it. That "
            "counts against every policy, so begin and end it at rest."
            for name, course in self.courses.items()
            if (cut_m := course.on(self.seeds.start).most_cut_m) > SUCCESS_RADIUS_M
        ]
        return [*found.values(), *eased]

    @property
    def main_condition(self) -> Condition:
        return next((one for one in self.conditions if one.wind is Wind.COMPOSITE), self.conditions[0])


def run_evaluation(
    request: EvaluationRequest, cluster: Cluster, progress: Callable[[int, int], None] = lambda *_: None
) -> Evaluation:
    airframe, conditions, configs, main = request.airframe, request.conditions, request.configs, request.main_condition
    candidates, seeds, sweep_seeds = request.candidates, request.seeds, request.sweep_seeds
    axes = sweep_axes(airframe) if sweep_seeds else []
    swept = [(candidate, axis) for candidate in request.representatives for axis in axes]
    trials = [
        Trial(candidate, airframe, one.scenario, seeds, request.course(one))
        for candidate in candidates
        for one in conditions
    ]
    for candidate, axis in swept:
        trials += [
            Trial(candidate, airframe, scenario, sweep_seeds, request.course(main)) for scenario in axis.scenarios(main)
        ]
    totals = iter(fly_trials(trials, cluster, progress))
    by_candidate = {candidate.label: list(islice(totals, len(conditions))) for candidate in candidates}
    flown = [(one, {label: row[index] for label, row in by_candidate.items()}) for index, one in enumerate(conditions)]

    config_of = {policy: name for name, repeats in configs.items() for policy in repeats.values()}
    return Evaluation(
        airframe=airframe.name,
        first_seed=seeds.start,
        episodes=len(seeds),
        conditions=list(conditions),
        policies=[CandidateRow(one.label, one.rate_hz, one.provenance, config_of.get(one.label)) for one in candidates],
        results=[row for one in flown for row in comparisons.policy_rows(*one)],
        tests=[test for one in flown for test in comparisons.episode_tests(*one, configs)],
        recipes=[row for one in flown for row in comparisons.config_rows(*one, configs)],
        recipe_tests=[test for one in flown for test in comparisons.config_tests(*one, configs)],
        sweeps=[axis.sweep(candidate.label, main, list(islice(totals, len(axis.values)))) for candidate, axis in swept],
        speed=next((course.speed for course in request.courses.values()), None),
    )


def fly_trajectories(request: EvaluationRequest) -> dict[Condition, dict[str, Trajectory]]:
    """The first episode, along each trajectory or else in the main condition."""
    seed, drawn, flown = request.seeds.start, request.representatives[:MAX_TRAJECTORIES], {}
    for condition in request.conditions[:MAX_TRAJECTORIES] if request.courses else [request.main_condition]:
        scenario, course = replace(condition.scenario, seed=seed), request.course(condition)
        scored = course.on(seed) if course else None
        flown[condition] = {one.label: fly_trajectory(one.plan(request.airframe, scenario), scored) for one in drawn}
    return flown
