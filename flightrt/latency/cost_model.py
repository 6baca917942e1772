"""An estimate of the time that a network takes on a board that is not here. docs/profiling.md explains it.

The work is first counted, by an emulator or else from the layers' sizes: in ideal Cortex-M4 cycles for a
microcontroller, which know no wait states, and in NEON instructions for a Linux board. Published times then say
how many real cycles one of those takes.
"""

from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from flightrt.hw_profiles.board import Board, Core
from flightrt.latency.workload import Workload


@dataclass(frozen=True)
class Published:
    """A time that others measured, for one evaluation of a float32 network.

    The model is fitted on `RLTOOLS`, and tested on `MLPERF_TINY`.
    """

    board: str
    core: Core
    clock_hz: float
    widths: tuple[int, ...]
    time_us: float

    @property
    def cycles_per_mac(self) -> float:
        return self.time_us * 1e-6 * self.clock_hz / sum(a * b for a, b in pairwise(self.widths))


# The optimised kernels in rl-tools/media, microcontroller_inference.png. The ESP32 is not marked as an S3,
# and its clock is assumed.
_ACTOR = (13, 64, 64, 4)
RLTOOLS = (
    Published("Crazyflie", "cortex-m4", 168e6, _ACTOR, 293),
    Published("Pixhawk 6C", "cortex-m7", 480e6, _ACTOR, 53),
    Published("Teensy 4.1", "cortex-m7", 600e6, _ACTOR, 41),
    Published("ESP32", "xtensa-lx7", 240e6, _ACTOR, 333),
)

# Anomaly detection in mlcommons/tiny_results_v1.2 (Bosch) and tiny_results_v0.5 (Latent AI).
_AUTOENCODER = (640, 128, 128, 128, 128, 8, 128, 128, 128, 128, 640)
MLPERF_TINY = (
    Published("PSoC 62", "cortex-m4", 150e6, _AUTOENCODER, 16_775),
    Published("STM32H7A3", "cortex-m7", 280e6, _AUTOENCODER, 5_230),
)
RASPBERRY_PI_4 = Published("Raspberry Pi 4", "cortex-a72", 1.5e9, _AUTOENCODER, 168)

# RLtools 2.2.1's own code under our emulator's cycle count: on 18-64-64-4, and on 22-256-256-4.
RLTOOLS_IDEAL_CYCLES_PER_MAC = 28_700 / 5_504
RLTOOLS_LARGE_IDEAL_CYCLES_PER_MAC = 353_000 / 72_192


@dataclass(frozen=True)
class LatencyEstimate:
    time_us: float
    low_us: float
    high_us: float
    basis: str
    """How it was made, as a phrase."""


@dataclass(frozen=True)
class _Kernels:
    """What generated code takes for each part of a workload, fitted to the emulator's counts."""

    float_mac: float
    int8_mac: float
    output: float
    operation: float

    def count(self, work: Workload) -> float:
        dense = (
            layer.size * (self.int8_mac if layer.int8 else self.float_mac) + layer.outputs * self.output
            for layer in work.layers
        )
        return sum(dense) + work.operations * self.operation


_C_KERNELS = {
    "cortex-m4": _Kernels(3.3, 1.2, 0, 2.9),
    "cortex-m7": _Kernels(4.3, 1.2, 0, 2.9),
    "portable": _Kernels(4.6, 3.4, 7, 2.7),
}
_NEON = _Kernels(0.43, 0.42, 5, 0.26)
_NEON_DOT = _Kernels(0.43, 0.175, 5, 0.26)


@dataclass(frozen=True)
class Pace:
    """Real cycles for each unit that was counted."""

    low: float
    likely: float
    high: float
    source: str


def _fitted(core: Core, low: float, margin: float, source: str) -> Pace:
    likely = fmean(point.cycles_per_mac for point in RLTOOLS if point.core == core) / RLTOOLS_IDEAL_CYCLES_PER_MAC
    return Pace(low, likely, margin * likely, source)


def _beside_pi_4(ratio: float, issue_width: int, source: str) -> Pace:
    likely = ratio * RASPBERRY_PI_4.cycles_per_mac / _NEON.float_mac
    # The published figure is a mean in a hot loop. Once a tick, the caches are cold.
    return Pace(1 / issue_width, likely, 3 * likely, source)


_PI_4 = "MLPerf Tiny's published time on a Raspberry Pi 4"
_OTHER_CORE = f"{_PI_4} and an assumed ratio between the cores; uncalibrated"
# The low ends are what the core could do with no wait at all. A margin of 1.3 covers the error on MLPerf Tiny.
PACES: dict[Core, Pace] = {
    "cortex-m4": _fitted("cortex-m4", 1.0, 1.3, "RLtools' published time on a Crazyflie"),
    "cortex-m7": _fitted("cortex-m7", 0.5, 1.3, "RLtools' published times on a Pixhawk 6C and a Teensy 4.1"),
    "xtensa-lx7": _fitted("xtensa-lx7", 1.0, 2.0, "RLtools' published time on an ESP32; uncalibrated for the S3"),
    "other-microcontroller": Pace(1.0, 3.0, 50.0, "a guess, whose high end is a core with no FPU; uncalibrated"),
    "cortex-a53": _beside_pi_4(2.0, 2, _OTHER_CORE),
    "cortex-a55": _beside_pi_4(1.7, 2, _OTHER_CORE),
    "cortex-a57": _beside_pi_4(1.1, 3, _OTHER_CORE),
    "cortex-a72": _beside_pi_4(1.0, 3, _PI_4),
    "cortex-a76": _beside_pi_4(0.65, 4, _OTHER_CORE),
    "cortex-a78ae": _beside_pi_4(0.65, 4, _OTHER_CORE),
}
_PYTHON_CALL_CYCLES = Pace(300, 8_000, 40_000, "assumed from x86-64, from a hot loop to cold caches")


def count_from_sizes(work: Workload, board: Board) -> float:
    if board.is_microcontroller:
        return _C_KERNELS[board.c_core].count(work)
    return (_NEON_DOT if board.has_dot_product else _NEON).count(work)


def estimate(work: Workload, board: Board, emulated: float | None = None) -> LatencyEstimate:
    """`emulated` is an emulator's count, in the unit that suits the board."""
    count = count_from_sizes(work, board) if emulated is None else emulated
    pace, call = PACES[board.core], Pace(0, 0, 0, "") if board.is_microcontroller else _PYTHON_CALL_CYCLES
    unit = "ideal cycles" if board.is_microcontroller else "NEON instructions"
    origin = "reckoned from the layers' sizes" if emulated is None else "counted under an emulator"
    cycle_us = 1e6 / board.clock_hz
    return LatencyEstimate(
        (count * pace.likely + call.likely) * cycle_us,
        (count * pace.low + call.low) * cycle_us,
        (count * pace.high + call.high) * cycle_us,
        f"{count:,.0f} {unit} {origin}, scaled by {pace.source}",
    )
