"""A policy as C for a board, with what it will cost there."""

from dataclasses import dataclass
from pathlib import Path

from flightrt.compiler.c.network import emit_network
from flightrt.compiler.c.text import check_name
from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.graph import Graph
from flightrt.control.law import LawShape
from flightrt.control.law_config import LawConfig
from flightrt.control.suitability import require_suitable
from flightrt.control.timing import Timing
from flightrt.embedded.cycles import ENTRY, LINKER_SCRIPT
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

# Without a cross-compiler: generous figures for all that is not the network's tables.
_NETWORK_CODE_BYTES, _LAW_CODE_BYTES, _LAW_RAM_BYTES = 4_000, 30_000, 1_600
_BYTES_PER_OBSERVED = 48, 12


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


def default_airframe(board: Board, trained_on: Airframe | None) -> Airframe | None:
    """The actor's own, unless that is a built-in one which this board is no part of."""
    is_users = trained_on is not None and trained_on.name not in {path.stem for path in BUILT_IN.glob("*.toml")}
    if not board.airframes or is_users or (trained_on and trained_on.name in board.airframes):
        return trained_on
    return find_airframe(board.airframes[0])


def compile_policy(
    policy: Policy,
    board: Board,
    folder: Path,
    name: str,
    timing: Timing,
    airframe: Airframe | None,
    law: LawConfig | None = None,
) -> Compiled:
    check_name(name)
    graph, contract = import_graph(policy.model), policy.contract
    sources = network_sources(graph, contract, name, board.c_core)
    if contract:
        Actor.load(policy, "native").contract.check_rate(timing.rate_hz)
        contract.check_airframe(flown := airframe or default_airframe(board, contract.airframe) or contract.airframe)
        require_suitable(contract, flown, adapts=bool(graph.state.size))
        sources |= law_sources(LawShape(contract, flown.rotor_count), bool(graph.state.size), timing, name, flown, law)
    elif airframe or law:
        policy.require_contract()
    changes = _changes(folder, name, sources)
    sizes_from, flash_bytes, ram_bytes = _sizes(graph, sources, name, board, contract is not None)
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
    )


def compile_pid(folder: Path, name: str, timing: Timing, airframe: Airframe, law: LawConfig | None) -> list[str]:
    """The law with no actor. Gives its files."""
    check_name(name)
    require_suitable(None, airframe)
    sources = law_sources(LawShape(pid_contract(), airframe.rotor_count), False, timing, name, airframe, law)
    write_files(_changes(folder, name, sources))
    return [str(folder / file) for file in sources]


def _changes(folder: Path, name: str, sources: dict[str, str]) -> dict[Path, bytes | None]:
    """Earlier files of that name are removed, so that a law is never left beside another's network."""
    paths = [folder / file for file in (*network_files(name), *law_files(name))]
    for path in paths:
        if check_writable(path).exists() and path.read_bytes()[: len(BANNER)] != BANNER.encode():
            raise InputError(
                f"{path} exists, and flightrt did not write it", "Give -o another folder, or --name another name"
            )
    return {path: sources[path.name].encode() if path.name in sources else None for path in paths}


def _sizes(graph: Graph, sources: dict[str, str], name: str, board: Board, has_law: bool) -> tuple[str, int, int]:
    try:
        toolchain = find_toolchain() if board.c_core != "portable" else None
    except InputError:
        toolchain = None
    if toolchain is None:
        network = emit_network(graph, name, board.c_core)
        flash, ram = (
            has_law * (base + each * graph.observation.size)
            for base, each in zip((_LAW_CODE_BYTES, _LAW_RAM_BYTES), _BYTES_PER_OBSERVED, strict=True)
        )
        return (
            "estimate",
            network.constant_bytes + _NETWORK_CODE_BYTES + flash,
            network.ram_bytes + ram + 8 * graph.state.size,
        )

    # The least program that keeps all that a firmware would use.
    law = (
        f"static {name}_controller c; {name}_start(&c, c.settings.target_w); {name}_step(&c, 0, 0, 0);"
        if has_law
        else ""
    )
    includes = "".join(f'#include "{file}"\n' for file in sources if file.endswith(".h"))
    main = f"{includes}void flightrt_main(void) {{ {name}_self_test(); {law} }}\n"
    image = build(
        sources | {"flightrt-main.c": main},
        LINKER_SCRIPT.replace(ENTRY, "flightrt_main"),
        board.c_core,
        toolchain=toolchain,
    )
    return toolchain.name, image.flash_bytes, image.ram_bytes
