"""A trajectory as the task of an evaluation: the path of each seed, and the part of it that is scored."""

from dataclasses import dataclass, replace

import numpy as np

from flightrt.control.follower import KNOT_S
from flightrt.control.path_knots import goals_w, knots_of
from flightrt.control.path_limits import LinkLimits, lengths
from flightrt.control.path_plan import PlannedPath, check_speed, plan_path
from flightrt.control.route_config import RouteConfig
from flightrt.control.route_options import read_path_file
from flightrt.errors import InputError
from flightrt.flight.config import FlightConfig
from flightrt.sim_bridge.scenario import TARGET_W
from flightrt.sim_bridge.sim_link import bounds_around
from flightrt.trajectories import curves
from flightrt.trajectories.trajectory import Trajectory
from flightrt.vehicle.airframe import Airframe

HOVER_S = 3.0
"""At the path's start, so that nothing of the way there is left in the score."""
EIGHT_UNSCORED_S = 3.0
_RUN_OUT_S = 2.0  # of a named curve past its score, in which the vehicle slows to rest
_AT_REST_M_S = 0.002
_SPARE_S = 5.0  # for the way from a spawn


@dataclass(frozen=True)
class ScoredPath:
    route: RouteConfig
    rows: range
    """Of its table."""

    @property
    def most_cut_m(self) -> float:
        """How far the set-point itself goes from the path as it was given, while that is scored."""
        assert self.route.path
        cuts_w = goals_w(self.route.path) - self.route.path.positions_w
        return float(lengths(cuts_w[self.rows.start : self.rows.stop].T).max())

    def flown_by(self, config: FlightConfig) -> FlightConfig:
        return replace(config, route=self.route, duration_s=round(self.route.finishing_s(TARGET_W) + _SPARE_S))


@dataclass(frozen=True)
class Course:
    name: str
    """A named curve's, or a file's."""
    airframe: Airframe
    speed: float
    fixed: ScoredPath | None
    """None for a curve that each seed draws anew."""

    @staticmethod
    def load(name: str, airframe: Airframe, speed: float, seeds: range) -> Course:
        """Refuses one that the airframe cannot fly on any of `seeds`, before anything has flown."""
        check_speed(speed)
        if name not in curves.CURVES:
            return Course(name, airframe, speed, _file_path(read_path_file(name), airframe, speed))
        course = Course(name, airframe, speed, None)
        if np.array_equal(curves.named_curve(name, 0)[1], curves.named_curve(name, 1)[1]):
            return replace(course, fixed=course.on(0))
        for seed in seeds:
            try:
                course.on(seed)
            except InputError as error:
                raise InputError(f"On seed {seed}, {error.cause}", error.remedy) from None
        return course

    def on(self, seed: int) -> ScoredPath:
        if self.fixed:
            return self.fixed
        times_s, positions_w = curves.named_curve(self.name, seed, curves.DURATION_S + _RUN_OUT_S)
        placed_w = positions_w + np.array([*TARGET_W])
        given = Trajectory(times_s, placed_w, name=self.name, where=lambda index: f"{times_s[index]:.2f} s")
        start_s = EIGHT_UNSCORED_S * self.name.startswith("eight")
        # Where the start is scored, the clock does not wait for the vehicle to get under way.
        path = plan_path(given, self.airframe, LinkLimits(), self.speed, waits=start_s > 0)
        return _scored(path, start_s / self.speed, curves.DURATION_S / self.speed)


def _file_path(given: Trajectory, airframe: Airframe, speed: float) -> ScoredPath:
    """As `flightrt run` flies it, and scored until both its time is up and its goal has come to rest."""
    path = plan_path(given, airframe, LinkLimits(), speed, waits=True)
    moving = np.flatnonzero(lengths(np.diff(goals_w(path), axis=0).T) > _AT_REST_M_S * KNOT_S)
    given_s = 0.0 if given.times_s is None else float(given.times_s[-1]) / speed
    return _scored(path, 0.0, max(given_s, (int(moving.max(initial=0)) + 1) * KNOT_S))


def _scored(path: PlannedPath, start_s: float, end_s: float) -> ScoredPath:
    hovering = round(HOVER_S / KNOT_S)
    route = RouteConfig.along(_after_hover(path, hovering))
    bounds_around(route)
    return ScoredPath(route, range(hovering + round(start_s / KNOT_S), hovering + round(end_s / KNOT_S)))


def _after_hover(path: PlannedPath, rows: int) -> PlannedPath:
    knots = knots_of(path)
    hover = np.zeros((rows, 1), knots.dtype)
    for name in ("position_w", "cut_w", "heading_rad"):
        hover[name] = knots[name][0]
    follower = replace(path.follower, last_row=path.follower.last_row + rows, is_waiting=True)
    return replace(path, table=np.vstack([hover.view(np.float32), path.table]), follower=follower)
