"""Flying the simulator from a board, or from an emulated one."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.graph import Graph
from flightrt.control.compiled import STAGES
from flightrt.control.law import LawShape
from flightrt.control.path_plan import PlannedPath
from flightrt.embedded.image import Image
from flightrt.embedded.path_table import require_room
from flightrt.embedded.timing import measure
from flightrt.errors import InputError
from flightrt.files import write_file
from flightrt.firmware_interface.hil.cross_check import CrossCheckedBoard, Differences
from flightrt.firmware_interface.hil.emulated import EmulatedBoard, EmulatedPort
from flightrt.firmware_interface.hil.firmware import build_firmware, core_for
from flightrt.firmware_interface.hil.host import BoardPort
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.flight.summary import FlightSummary, summarize
from flightrt.hw_profiles.board import Board
from flightrt.latency.cost_model import estimate
from flightrt.latency.workload import Workload
from flightrt.policies.policy import Policy
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.histogram import Percentiles
from flightrt.runtime.injection import SPELL_NS, Kind
from flightrt.runtime.realtime import on_signals
from flightrt.vehicle.airframe import Airframe
from flightrt.workflows.compile import estimated_sizes

MAX_DIFFERENCE = 1e-5
_EMULATOR_START_S = 60.0
_PATH_STAGES = ("advance_path", "read_path", "follow_path")
_REQUEST_LOOP_BYTES = 4_000


@dataclass(frozen=True)
class BoardReport:
    name: str
    basis: str
    """Of the times: "measured" by the board's cycle counter, or "estimated"."""
    network_us: Percentiles
    differences: Differences
    repeats: int
    damaged_frames: int
    resets: int
    ticks_per_s: float
    """Of wall time."""


def firmware_for(
    policy: Policy, board: Board, airframe: Airframe, path: PlannedPath | None = None
) -> tuple[Graph, Image]:
    if not board.is_microcontroller:
        raise InputError(f"{board.name} is a Linux computer, and takes no firmware", "Use `flightrt run` on it")
    graph, contract = import_graph(policy.model), policy.require_contract()
    contract.check_airframe(airframe)
    if path:
        other_bytes = estimated_sizes(graph, board, True, True)[0] + _REQUEST_LOOP_BYTES
        require_room(path, board.name, board.flash_bytes or 0, other_bytes)
    return graph, build_firmware(policy.model, graph, LawShape(contract, airframe.rotor_count), board, path=path)


def write_image(
    policy: Policy, board: Board, airframe: Airframe, path: Path, planned: PlannedPath | None = None
) -> int:
    """Gives its size."""
    if path.suffix not in (".bin", ".elf"):
        raise InputError(f"The image {path} does not end in .bin or .elf", "Give --write-image a name such as hil.bin")
    if board.core != "cortex-m4":
        raise InputError(
            f"There is no port for {board.name}, only for the STM32F405", "docs/embedded.md says how to add one"
        )
    _, image = firmware_for(policy, board, airframe, planned)
    write_file(path, image.elf if path.suffix == ".elf" else image.binary)
    return image.flash_bytes


def modelled_costs_s(graph: Graph, image: Image, board: Board) -> dict[str, float]:
    """What each part of a tick is estimated to take on `board`."""
    emulator, work = EmulatedBoard(image, core_for(board), {}).emulator, Workload.of(graph)
    emulator.run()
    memory = image.symbols["controller"]
    costs_s = {"policy_infer": estimate(work, board).time_us / 1e6}
    stages = [symbol for stage in (*STAGES, *_PATH_STAGES) if (symbol := f"policy_{stage}") in image.symbols]
    for symbol in stages:  # no loop depends on the data, so any memory will do for the arguments
        emulator.write(image.symbols["stack_end"], 4 * memory.to_bytes(4, "little"))  # those after the fourth
        cycles = measure(emulator, partial(emulator.call, symbol, *[memory] * 4)).cycles
        costs_s[symbol] = estimate(work, board, cycles).time_us / 1e6
    return costs_s


def fly_on_board(
    policy: Policy, config: FlightConfig, board: Board, port: str | None
) -> tuple[FlightSummary, BoardReport]:
    """In lockstep: the plant waits for each answer, and then takes it as late as the board says that it was."""
    assert config.actor is not None
    if len(config.injections) > 1 or any(
        injection.kind not in (Kind.STALL, Kind.HANG) for injection in config.injections
    ):
        raise InputError("A board's actor can only be made late, once", "Give --inject stall@SECONDS or hang@SECONDS")
    late = range(0)
    for injection in config.injections:
        late = range(injection.at_ns, injection.at_ns + SPELL_NS if injection.kind is Kind.STALL else 2**62)

    path, rotors = config.route.path if config.route else None, config.airframe.rotor_count
    with ExitStack() as stack:
        if port is None:
            graph, image = firmware_for(policy, board, config.airframe, path)
            emulated = stack.enter_context(
                closing(EmulatedPort(image, core_for(board), modelled_costs_s(graph, image, board)))
            )
            other_end = stack.enter_context(closing(BoardPort(emulated.port, policy, rotors, _EMULATOR_START_S, path)))
        else:
            other_end = stack.enter_context(closing(BoardPort(port, policy, rotors, path=path)))
        clock = VirtualClock()
        simulator = config.simulator()
        checked = CrossCheckedBoard(simulator, other_end, config.actor.backend, clock, config.timing, late)
        flight = Flight(config, clock, link=checked, runner=checked, simulator=simulator)
        checked.attach(flight.law, flight.settings, path)
        stack.enter_context(on_signals(flight.loop.stop))
        started_s = time.monotonic()
        outcome = flight.fly()
        ticks_per_s = outcome.statistics.ticks / (time.monotonic() - started_s)

    differences = checked.differences
    if not outcome.failure and (max(differences.action, differences.command) > MAX_DIFFERENCE or differences.decisions):
        outcome = replace(outcome, failure="the board's answers differ from the host's")
    report = BoardReport(
        other_end.name if port else f"an emulated {board.title}",
        "measured" if other_end.is_real else "estimated",
        checked.network_time.percentiles(),
        differences,
        other_end.repeats,
        other_end.damaged,
        other_end.resets,
        ticks_per_s,
    )
    return replace(summarize(config, outcome, checked.place, lockstep=True), backend="c"), report
