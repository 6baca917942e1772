"""Seeing a flight, in a window or as frames. All drawing is done in child processes."""
