import numpy as np
import pytest

from flightrt.compiler.targets import AVX512, SSE2, host_target
from flightrt.training.learner import kernels
from flightrt.training.learner.kernels import batch, each, outer, product


@pytest.fixture(params=[None, SSE2.lanes, AVX512.lanes], ids=["host", "4 lanes", "16 lanes"])
def lanes(request, monkeypatch):
    """LLVM splits or joins vectors of any width, so each width's tiling can be run here."""
    if request.param:
        target = type(host_target())(**vars(host_target()) | {"lanes": request.param})
        monkeypatch.setattr(kernels, "host_target", lambda: target)
    for name in ("_product", "_outer", "_each"):
        monkeypatch.setattr(kernels, name, getattr(kernels, name).__wrapped__)


def filled(random, rows, columns):
    matrix = batch(rows, columns)
    matrix[:] = random.normal(size=matrix.shape)
    return matrix


@pytest.mark.parametrize(("rows", "inner", "columns"), [(1, 1, 32), (4, 7, 32), (7, 2, 96), (17, 13, 64)])
def test_products_equal_numpys_and_touch_nothing_beside_their_result(lanes, rows, inner, columns):
    random = np.random.default_rng(rows)
    weights = random.normal(size=(inner, rows)).astype(np.float32).T
    inputs, space = filled(random, inner, columns), batch(rows + 2, columns)
    product(space[1:-1], weights, inputs).run()
    np.testing.assert_allclose(space[1:-1], weights @ inputs, atol=1e-5)
    assert np.count_nonzero(space.base) == rows * columns

    sums = np.zeros((rows + 2, inner + 2), np.float32)
    outer(sums[1:-1, 1:-1], space[1:-1], inputs).run()
    np.testing.assert_allclose(sums, np.pad(space[1:-1] @ inputs.T, 1), atol=2e-4)


def test_each_takes_arrays_lists_and_shared_numbers_and_may_work_in_place(lanes):
    random = np.random.default_rng(0)
    a, b, c, out = (filled(random, 3, 64) for _ in range(4))
    before, scale = a.copy(), np.array(2.0, np.float32)
    call = each(lambda x, pair, k: [x + pair[0] * k, x - pair[1]], [a, out], a, [b, c], scale)
    scale[()] = 3.0
    call.run()
    np.testing.assert_array_equal(a, before + b * np.float32(3))
    np.testing.assert_array_equal(out, before - c)
