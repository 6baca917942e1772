"""Measuring on a microcontroller that runs the HIL firmware, by its cycle counter."""

from dataclasses import replace

from flightrt.control.timing import Timing
from flightrt.firmware_interface.hil.host import time_on_board
from flightrt.hw_profiles.board import Board, find_board
from flightrt.latency.absent_board import estimate_board
from flightrt.latency.results import TargetResults, measured, spread_of
from flightrt.latency.variants import PolicyVariants
from flightrt.latency.workload import Workload

_EMULATED_BOARD = "crazyflie"  # the firmware is for its STM32F405


def measure_on_port(
    variants: PolicyVariants, port: str, wanted: Board | None, timing: Timing, duration_s: float
) -> TargetResults:
    precision = variants.precision
    work = Workload.of(variants.require_graphs()[precision])
    times = time_on_board(port, variants.policy, max(round(duration_s * timing.rate_hz), 1))
    if not times.measured:
        target_results = estimate_board(variants, wanted or find_board(_EMULATED_BOARD), timing)
        note = f"What answers on {port} is an emulator, whose cycle counter is no measurement. These are estimates."
        return replace(target_results, notes=[note, *target_results.notes])

    method = "p99.9 by the board's cycle counter, of"
    results = [
        measured("c", precision, f"{method} the network", timing, spread_of(times.network_ns), work=work),
        measured("c-tick", precision, f"{method} the network with the flight law", timing, spread_of(times.tick_ns)),
    ]
    target, notes = times.board, ["The HIL firmware does nothing else. A flight firmware's interrupts add to the time."]
    if wanted and times.board.split()[0] in wanted.title:
        target = wanted.name
    elif wanted:
        notes.append(f"That chip does not identify itself as the one on a {wanted.title}. The figures are its own.")
    return TargetResults(target, f"{times.board}, on {port}", results, notes)
