"""From a user's options to a route: one place, a figure, or a planned path."""

import math
import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path

import numpy as np

from flightrt.control.path_limits import LinkLimits
from flightrt.control.path_plan import check_speed, plan_path
from flightrt.control.route import RAMP_S
from flightrt.control.route_config import FigureEight, RouteConfig, parse_place
from flightrt.errors import InputError
from flightrt.trajectories import curves
from flightrt.trajectories.csv_file import read_trajectory
from flightrt.trajectories.trajectory import MAX_DURATION_S, Floats, Trajectory
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Vec3

type Places = str | Sequence[float] | Sequence[str | Sequence[float]]
type PathSource = str | os.PathLike[str] | Trajectory


def choose_route(
    airframe: Airframe,
    link: LinkLimits,
    home_w: Vec3 | None,
    duration_s: float,
    seed: int,
    *,
    goto: Places | None,
    figure_eight: bool,
    circle: bool,
    size: float | None,
    period: float | None,
    trajectory: PathSource | None,
    speed: float | None,
) -> RouteConfig | None:
    """None for a plain hover. A circle or a named curve lies around `goto`, or else around `home_w`, if any."""
    places = _places(goto)
    is_tour = len(places) > 1 or any(len(place) > 3 for place in places)
    kinds = {"--figure-eight": figure_eight, "--circle": circle, "--trajectory": trajectory is not None}
    kinds["--goto with a heading or several places"] = is_tour
    if len(chosen := [name for name, is_given in kinds.items() if is_given]) > 1:
        raise InputError(f"{chosen[0]} and {chosen[1]} are two different routes", "Give one of them")
    if (size, period) != (None, None) and not (figure_eight or circle):
        raise InputError("--size and --period belong to --figure-eight or --circle", "Add one, or leave them out")
    if figure_eight or not chosen:
        if speed is not None:
            raise InputError("--speed belongs to a trajectory, a circle or several waypoints", "Leave it out")
        return RouteConfig.parse(places[0] if places else None, figure_eight, size, period)

    def around_centre(times_s: Floats, positions_w: Floats, name: str) -> Trajectory:
        if not (centre_w := places[0] if places else home_w):
            raise InputError(f"On a link of your own, {name} needs a centre", "Give it with --goto")
        return Trajectory(times_s, positions_w + np.array([*centre_w]), name=name, where=_in_seconds)

    check_speed(speed := 1.0 if speed is None else speed)
    if circle:
        shape = FigureEight.of(size, period)
        if not (lasts_s := (max(duration_s, 0.0) + RAMP_S) * speed) <= MAX_DURATION_S:
            raise InputError(f"A circle lasts {MAX_DURATION_S / 3600:g} hours at most", "Give a shorter --duration")
        given = around_centre(*curves.circle(shape.size_m, shape.period_s, RAMP_S, lasts_s), "the circle")
    elif isinstance(trajectory, str) and trajectory in curves.CURVES:
        given = around_centre(*curves.named_curve(trajectory, seed), trajectory)
    elif trajectory is None:
        given = _tour(places)
    elif places:
        raise InputError("--goto would be ignored, since the trajectory has its own places", "Leave it out")
    else:
        given = trajectory if isinstance(trajectory, Trajectory) else read_path_file(trajectory)
    return RouteConfig.along(plan_path(given, airframe, link, speed, waits=True), is_endless=circle)


def _in_seconds(index: int) -> str:
    return f"{index * curves.STEP_S:.2f} s"


def read_path_file(source: object) -> Trajectory:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The trajectory is a {type(source).__name__}", "Give a flightrt.Trajectory, or a file's path")
    if not (path := Path(source)).suffix and not os.path.lexists(path):
        names = ", ".join(curves.CURVES)
        raise InputError(f"There is no curve or file named {source}", f"Give a CSV file, or one of: {names}")
    return read_trajectory(path)


def _places(goto: Places | None) -> list[tuple[float, ...]]:
    if goto is None:
        return []
    is_several = isinstance(goto, list | tuple | np.ndarray) and not any(isinstance(part, Real) for part in goto)
    if is_several and len(goto) == 3 and all(isinstance(part, str) and "," not in part for part in goto):
        is_several = False  # three numbers, as text
    return [parse_place(given, may_have_heading=True) for given in (goto if is_several else [goto])]


def _tour(places: list[tuple[float, ...]]) -> Trajectory:
    """A place with no heading keeps the one before, or else takes the first that is given."""
    headings = [place[3] for place in places if len(place) > 3]
    if any(abs(heading) > math.tau for heading in headings):
        raise InputError("A heading in --goto is over a whole turn", "Give it in radians")
    held = headings[:1]
    for place in places if headings else ():
        held.append(place[3] if len(place) > 3 else held[-1])
    positions_w, where = [place[:3] for place in places], lambda index: f"waypoint {index + 1}"
    if len(places) == 1:  # to go there, and face that way
        return Trajectory([0, curves.STEP_S], positions_w * 2, held, name="one waypoint", where=where)
    return Trajectory(None, positions_w, held[1:] or None, name=f"{len(places)} waypoints", where=where)
