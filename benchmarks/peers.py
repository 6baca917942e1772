"""What the native backend is held against, and a clock in C for timing bare kernels."""

import copy
import ctypes
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

from benchmarks.timing import from_python, race
from flightrt.compiler.reference import open_session
from flightrt.compiler.signature import find_signature
from flightrt.compiler.targets import host_target

_STOPWATCH = """
#include <time.h>
typedef void (*kernel)(void *, void *, void *, void *, void *, void *);
static long now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}
void touch(const volatile char *start, const char *end) {
    for (; start < end; start += 64) *start;
}
void measure(kernel run, void *(*arguments)[6], long *samples, long count, long period) {
    long deadline = now();
    for (long i = 0; i < count; i++) {
        void **a = arguments[i];
        long left = (deadline += period) - now();
        if (left > 0) nanosleep(&(struct timespec){0, left}, 0);
        long start = now();
        run(a[0], a[1], a[2], a[3], a[4], a[5]);
        samples[i] = now() - start;
    }
}
"""


def label(widths, activation):
    return f"{'-'.join(map(str, widths))} {activation}"


def pace(paced):
    return "every 2 ms" if paced else "back to back"


def race_onnx_runtime(peers, model, observations, paced):
    """`race`, with "onnxruntime" added: the better of `run` and IO binding, with everything set up beforehand."""
    signature, session = find_signature(model), open_session(model)
    (port,), outputs = signature.observations, list(signature.outputs)
    others = {other.name: np.zeros(other.shape, other.dtype) for other in (*signature.states, *signature.idle)}
    shaped = [row.reshape(port.shape) for row in observations]
    feeds = {port.name: shaped[0].copy()} | others
    results = session.run(outputs, feeds)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for name, array in zip(outputs, results, strict=True):
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    ways = {
        "run": from_python(partial(session.run, outputs), [{port.name: row} | others for row in shaped]),
        "bound": from_python(session.run_with_iobinding, [binding]),
    }
    times = race(peers | ways, paced)
    return times | {"onnxruntime": min(times["run"], times["bound"], key=lambda latency: latency.p50_us)}


def quantized_by_onnx_runtime(model):
    """Its own int8, whose activations have 8 bits where ours have 16."""
    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(copy.deepcopy(model), path := Path(folder, "int8.onnx"), per_channel=True)
        return onnx.load(path)


def write_emx_onnx_cgen(model, source, function):
    """The peer's C for `model`, with its weights in the `source` file itself."""
    onnx.save(model, source.with_suffix(".onnx"))
    options = ["--model-name", function, "--large-weight-threshold", "0", "--large-temp-threshold", "0"]
    command = [sys.executable, "-m", "emx_onnx_cgen", "compile", source.with_suffix(".onnx"), source]
    subprocess.run(command + options, check=True, capture_output=True)


def _build(source, *flags):
    if not shutil.which("gcc"):
        pytest.skip("gcc is needed to build the peer and the native clock")
    library = source.with_suffix(".so")
    subprocess.run(["gcc", *flags, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


class Workshop:
    """Builds C in `folder`, and makes peers that are timed from C."""

    def __init__(self, folder):
        self._folder, self._peers = folder, {}
        (folder / "stopwatch.c").write_text(_STOPWATCH)
        stopwatch = _build(folder / "stopwatch.c", "-O2", "-funroll-loops")
        self._measure, self._touch = stopwatch.measure, ctypes.cast(stopwatch.touch, ctypes.c_void_p)
        self._measure.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_long] * 2

    def ours(self, actor, observations):
        action = np.zeros(actor.action_size, np.float32)
        rows = [actor.evaluation(row, action).rows[0] for row in observations]
        return self._timer(rows[0][0], [row[1:7] for row in rows], (actor, action, observations))

    def reading(self, size):
        """No arithmetic, only one load from each cache line of `size` bytes: what memory alone costs."""
        block = np.ones(size, np.uint8)
        return self._timer(self._touch, [(block.ctypes.data, block.ctypes.data + size, 0, 0, 0, 0)], block)

    def emx_onnx_cgen(self, name, model, observations, expected):
        """The peer's code for `model`, which is checked against the `expected` first action."""
        if name not in self._peers:
            source = self._folder / f"peer{len(self._peers)}.c"
            write_emx_onnx_cgen(model, source, "peer")
            # Linking with -Ofast would switch denormals off for this whole process, so only compiling uses it.
            wide = ["-mprefer-vector-width=512"] if host_target().lanes == 16 else []
            compiled = source.with_suffix(".o")
            flags = ["-Ofast", "-march=native", "-fPIC", "-fno-semantic-interposition", *wide]
            subprocess.run(["gcc", *flags, "-c", source, "-o", compiled], check=True)
            self._peers[name] = _build(compiled)
        action = np.zeros_like(expected)
        rows = [(row.ctypes.data, action.ctypes.data, 0, 0, 0, 0) for row in observations]
        peer = self._timer(ctypes.cast(self._peers[name].peer, ctypes.c_void_p), rows, (action, observations))
        peer(1, 0)
        np.testing.assert_allclose(action, expected, atol=1e-5)
        return peer

    def _timer(self, address, rows, owners):
        def sample(count, period_ns, owners=owners):
            arguments, samples = np.resize(np.array(rows, np.uintp), (count, 6)), np.zeros(count, np.int64)
            self._measure(address, arguments.ctypes.data, samples.ctypes.data, count, period_ns)
            return samples

        return sample
