"""Delay and mass that no controller is told of, raised until it breaks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from flightrt.evaluation.results import Condition, Sweep, SweepPoint
from flightrt.evaluation.trials import Totals
from flightrt.sim_bridge.scenario import Scenario
from flightrt.vehicle.airframe import Airframe

HOLDING_SUCCESS = 0.9
_DELAYS_MS = (0.0, 4.0, 10.0, 20.0, 30.0, 40.0, 60.0, 80.0)


@dataclass(frozen=True)
class Axis:
    quantity: Literal["delay_ms", "mass_factor"]
    values: Sequence[float]
    nominal: float

    def scenarios(self, condition: Condition) -> list[Scenario]:
        base = condition.scenario
        return [
            replace(base, mismatch=replace(base.mismatch, delay_s=value / 1000))
            if self.quantity == "delay_ms"
            else replace(base, mismatch=replace(base.mismatch, mass_factor=base.mismatch.mass_factor * value))
            for value in self.values
        ]

    def sweep(self, policy: str, condition: Condition, flown: Sequence[Totals]) -> Sweep:
        """`flown` has the totals of each of `scenarios`."""
        points = [
            SweepPoint(value, one["success"].mean or 0.0, one["completion"].mean or 0.0, one["rmse_m"].mean)
            for value, one in zip(self.values, (totals.moments for totals in flown), strict=True)
        ]
        middle = self.values.index(self.nominal)
        outwards = points[middle::-1], points[middle:]
        down, up = (list(takewhile(lambda point: point.success >= HOLDING_SUCCESS, way)) for way in outwards)
        breaks = {way[len(held)].value for way, held in zip(outwards, (down, up), strict=True) if len(held) < len(way)}
        return Sweep(
            **vars(condition),
            policy=policy,
            quantity=self.quantity,
            episodes=flown[0].counted_errors.count,
            points=points,
            holds=(down[-1].value, up[-1].value) if up else None,
            breaks_at=sorted(breaks),
        )


def sweep_axes(airframe: Airframe) -> list[Axis]:
    """The mass goes up to all that the rotors can lift."""
    spare = airframe.level_thrust_to_weight - 1
    heavier = [round(1 + spare * share, 2) for share in (0.15, 0.3, 0.45, 0.6, 0.8, 1.0)]
    return [Axis("delay_ms", _DELAYS_MS, 0.0), Axis("mass_factor", (0.6, 0.8, 1.0, *heavier), 1.0)]
