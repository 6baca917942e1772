"""The image: a policy's C, the request loop, and the STM32F405's port."""

import hashlib
import struct
from dataclasses import replace
from pathlib import Path
from string import Template

from onnx import ModelProto

from flightrt.compiler.c.routines import emit_types
from flightrt.compiler.c.text import indent
from flightrt.compiler.graph import Graph
from flightrt.control.law import LawShape
from flightrt.control.path_plan import PlannedPath
from flightrt.control.timing import Timing
from flightrt.embedded.image import Image
from flightrt.embedded.sources import law_sources, network_sources
from flightrt.embedded.toolchain import Toolchain, build
from flightrt.firmware_interface.hil import protocol
from flightrt.hw_profiles.board import Board
from flightrt.tracing.records import struct_type

_C = Path(__file__).parent / "c"
_NAME = "policy"


def start_template(shape: LawShape) -> protocol.Start:
    return protocol.Start(shape.settings(), shape.command())


def _law_and_loop(shape: LawShape, recurrent: bool, path: PlannedPath | None) -> dict[str, str]:
    """The host sends the airframe and the rate, so one image serves all with as many rotors. A path is built in."""
    nameless = path and replace(path, name="")  # so that its file may be renamed after flashing
    law = law_sources(shape, recurrent, Timing(500), _NAME, None, path=nameless)
    records = (
        protocol.Header(),
        protocol.Identity(),
        start_template(shape),
        protocol.Tick(),
        protocol.Answer.blank(shape),
    )
    kinds = "\n".join(indent(f"HIL_{kind.name} = {kind.value}," for kind in protocol.Kind))
    types = emit_types(map(struct_type, records), "hil", elsewhere=_NAME)
    messages = f'#include "{_NAME}_law.h"\n\nenum {{\n{kinds}\n}};\n\n{types}'
    return law | {"hil_messages.h": messages, "hil.c": (_C / "hil.c").read_text()}


def fingerprint(model: ModelProto, shape: LawShape, recurrent: bool, path: PlannedPath | None = None) -> list[float]:
    digest = hashlib.sha256(model.graph.SerializeToString())
    for text in _law_and_loop(shape, recurrent, path).values():
        digest.update(text.encode())
    return list(map(float, struct.unpack_from(f"<{protocol.FINGERPRINT_WORDS}H", digest.digest())))


def core_for(board: Board) -> str:
    """What the image is built for and emulated as. A core that is not Arm's has a Cortex-M4 stand in for it."""
    return "cortex-m4" if board.c_core == "portable" else board.c_core


def build_firmware(
    model: ModelProto,
    graph: Graph,
    shape: LawShape,
    board: Board,
    toolchain: Toolchain | None = None,
    path: PlannedPath | None = None,
) -> Image:
    recurrent = bool(graph.state.size)
    sources = network_sources(graph, shape.contract, _NAME, board.c_core) | _law_and_loop(shape, recurrent, path)
    words = ", ".join(f"{word:.0f}" for word in fingerprint(model, shape, recurrent, path))
    sources["hil_messages.h"] += f"\n#define HIL_FINGERPRINT {{{words}}}\n"
    sources |= {name: (_C / name).read_text() for name in ("board.h", "stm32f405.c")}
    script = Template((_C / "stm32f405.ld").read_text()).substitute(
        flash_bytes=board.flash_bytes, ram_bytes=board.ram_bytes
    )
    return build(sources, script, core_for(board), toolchain=toolchain)
