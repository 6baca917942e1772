"""Our C beside its peers on an emulated Cortex-M4F. Instructions are counted, and cycles are a model's estimate."""

import shutil
import subprocess
from functools import cache

import pytest

from benchmarks.actors import SAC, inputs
from benchmarks.cortex_m_peers import PEERS, Peers
from benchmarks.peers import label
from flightrt.compiler.frontend.importer import import_graph
from flightrt.embedded.cycles import EmulatedNetwork
from flightrt.embedded.toolchain import GCC, find_toolchain
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import mlp

pytestmark = [pytest.mark.untimed, pytest.mark.skipif(not shutil.which(GCC), reason=f"{GCC} is needed")]

SMALL = (18, 64, 64, 4)
NETWORKS = [(widths, "Relu") for widths in (SMALL, (146, 64, 64, 4), (19, 100, 50, 3), (17, 128, 128, 6), SAC)]
NETWORKS += [((22, 400, 300, 4), "Relu"), (SMALL, "Tanh")]
CMSIS_NN_CYCLES = {SMALL: 22_400, SAC: 200_000}
"""Its int8 kernels under the same cycle model. They are on no package index, so these are fixed figures."""


@cache
def ours(widths, activation, precision):
    model = mlp(widths, activation)
    graph = import_graph(quantize(model, inputs(widths)) if precision == "int8" else model)
    network = EmulatedNetwork.compile(graph, "cortex-m4", toolchain=find_toolchain(GCC))
    return graph, network, network.worst_case()


def figures(cost):
    return f"{cost.instructions:,} / {cost.cycles:,}"


@pytest.fixture(scope="module")
def measure_peers(tmp_path_factory):
    for library in ("libm.a", "libstdc++.a"):  # gcc gives back the bare name of one that it lacks
        if subprocess.check_output([GCC, f"-print-file-name={library}"], text=True).strip() == library:
            pytest.skip("Debian's libnewlib-arm-none-eabi and libstdc++-arm-none-eabi-newlib are needed")
    peers = Peers(tmp_path_factory.mktemp("cortex_m"))

    @cache
    def measure(widths, activation):
        model, rows = mlp(widths, activation), inputs(widths)[:2]
        expected = make_backend(model, "onnxruntime")(rows)
        return {peer: peers.at_best_flags(peer, model, rows, expected) for peer in PEERS}

    return measure


@pytest.mark.parametrize(("precision", "target"), [("fp32", 1.4), ("int8", 2.7)])
@pytest.mark.parametrize(("widths", "activation"), NETWORKS, ids=[label(*network) for network in NETWORKS])
def test_kernels_lead_the_best_peer(widths, activation, precision, target, measure_peers, record):
    peers, (_, _, cost) = measure_peers(widths, activation), ours(widths, activation, precision)
    best, flags = min(peers.values(), key=lambda result: result[0].cycles)
    record(
        f"Cortex-M4F, {precision} beside float peers, worst case (instructions / modelled cycles)",
        {"network": label(widths, activation), **{peer: figures(result[0]) for peer, result in peers.items()}}
        | {"best peer's flags": " ".join(flags), "flightrt": figures(cost), "lead": best.cycles / cost.cycles},
    )
    assert best.cycles / cost.cycles >= target


@pytest.mark.parametrize("widths", CMSIS_NN_CYCLES, ids=str)
def test_int8_leads_cmsis_nn(widths, record):
    theirs, cycles = CMSIS_NN_CYCLES[widths], ours(widths, "Relu", "int8")[2].cycles
    record(
        "Cortex-M4F, int8 (modelled cycles)",
        {"network": label(widths, "Relu"), "CMSIS-NN, fixed": theirs, "flightrt": cycles, "lead": theirs / cycles},
    )
    assert theirs / cycles >= 1.7


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 2.3), ("int8", 1.25)])
@pytest.mark.parametrize("widths", [SAC, (22, 400, 300, 4)], ids=str)
def test_large_networks_take_few_instructions(widths, precision, limit, record):
    graph, network, cost = ours(widths, "Relu", precision)
    instructions, cycles = (total / graph.multiply_accumulates for total in cost)
    record(
        "Cortex-M4F at -O2, the whole call",
        {"network": label(widths, "Relu"), "precision": precision}
        | {"instructions per MAC": instructions, "modelled cycles per MAC": cycles}
        | {"flash": network.image.flash_bytes, "RAM": network.image.ram_bytes, "stack": network.stack_bytes},
    )
    assert instructions <= limit
