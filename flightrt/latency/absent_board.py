"""What can be said of a board that is not here: an estimate, from an emulator's count where one can be had."""

from dataclasses import dataclass, replace

import numpy as np

from flightrt.compiler.c.network import emit_network
from flightrt.compiler.graph import Graph
from flightrt.control.timing import Timing
from flightrt.embedded import require_embedded
from flightrt.embedded.cycles import EmulatedNetwork
from flightrt.errors import InputError
from flightrt.hw_profiles.board import Board
from flightrt.latency.fit import fit
from flightrt.latency.neon import INSTRUCTION_BYTES, run_neon, target_of
from flightrt.latency.results import BUDGET_US, Result, TargetResults
from flightrt.latency.variants import PolicyVariants
from flightrt.latency.workload import Workload

_MOST_EMULATED_MACS = 2**18  # a few seconds' worth
_CODE_BYTES, _STACK_BYTES = 4000, 200  # about what a three-layer actor has


@dataclass(frozen=True)
class _Count:
    flash_bytes: int
    ram_bytes: int
    instructions: int | None = None
    emulated: int | None = None


def estimate_board(variants: PolicyVariants, board: Board, timing: Timing) -> TargetResults:
    results, notes = [], []
    for precision, graph in variants.require_graphs().items():
        count = _reckon(graph, board)
        if not board.is_microcontroller or board.c_core != "portable":
            try:
                count = _emulate(graph, board, count)
            except InputError as error:
                notes = [f"No emulator ran the code: {error.cause}. {error.remedy}."]
        results.append(_result(graph, precision, board, timing, count))
    return TargetResults(
        board.name, f"{board.description}; not present", results, [*_caveats(board), *notes, *board.notes]
    )


def _reckon(graph: Graph, board: Board) -> _Count:
    work = Workload.of(graph)
    constant_bytes, ram_bytes = work.constant_bytes, round(work.working_bytes)
    # The generated C knows better, but is not worth writing out for weights that flash cannot hold.
    if board.is_microcontroller and constant_bytes <= 2 * (board.flash_bytes or 0):
        network = emit_network(graph, "policy", board.c_core)
        constant_bytes, ram_bytes = network.constant_bytes, network.ram_bytes
    return _Count(constant_bytes + _CODE_BYTES, ram_bytes + _STACK_BYTES)


def _emulate(graph: Graph, board: Board, sizes: _Count) -> _Count:
    if graph.multiply_accumulates > _MOST_EMULATED_MACS:
        raise InputError("the network is too large", "At this size the layers' sizes tell as much")
    require_embedded("unicorn")
    if not board.is_microcontroller:
        _, executed = run_neon(graph, np.ones(graph.observation.size, np.float32), target_of(board))
        instructions = len(executed) // INSTRUCTION_BYTES
        return replace(sizes, instructions=instructions, emulated=instructions)
    network = EmulatedNetwork.compile(graph, board.c_core)
    cost = network.worst_case()
    return _Count(
        network.image.flash_bytes, network.image.ram_bytes + network.stack_bytes, cost.instructions, cost.cycles
    )


def _result(graph: Graph, precision: str, board: Board, timing: Timing, count: _Count) -> Result:
    judged = fit(graph, board, count.flash_bytes, count.ram_bytes, timing.rate_hz, count.emulated)
    guess = judged.estimate
    has_room = all(limit.fits for limit in (judged.flash, judged.ram) if limit)
    return Result(
        "c" if board.is_microcontroller else "native",
        precision,
        "estimated",
        round(guess.time_us, 1),
        guess.time_us <= BUDGET_US and has_room,
        (round(guess.low_us, 1), round(guess.high_us, 1)),
        guess.basis,
        judged.max_rate_hz,
        judged.time,
        judged.flash,
        judged.ram if board.is_microcontroller or not has_room else None,
        instructions=count.instructions,
    )


def _caveats(board: Board) -> list[str]:
    if board.is_microcontroller:
        return [
            "The estimate is for the network alone, with no interrupts. flightrt compile adds the flight law's "
            "memory, and --port measures on the board."
        ]
    return [
        "The estimate is for one call from Python, and leaves out the system's own delays, which can reach "
        "milliseconds without real-time priority. To measure, run this on the board or pass --ssh HOST."
    ]
