"""Times for waypoints, and the minimum-snap curve through them."""

import numpy as np
from numpy.typing import NDArray

from flightrt.trajectories.trajectory import Curve, Floats

_CORRIDOR_M = 0.1  # about how far the curve may swing out from the straight legs
_SAME_M = 1e-4
_PIECES_S = (0.8, 0.6, 0.45, 0.3, 0.2, 0.1)


def distinct(points: Floats) -> NDArray[np.bool_]:
    """Which of them do not just repeat the one before."""
    steps = np.diff(points, axis=0, prepend=np.inf)
    return np.asarray(np.linalg.norm(steps, axis=1) > _SAME_M)


def minimum_snap(points: Floats, speed_m_s: float, acceleration_m_s2: float) -> tuple[Curve, Floats]:
    """From rest, through each of the `distinct` points, to rest. Gives the curve, and the time of each.

    Such a curve swings far out from a long leg, or if its times do not suit it. So the legs are cut into pieces,
    and those are timed as a vehicle would fly them that slows for each corner. A radian of heading counts as a metre.
    """
    from scipy.interpolate import make_interp_spline

    legs = np.diff(points, axis=0)
    lengths_m = np.linalg.norm(legs, axis=1)
    speeds2 = _squared_speeds(legs / lengths_m[:, None], lengths_m, speed_m_s, acceleration_m_s2)
    entry, leaving = speeds2[:-1] ** 0.5, speeds2[1:] ** 0.5
    peak = ((speeds2[:-1] + speeds2[1:]) / 2 + acceleration_m_s2 * lengths_m).clip(max=speed_m_s**2) ** 0.5
    rising_s, falling_s = (peak - entry) / acceleration_m_s2, (peak - leaving) / acceleration_m_s2
    cruising_s = (lengths_m - (peak + entry) / 2 * rising_s - (peak + leaving) / 2 * falling_s) / peak
    lasts_s = rising_s + cruising_s + falling_s
    starts_s = np.append(0.0, lasts_s.cumsum())

    def pieces(longest_s: float, share: float) -> tuple[Floats, Floats]:
        """The time and the place of that share of the way through each."""
        counts = np.ceil(lasts_s / longest_s).astype(int)
        leg = np.arange(len(legs)).repeat(counts)
        into_s = (np.arange(len(leg)) - (counts.cumsum() - counts)[leg] + share) * (lasts_s / counts)[leg]
        slower_s2 = (rising_s[leg] - into_s).clip(0.0) ** 2 - rising_s[leg] ** 2
        slower_s2 -= (into_s - (lasts_s - falling_s)[leg]).clip(0.0) ** 2
        along = (peak[leg] * into_s + slower_s2 * acceleration_m_s2 / 2) / lengths_m[leg]
        return starts_s[leg] + into_s, points[leg] + legs[leg] * along[:, None]

    at_rest = [(order, np.zeros(4)) for order in (1, 2, 3)]
    for longest_s in _PIECES_S:
        (times_s, places), (middles_s, middles) = pieces(longest_s, 0.0), pieces(longest_s, 0.5)
        times_s, places = np.append(times_s, starts_s[-1]), np.vstack([places, points[-1:]])
        curve = make_interp_spline(times_s, places, k=7, bc_type=(at_rest, at_rest))
        if np.linalg.norm(curve(middles_s) - middles, axis=1).max() <= _CORRIDOR_M:
            break
    return curve, starts_s


def _squared_speeds(directions: Floats, lengths_m: Floats, speed_m_s: float, acceleration_m_s2: float) -> Floats:
    """At each waypoint: as high as its corner allows, and as can be reached from those on both sides."""
    turns = np.diff(directions, axis=0)
    bends = np.linalg.norm(turns, axis=1) + 1e-9  # 2 for a reversal
    shorter_m = np.minimum(lengths_m[:-1], lengths_m[1:])
    radii_m = np.minimum(shorter_m / bends, 4 * _CORRIDOR_M / bends**2)
    speeds2 = np.pad(acceleration_m_s2 * radii_m * (1 - bends**2 / 4), 1).clip(0.0, speed_m_s**2)
    gained2 = 2 * acceleration_m_s2 * np.append(0.0, lengths_m.cumsum())
    speeds2 = np.minimum.accumulate(speeds2 - gained2) + gained2
    speeds2 = np.minimum.accumulate((speeds2 + gained2)[::-1])[::-1] - gained2
    return np.asarray(speeds2.clip(0.0))
