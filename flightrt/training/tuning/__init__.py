"""Tuning in four stages: calibration, search, validation and benchmark."""
