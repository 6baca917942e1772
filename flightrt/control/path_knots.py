"""A planned path's table, read by the names of a `Knot`'s fields."""

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from flightrt.control.follower import Knot
from flightrt.control.path_plan import PlannedPath
from flightrt.tracing.records import struct_type


def knots_of(path: PlannedPath) -> np.ndarray:
    """A view of its table, with a record for each row."""
    knots: np.ndarray = path.table.view(np.dtype(struct_type(Knot())))
    return knots[:, 0]


def goals_w(path: PlannedPath) -> np.ndarray:
    """Where the path as it was given is at each knot, corners and all."""
    cuts_w: np.ndarray = structured_to_unstructured(knots_of(path)["cut_w"])
    return np.asarray(path.positions_w + cuts_w)
