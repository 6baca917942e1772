"""A policy as C for a board, with what it will cost there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flightrt.compiler.c.network import emit_network
from flightrt.compiler.c.text import check_name
from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.graph import Graph
from flightrt.control.law import LawShape
from flightrt.control.law_config import LawConfig
from flightrt.control.path_limits import LinkLimits
from flightrt.control.path_plan import PlannedPath
from flightrt.control.route_options import choose_route
from flightrt.control.suitability import require_suitable
from flightrt.control.timing import Timing
from flightrt.embedded.cycles import ENTRY, LINKER_SCRIPT
from flightrt.embedded.path_table import MAX_TABLE_BYTES, require_room
from flightrt.embedded.sources import BANNER, law_files, law_sources, network_files, network_sources
from flightrt.embedded.toolchain import build, find_toolchain
from flightrt.errors import InputError
from flightrt.files import check_writable, write_files
from flightrt.hw_profiles.board import Board
from flightrt.latency.fit import Fit, fit
from flightrt.policies.contract import pid_contract
from flightrt.policies.policy import Policy
from flightrt.runtime.actor import Actor
from flightrt.vehicle.airframe import BUILT_IN, Airframe, find_airframe
from flightrt.vehicle.geometry import Vec3

# Without a cross-compiler: generous figures for all that is not the network's tables.
_NETWORK_CODE_BYTES, _LAW_CODE_BYTES, _LAW_RAM_BYTES = 4_000, 48_000, 2_000
_BYTES_PER_OBSERVED = 48, 12
_FOLLOWER_CODE_BYTES, _FOLLOWER_RAM_BYTES = 10_000, 2_000


@dataclass(frozen=True)
class CompiledPath:
    name: str
    duration_s: float
    table_bytes: int
    start: list[float]
    """From the origin that the firmware gives."""

    @staticmethod
    def of(path: PlannedPath | None) -> CompiledPath | None:
        if path is None:
            return None
        return CompiledPath(path.name, path.duration_s, path.table.nbytes, path.positions_w[0].tolist())


@dataclass(frozen=True)
class Compiled:
    files: list[str]
    precision: str
    has_law: bool
    airframe: str | None
    """The name of the one that the law is for."""
    inertia_estimated: bool
    """The airframe's file gives none."""
    sizes_from: str
    """The cross-compiler that gave the sizes, or "estimate"."""
    fit: Fit
    trajectory: CompiledPath | None = None


def default_airframe(board: Board, trained_on: Airframe | None) -> Airframe | None:
    """The actor's own, unless that is a built-in one which this board is no part of."""
    is_users = trained_on is not None and trained_on.name not in {path.stem for path in BUILT_IN.glob("*.toml")}
    if not board.airframes or is_users or (trained_on and trained_on.name in board.airframes):
        return trained_on
    return find_airframe(board.airframes[0])


def _plan(airframe: Airframe, trajectory: str | None, speed: float | None) -> PlannedPath | None:
    """A named curve lies around the origin."""
    plain: Any = {"goto": None, "figure_eight": False, "circle": False, "size": None, "period": None}
    route = choose_route(airframe, LinkLimits(), Vec3(), 0.0, 0, trajectory=trajectory, speed=speed, **plain)
    return route.path if route else None


def _room_bytes(board: Board) -> int:
    """For constants."""
    if board.flash_bytes:
        return board.flash_bytes if board.flash_free_bytes is None else board.flash_free_bytes
    return board.ram_bytes


def compile_policy(
    policy: Policy,
    board: Board,
    folder: Path,
    name: str,
    timing: Timing,
    airframe: Airframe | None,
    law: LawConfig | None = None,
    trajectory: str | None = None,
    speed: float | None = None,
) -> Compiled:
    check_name(name)
    graph, contract = import_graph(policy.model), policy.contract
    sources, path = network_sources(graph, contract, name, board.c_core), None
    if contract:
        Actor.load(policy, "native").contract.check_rate(timing.rate_hz)
        contract.check_airframe(flown := airframe or default_airframe(board, contract.airframe) or contract.airframe)
        require_suitable(contract, flown, adapts=bool(graph.state.size))
        path, shape = _plan(flown, trajectory, speed), LawShape(contract, flown.rotor_count)
        if path and path.table.nbytes > min(_room_bytes(board), MAX_TABLE_BYTES):  # so no build is needed to tell
            require_room(path, board.name, _room_bytes(board), estimated_sizes(graph, board, True, True)[0])
        sources |= law_sources(shape, bool(graph.state.size), timing, name, flown, law, path)
    elif airframe or law or trajectory is not None or speed is not None:
        policy.require_contract()
    changes = _changes(folder, name, sources)
    sizes_from, flash_bytes, ram_bytes = _sizes(graph, sources, name, board, contract is not None, path)
    if path:
        require_room(path, board.name, _room_bytes(board), flash_bytes - path.table.nbytes)
    write_files(changes)
    verdict = fit(graph, board, flash_bytes, ram_bytes, timing.rate_hz)
    return Compiled(
        [str(folder / file) for file in sources],
        "int8" if graph.quantized else "fp32",
        contract is not None,
        flown.name if contract else None,
        contract is not None and flown.inertia_kg_m2 is None,
        sizes_from,
        verdict,
        CompiledPath.of(path),
    )


def compile_pid(
    folder: Path,
    name: str,
    timing: Timing,
    airframe: Airframe,
    law: LawConfig | None,
    board: Board,
    trajectory: str | None = None,
    speed: float | None = None,
) -> tuple[list[str], CompiledPath | None]:
    """The law with no actor. Gives its files, and the path that is in them."""
    check_name(name)
    require_suitable(None, airframe)
    if path := _plan(airframe, trajectory, speed):
        require_room(path, board.name, _room_bytes(board), _LAW_CODE_BYTES + _FOLLOWER_CODE_BYTES)
    sources = law_sources(LawShape(pid_contract(), airframe.rotor_count), False, timing, name, airframe, law, path)
    write_files(_changes(folder, name, sources))
    return [str(folder / file) for file in sources], CompiledPath.of(path)


def _changes(folder: Path, name: str, sources: dict[str, str]) -> dict[Path, bytes | None]:
    """Earlier files of that name are removed, so that a law is never left beside another's network."""
    paths = [folder / file for file in (*network_files(name), *law_files(name))]
    for path in paths:
        if check_writable(path).exists() and path.read_bytes()[: len(BANNER)] != BANNER.encode():
            raise InputError(
                f"{path} exists, and flightrt did not write it", "Give -o another folder, or --name another name"
            )
    return {path: sources[path.name].encode() if path.name in sources else None for path in paths}


def estimated_sizes(graph: Graph, board: Board, has_law: bool, has_follower: bool) -> tuple[int, int]:
    """Flash and RAM, without a path's table."""
    network = emit_network(graph, "policy", board.c_core)
    flash, ram = (
        has_law * (base + each * graph.observation.size)
        for base, each in zip((_LAW_CODE_BYTES, _LAW_RAM_BYTES), _BYTES_PER_OBSERVED, strict=True)
    )
    return (
        network.constant_bytes + _NETWORK_CODE_BYTES + flash + has_follower * _FOLLOWER_CODE_BYTES,
        network.ram_bytes + ram + 8 * graph.state.size + has_follower * _FOLLOWER_RAM_BYTES,
    )


def _sizes(
    graph: Graph, sources: dict[str, str], name: str, board: Board, has_law: bool, path: PlannedPath | None
) -> tuple[str, int, int]:
    try:
        toolchain = find_toolchain() if board.c_core != "portable" else None
    except InputError:
        toolchain = None
    if toolchain is None:
        flash_bytes, ram_bytes = estimated_sizes(graph, board, has_law, path is not None)
        return "estimate", flash_bytes + (path.table.nbytes if path else 0), ram_bytes

    # The least program that keeps all that a firmware would use.
    law = (
        f"static {name}_controller c; {name}_start(&c, c.settings.target_w); {name}_step(&c, 0, 0, 0);"
        if has_law
        else ""
    )
    law += f"{name}_start_path(&c, c.origin_w); {name}_leave_path(&c, c.origin_w);" if path else ""
    includes = "".join(f'#include "{file}"\n' for file in sources if file.endswith(".h"))
    main = f"{includes}void flightrt_main(void) {{ {name}_self_test(); {law} }}\n"
    image = build(
        sources | {"flightrt-main.c": main},
        LINKER_SCRIPT.replace(ENTRY, "flightrt_main"),
        board.c_core,
        toolchain=toolchain,
    )
    return toolchain.name, image.flash_bytes, image.ram_bytes
