import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import onnx
import psutil
import pytest

from flightrt import InputError, load_actor
from flightrt.runtime.backends.backend import BACKENDS, make_backend
from tests.compiler.models import PUBLISHED, Sketch, mlp, observations, published, recurrent_actor

WIDTHS = (6, 32, 3)
ROW = np.array([1, 0, 3, 2, 0, 5], np.float32)


@pytest.fixture(params=["native", "onnxruntime"])
def backend(request):
    return request.param


@pytest.fixture
def actor(backend):
    return make_backend(mlp(WIDTHS), backend)


@pytest.fixture
def memory(backend):
    return make_backend(recurrent_actor("GRU"), backend)


def test_a_loaded_actor_describes_itself(backend, tmp_path):
    onnx.save(mlp(WIDTHS), tmp_path / "actor.onnx")
    actor = load_actor(str(tmp_path / "actor.onnx"), backend)
    assert (actor.name, actor.precision, actor.bounded) == (backend, "fp32", backend == "native")
    assert (actor.observation_size, actor.action_size, actor.recurrent) == (6, 3, False)


def test_an_unknown_backend_lists_the_known_ones():
    with pytest.raises(InputError, match=f"'tpu'.*{', '.join(BACKENDS)}"):
        make_backend(mlp(WIDTHS), "tpu")


def test_any_real_form_of_one_sample_gives_the_same_flat_action(actor):
    unaligned = np.frombuffer(b"\0" + ROW.tobytes(), np.float32, offset=1)
    forms = [ROW.astype(dtype) for dtype in (np.float64, np.float16, np.int64, np.uint8, ">f4", ">f8", np.longdouble)]
    forms += [ROW.tolist(), tuple(ROW), ROW[None], ROW[None].astype(float), ROW.reshape(2, 3), ROW[:, None]]
    forms += [np.repeat(ROW, 2)[::2], ROW[::-1].copy()[::-1], unaligned, pickle.loads(pickle.dumps(ROW))]
    for form in forms:
        np.testing.assert_array_equal(actor(form), actor(ROW), strict=True)
    assert (actor(ROW).shape, actor(ROW).dtype) == ((3,), np.float32)


def test_a_batch_gives_a_row_for_each_sample(actor):
    rows = observations(6, 6)
    np.testing.assert_array_equal(actor(rows), [actor(row) for row in rows])
    assert actor(rows[:0]).shape == (0, 3)


@pytest.mark.parametrize("shape", [(5,), (12,), (1, 7), (2, 5), (), (0,)], ids=str)
def test_a_wrong_size_is_refused_with_both_sizes(actor, shape):
    with pytest.raises(InputError) as refusal:
        actor(np.zeros(shape, np.float32))
    assert f"takes 6 values, but the observation has shape {shape}" in str(refusal.value)


@pytest.mark.parametrize("given", [None, "abcdef", {"obs": ROW}, ROW * 1j, [[1, 2], [3]]], ids=type)
def test_what_is_not_real_numbers_is_refused(actor, given):
    with pytest.raises(InputError, match="6 real numbers"):
        actor(given)


def test_the_caller_owns_each_action(actor):
    rows = observations(9, 6)
    expected = actor(rows)
    kept = [actor(row) for row in rows[:3]]
    views = [actor(row)[:] for row in rows[3:6]] + [memoryview(actor(row)) for row in rows[6:]]
    for _ in range(5):
        actor(ROW)[:] = 0
    np.testing.assert_array_equal(kept + views, expected)
    assert all(action.flags.owndata and action.flags.writeable for action in kept)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda action: action.setflags(write=False),
        lambda action: setattr(action, "shape", (1, 3)),
        lambda action: setattr(action, "dtype", np.int32),
        lambda action: action.resize(1, refcheck=False),
    ],
)
def test_changing_an_action_in_place_leaves_later_ones_alone(actor, change):
    expected = actor(ROW).copy()
    for _ in range(4):
        change(actor(ROW))
        np.testing.assert_array_equal(actor(ROW), expected, strict=True)
        assert actor(ROW).flags.writeable


def test_an_action_that_is_watched_weakly_is_never_overwritten(actor):
    expected, watcher = actor(ROW).copy(), weakref.ref(actor(ROW))
    actor(-ROW)
    assert watcher() is None or (watcher() == expected).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
def test_a_non_finite_observation_gives_nan_and_spares_the_state(memory, bad):
    rows = observations(2, 10)
    expected = memory(rows)
    memory.reset()
    memory(rows[0])
    assert np.isnan(memory(np.array([0.0] * 9 + [bad]))).all()
    np.testing.assert_array_equal(memory(rows[1]), expected[1])


def test_state_is_carried_until_reset(memory):
    row = observations(1, 10)[0]
    first = memory(row)
    assert memory.recurrent
    assert not np.allclose(memory(row), first)
    memory.reset()
    np.testing.assert_array_equal(memory(row), first)


def test_a_bound_evaluation_advances_only_when_told(memory):
    rows = observations(3, 10)
    expected = memory(rows)
    memory.reset()
    observation, action = np.zeros(10, np.float32), np.zeros(3, np.float32)
    evaluate = memory.bind(observation, action)
    for row, wanted in zip(rows, expected, strict=True):
        for observation[:] in (-row, row):
            evaluate()
        np.testing.assert_array_equal(action, wanted)
        memory.advance()


def test_a_bound_evaluation_stays_inside_its_buffers_and_outlives_its_actor(backend):
    actor, arena = make_backend(mlp(WIDTHS), backend), np.full(64, np.nan, np.float32)
    arena[1:7] = ROW
    expected, evaluate = actor(ROW), actor.bind(arena[1:7], arena[9:12])
    del actor
    gc.collect()
    evaluate()
    np.testing.assert_array_equal(arena[np.isfinite(arena)], [*ROW, *expected])


@pytest.mark.parametrize("buffer", [np.zeros(5, np.float32), np.zeros(6), np.zeros(12, np.float32)[::2]])
def test_an_unfit_buffer_cannot_be_bound(actor, buffer):
    with pytest.raises(TypeError, match="6 contiguous"):
        actor.bind(buffer, np.zeros(3, np.float32))


def test_several_inputs_are_one_vector_in_graph_order(backend):
    op = Sketch()
    goal, body = op.input("goal", "batch", 2), op.input("body", "batch", 2, 2, kind=onnx.TensorProto.DOUBLE)
    joined = op("Concat", op("Flatten", op("Cast", body, to=onnx.TensorProto.FLOAT)), goal, axis=1)
    assert make_backend(op.model(action=joined), backend)(range(6)).tolist() == [2, 3, 4, 5, 0, 1]


def test_state_of_the_wrong_size_is_refused(backend):
    op = Sketch()
    total = op("Add", op.input("obs", 1, 3), op.input("h_in", 1, 3))
    with pytest.raises(InputError, match="'h_in' has 3 values, but 'h_out' has 1"):
        make_backend(op.model(action=total, h_out=op("ReduceSum", total)), backend)


@pytest.mark.parametrize("given", [ROW, ROW[None], ROW.astype(np.float64)])
def test_the_native_actor_runs_no_python_on_float_arrays(given):
    actor, events = make_backend(mlp(WIDTHS), "native"), []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    actor(given)
    sys.setprofile(None)
    assert "call" not in events


def test_the_native_actor_is_called_without_a_tuple_and_is_freed():
    has_vectorcall = 1 << 11
    actor = make_backend(mlp(WIDTHS), "native")
    assert type(actor).__flags__ & has_vectorcall
    watcher = weakref.ref(actor)
    del actor
    assert watcher() is None


def test_native_calls_leak_nothing():
    actor, process = make_backend(mlp(WIDTHS), "native"), psutil.Process()
    kept = [actor(ROW) for _ in range(5)]
    references, memory = sys.getrefcount(ROW), process.memory_info().rss
    for index in range(300_000):
        kept[index % 5] = actor(ROW)
    assert sys.getrefcount(ROW) == references
    assert process.memory_info().rss - memory < 2**21


def test_only_what_is_used_is_imported(tmp_path):
    onnx.save(mlp(WIDTHS), tmp_path / "actor.onnx")
    script = """
import sys, flightrt
assert "numpy" not in sys.modules
flightrt.load_actor("actor.onnx")
assert not {"onnxruntime", "numba", "torch", "onnx.reference"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_policy_agrees_with_onnx_runtime(name):
    native, reference = (load_actor(published(name), backend) for backend in ("native", "onnxruntime"))
    rows = observations(100, native.observation_size)
    np.testing.assert_allclose(native(rows), reference(rows), atol=1e-4, rtol=0)
    assert native.recurrent == ("raptor" in name or "lstm" in name)


def test_raptor_reproduces_its_authors_trace_twice(backend):
    actor, trace = load_actor(published("quad_raptor.onnx"), backend), np.load(published("quad_raptor.example.npz"))
    for _ in range(2):
        np.testing.assert_allclose([actor(row) for row in trace["obs"]], trace["action"], atol=1e-5, rtol=0)
        actor.reset()


def test_a_published_policy_that_samples_is_refused(backend):
    with pytest.raises(InputError, match=r"samples.*RandomNormalLike_24"):
        load_actor(published("mlagents_hoverbike.onnx"), backend)


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    program = "import flightrt; flightrt.load_actor('sac.onnx', 'onnxruntime')"
    subprocess.run([sys.executable, "-c", program], env={"HOME": tmp_path, "TMPDIR": tmp_path}, check=True)
    assert not list(tmp_path.iterdir())
