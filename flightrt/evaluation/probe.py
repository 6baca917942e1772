"""Whether an actor flies with its contract, and if it does not, what would mend it. docs/inspect.md has the method.

A wrong sign, frame or motor order in a contract gives no error of its own. It shows here, before a flight.
"""

from dataclasses import dataclass, field, replace

from flightrt.evaluation.episodes import Results, solo_config
from flightrt.evaluation.inspection.checks import Failure, check_flights
from flightrt.evaluation.inspection.nudges import Push, nudge_actor
from flightrt.evaluation.inspection.search import Search, search_mends
from flightrt.evaluation.inspection.suspects import Mistake
from flightrt.runtime.actor import Actor
from flightrt.vehicle.airframe import Airframe


@dataclass(frozen=True)
class Probe:
    passed: bool
    """Flying settles it: an actor may hold position with a response that is not monotonic."""
    airframe: str
    hover: Results
    failures: list[Failure]
    warnings: list[Failure]
    cautions: list[str]
    """Where the airframe is more than the actor or the PID was made for."""
    axes: dict[str, Push]
    passes_on: str | None = None
    """The contract's own airframe, if the actor fails only on the one that was asked for."""
    search: Search | None = None
    wrong_motors: list[str] = field(default_factory=list)
    better_outputs: list[str] | None = None
    """These two are given where the best mend is another motor order."""

    @property
    def wrong_axes(self) -> list[str]:
        return [name for name, push in self.axes.items() if push is Push.WRONG]


def probe(actor: Actor, airframe: Airframe | None = None, *, search: bool = True) -> Probe:
    """On `airframe`, or else on the contract's own."""
    own = solo_config(actor)
    config = replace(own, airframe=airframe or own.airframe)
    verdict, responses = check_flights(config), nudge_actor(actor, config.airframe)
    passed, label = not verdict.failures, config.airframe.label
    found = Probe(passed, label, verdict.hover, verdict.failures, verdict.warnings, config.cautions(), responses.axes)
    # An actor that passes is never searched: some wrong change nearly always flies a little better.
    if passed:
        return found
    if config.airframe != own.airframe and not check_flights(own).failures:
        return replace(found, passes_on=own.airframe.label)
    if not search:
        return found
    searched = search_mends(config, responses.likely_outputs)
    if searched.mends and searched.mends[0].mistake is Mistake.MOTOR_ORDER:
        better = searched.mends[0].contract.action.outputs
        wrong: list[str] = [was for was, now in zip(actor.contract.action.outputs, better, strict=True) if was != now]
        found = replace(found, wrong_motors=wrong, better_outputs=list(better))
    return replace(found, search=searched)
