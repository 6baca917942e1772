"""The bare kernel, timed from C, beside emx-onnx-cgen's code for the float network."""

from itertools import pairwise

import pytest

from benchmarks.actors import NETWORKS, NO_VNNI, SAC, inputs, native
from benchmarks.goals import Miss
from benchmarks.peers import Workshop, label, pace
from benchmarks.timing import race
from tests.compiler.models import mlp


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("peers"))


@pytest.fixture
def measure(workshop, paced, record):
    """Our lead over the peer, and our time as a multiple of only reading the weights."""

    def run(widths, activation, int8):
        name, rows = label(widths, activation), inputs(widths)
        expected = native(widths, activation)(rows[0])
        peers = {
            "native": workshop.ours(native(widths, activation, int8=int8, all_active=activation == "Relu"), rows),
            "emx-onnx-cgen": workshop.emx_onnx_cgen(name, mlp(widths, activation), rows, expected),
            "reading every weight": workshop.reading((1 if int8 else 4) * sum(a * b for a, b in pairwise(widths))),
        }
        times = race(peers, paced)
        ours, peer, reading = (time.p50_us for time in times.values())
        title = f"{'int8' if int8 else 'fp32'} kernel with every unit on, {pace(paced)} (us, p50 / p99)"
        record(title, {"network": name, **times, "lead": peer / ours, "times reading": ours / reading})
        return peer / ours, ours / reading

    return run


each_network = pytest.mark.parametrize(("widths", "activation"), NETWORKS, ids=[label(*each) for each in NETWORKS])
MISSES = {(17, 128, 128, 6): Miss(2.2, NO_VNNI)}


@each_network
def test_fp32_leads_generated_c_or_keeps_up_with_memory(widths, activation, paced, measure, goal):
    lead, times_reading = measure(widths, activation, int8=False)
    if paced:  # cold weights set the pace, for the peer too
        goal.at_least(lead, 1)
    else:
        goal.at_least(max(lead / 1.3, 1.15 / times_reading), 1)


@each_network
def test_int8_leads_generated_c(widths, activation, paced, measure, goal):
    lead, _ = measure(widths, activation, int8=True)
    goal.at_least(lead, 3 if max(widths[1:]) >= 128 else 1, MISSES.get(widths))
    if widths == SAC and not paced:
        goal.at_least(lead, 4)
