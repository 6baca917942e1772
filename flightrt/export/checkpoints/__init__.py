"""Saved checkpoints, read as plain data."""
