import pytest

from flightrt.embedded.cycles import EmulatedNetwork
from flightrt.embedded.toolchain import GCC
from tests.compiler.c_programs import FAMILIES, STRICT, awkward_cases, both_precisions
from tests.compiler.models import mlp

pytestmark = pytest.mark.heavy


def check_emulated(cases, core, toolchain, *flags):
    for each in cases:
        network = EmulatedNetwork.compile(each.graph, core, flags=(*flags, *STRICT), toolchain=toolchain)
        each.check([network(row) for row in each.rows])


@pytest.mark.parametrize("family", FAMILIES)
def test_tuned_kernels_agree_with_the_host(family, toolchain):
    # Only the float kernel and the rounding differ between the cores, so each compiler takes one.
    check_emulated(family(), "cortex-m4" if toolchain.name == GCC else "cortex-m7", toolchain, "-O2")


@pytest.mark.parametrize("toolchain", [GCC], indirect=True)  # Zig would build its run-time library again for each
@pytest.mark.parametrize("flags", [("-O0", "-fno-omit-frame-pointer"), ("-Os", "-std=gnu11")], ids=" ".join)
def test_tuned_kernels_do_not_depend_on_the_firmwares_flags(flags, toolchain):
    check_emulated(awkward_cases()[4:6], "cortex-m7", toolchain, *flags)


@pytest.fixture(scope="module")
def large():
    return both_precisions("the default SAC actor", mlp((22, 256, 256, 4)))


def test_large_layers_take_few_instructions(large):
    for each, limit in zip(large, (2.3, 1.25), strict=True):
        cost = EmulatedNetwork.compile(each.graph, "cortex-m4").worst_case()
        assert 0.5 < cost.instructions / each.graph.multiply_accumulates <= limit


def test_the_default_actor_in_int8_fits_85_kb_of_flash_and_2_kb_of_ram(large, toolchain):
    network = EmulatedNetwork.compile(large[1].graph, "cortex-m4", toolchain=toolchain)
    large[1].check([network(row) for row in large[1].rows])
    assert large[1].graph.multiply_accumulates < network.image.flash_bytes <= 85_000
    assert 0 < network.stack_bytes <= 2000 - network.image.ram_bytes
