"""A figure-eight of any size and speed, which comes up to speed and to rest by itself."""

import math
from dataclasses import dataclass

import numpy as np

import flightrt
from flightrt.trajectories.curves import ramped

RAMP_S = 4.0


@dataclass(frozen=True)
class FastEight:
    speed_m_s: float
    acceleration_m_s2: float
    """These two are its peaks."""
    laps: int = 3

    @property
    def rad_s(self):
        return self.acceleration_m_s2 / self.speed_m_s * math.sqrt(2) / (17 / 8)

    @property
    def duration_s(self):
        return self.laps * math.tau / self.rad_s + RAMP_S

    def trajectory(self, centre_w, facing=False):
        times_s = np.arange(0, self.duration_s, 0.01)
        clock_s = ramped(times_s, RAMP_S) - ramped((times_s - self.duration_s + RAMP_S).clip(0), RAMP_S)
        angle, half_m = self.rad_s * clock_s, self.speed_m_s / math.sqrt(2) / self.rad_s
        offsets_w = np.column_stack([np.sin(angle), np.sin(2 * angle) / 2, 0 * angle]) * half_m
        headings_rad = np.arctan2(np.cos(2 * angle), np.cos(angle)) if facing else None
        return flightrt.Trajectory(times_s, offsets_w + np.array([*centre_w]), headings_rad)
