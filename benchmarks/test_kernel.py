"""The bare kernel, timed from C, beside emx-onnx-cgen's code for the float network."""

from itertools import pairwise

import pytest

from benchmarks.actors import NETWORKS, SAC, inputs, native
from benchmarks.peers import Workshop, label, pace
from benchmarks.timing import race
from tests.compiler.models import mlp


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("peers"))


@pytest.fixture
def lead_over_peer(workshop, paced, record):
    def measure(widths, activation, int8):
        name, rows = label(widths, activation), inputs(widths)
        expected = native(widths, activation)(rows[0])
        peers = {
            "native": workshop.ours(native(widths, activation, int8=int8), rows),
            "worst-case input": workshop.ours(native(widths, activation, int8=int8, worst_case=True), rows),
            "emx-onnx-cgen": workshop.emx_onnx_cgen(name, mlp(widths, activation), rows, expected),
            "reading every weight": workshop.reading((1 if int8 else 4) * sum(a * b for a, b in pairwise(widths))),
        }
        typical, worst, peer, _ = (times := race(peers, paced)).values()
        record(
            f"{'int8' if int8 else 'fp32'} kernel, {pace(paced)} (us, p50 / p99)",
            {"network": name, **times}
            | {"lead": peer.p50_us / typical.p50_us, "worst-case lead": peer.p50_us / worst.p50_us},
        )
        return peer.p50_us / typical.p50_us

    return measure


@pytest.mark.parametrize(("widths", "activation"), NETWORKS, ids=[label(*network) for network in NETWORKS])
def test_fp32_kernel_leads_generated_c(widths, activation, lead_over_peer):
    assert lead_over_peer(widths, activation, int8=False) >= 1.3


def test_int8_kernel_leads_generated_c(lead_over_peer, paced):
    assert lead_over_peer(SAC, "Relu", int8=True) >= (2 if paced else 4)


@pytest.mark.parametrize("widths", [(18, 64, 64, 4), (22, 400, 300, 4), (48, 512, 256, 128, 12)], ids=str)
def test_int8_kernel_leads_on_other_shapes(widths, lead_over_peer):
    assert lead_over_peer(widths, "Relu", int8=True) >= 1
