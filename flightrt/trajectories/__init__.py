"""Paths that a user asks for: timed points, waypoints, their CSV files, and the named curves."""
