"""How closely a converted graph must agree with what it was converted from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4
"""As a share of the largest action or of 1, whichever is more."""


def distance(actions: NDArray[Any], expected: NDArray[Any]) -> float:
    """The worst difference, in the unit of `TOLERANCE`. Each row is one action."""
    if actions.shape != expected.shape or not (np.isfinite(actions).all() and np.isfinite(expected).all()):
        return np.inf
    actions, expected = np.atleast_1d(actions, expected)
    size = np.maximum(1, np.abs(expected).max(axis=-1, keepdims=True))
    return float((np.abs(actions - expected) / size).max())
