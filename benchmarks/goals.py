"""Goals, and the figures that healthy code reaches where it misses one."""

from dataclasses import dataclass, field

TIMING_NOISE = 0.25
"""How far a ratio of times moves from run to run on a shared machine, as a share of itself."""


@dataclass(frozen=True)
class Miss:
    """A goal that today's code is known to miss. Falling behind `figure` is then what counts as a regression."""

    figure: float
    cause: str


@dataclass
class Goals:
    """Holds one benchmark's figures against their goals. Each that is missed gets a row, known or not."""

    missed: list[dict] = field(default_factory=list)

    def at_least(self, figure, goal, known=None, noise=TIMING_NOISE):
        floor = (known.figure if known else goal) / (1 + noise)
        self._judge(figure, f">= {goal:g}", figure >= goal, figure >= floor, known)

    def at_most(self, figure, goal, known=None, noise=TIMING_NOISE):
        ceiling = (known.figure if known else goal) * (1 + noise)
        self._judge(figure, f"<= {goal:g}", figure <= goal, figure <= ceiling, known)

    def _judge(self, figure, goal, is_met, is_healthy, known):
        if not is_met:
            cause = "REGRESSION" if not is_healthy else known.cause if known else "within the noise of this machine"
            self.missed.append({"figure": f"{figure:.4g}", "goal": goal, "cause": cause})
        assert is_met or is_healthy, f"{figure:.4g} misses {goal}" + (f", and was {known.figure:g}" if known else "")
