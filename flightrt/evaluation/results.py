"""What an evaluation found. These records are also its JSON, which docs/evaluation.md describes.

The JSON's word for a training config is `recipe`.
"""

from dataclasses import dataclass, field
from typing import Literal

from flightrt.policies.provenance import Provenance
from flightrt.sim_bridge.scenario import Scenario, Wind, choose_scenario


@dataclass(frozen=True)
class Condition:
    wind: Wind
    degraded: bool
    realistic: bool = field(default=False, kw_only=True)
    trajectory: str | None = field(default=None, kw_only=True)
    """None for a hover."""

    @property
    def scenario(self) -> Scenario:
        return choose_scenario(self.wind, self.degraded, self.realistic)

    @property
    def name(self) -> str:
        air = "still air" if self.wind is Wind.NONE else "half wind" if self.realistic else "wind"
        along = f", along {self.trajectory}" if self.trajectory else ""
        return air + ", degraded" * self.degraded + ", realistic" * self.realistic + along

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]


@dataclass(frozen=True)
class Figures(Condition):
    """Means, as `Episode.figures` defines them."""

    episodes: int
    success: float
    completion: float
    rmse_m: float | None
    mean_error_m: float | None
    mean_level_error_m: float | None
    max_error_m: float | None
    rms_tilt_deg: float | None
    max_tilt_deg: float | None
    smoothness_per_s: float | None
    within_wide: float
    within_tight: float
    standard_errors: dict[str, float | None]


@dataclass(frozen=True)
class PolicyRow(Figures):
    policy: str
    success_interval: tuple[float, float]


@dataclass(frozen=True)
class ConfigRow(Figures):
    """Each training seed's mean counts once, and the standard errors are across those. `episodes` is for each."""

    recipe: str
    training_seeds: list[int]
    policies: list[str]


@dataclass(frozen=True)
class Comparison(Condition):
    first: str
    second: str
    pairs: int
    lost: tuple[int, int]
    """How many episodes each side lost, of those behind the pairs."""
    median_difference_m: float | None
    """The first's error less the second's."""
    effect: float
    """From -1, where the first has the lower error in every pair, to 1."""
    p: float
    holm_p: float
    family: int
    """How many tests the correction is over."""
    verdict: Literal["first", "second", "tied", "no difference shown", "too few pairs"]


@dataclass(frozen=True)
class SweepPoint:
    value: float
    success: float
    completion: float
    rmse_m: float | None


@dataclass(frozen=True)
class Sweep(Condition):
    policy: str
    quantity: Literal["delay_ms", "mass_factor"]
    episodes: int
    points: list[SweepPoint]
    holds: tuple[float, float] | None
    """The unbroken run of values around the nominal one at which it holds, if it holds there."""
    breaks_at: list[float]
    """The nearest value on each side at which it does not."""


@dataclass(frozen=True)
class CandidateRow:
    policy: str
    rate_hz: float
    training: Provenance | None
    recipe: str | None
    """The name of the training config's rows that it counts in."""


@dataclass(frozen=True)
class Evaluation:
    airframe: str
    first_seed: int
    episodes: int
    conditions: list[Condition]
    policies: list[CandidateRow]
    results: list[PolicyRow]
    tests: list[Comparison]
    """Paired by episode."""
    recipes: list[ConfigRow]
    recipe_tests: list[Comparison]
    """Paired by training seed."""
    sweeps: list[Sweep]
    speed: float | None = None
    """The factor on the pace of its trajectories. None for a hover."""
