"""The one place that holds the version. The build reads it here."""

import time

__version__ = "0.2.0"

IMPORTED_NS = time.time_ns()
"""A source file that has changed since then may be of another version than the one that is running."""
