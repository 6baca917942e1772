import ctypes
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

from flightrt import InputError, load_actor
from flightrt.compiler import cache, native_code, routines
from flightrt.tracing.records import allocate
from flightrt.tracing.routine import trace
from tests.compiler.models import mlp, observations, recurrent_actor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux describes its processor to the cache")
ROW = observations(1, 3)[0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FLIGHTRT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "actors"


@pytest.fixture
def policy(tmp_path):
    onnx.save(mlp((3, 2)), tmp_path / "policy.onnx")
    return tmp_path / "policy.onnx"


@pytest.fixture
def compiles(monkeypatch):
    """Loads a policy, checks it against ONNX Runtime, and says whether that compiled it."""
    graphs, real = [], native_code.compile_network
    monkeypatch.setattr(native_code, "compile_network", lambda graph: graphs.append(graph) or real(graph))

    def load(path):
        graphs.clear()
        np.testing.assert_allclose(load_actor(path)(ROW), load_actor(path, "onnxruntime")(ROW), atol=1e-5)
        return bool(graphs)

    return load


def test_another_process_gets_the_same_actor_without_onnx_or_llvm(folder, tmp_path):
    onnx.save(recurrent_actor("GRU", 8), path := tmp_path / "gru.onnx")
    actor = load_actor(path)
    rows = observations(4, actor.observation_size)
    program = f"""
import sys, flightrt, numpy as np
actor, rows = flightrt.load_actor({str(path)!r}), np.array({rows.tolist()})
print([actor(rows[0]).tolist(), actor(rows[1].astype("f")).tolist(), *actor(rows[2:]).tolist()])
assert actor.recurrent and not {{"onnx", "llvmlite"}} & set(sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.strip() == str(actor(rows).tolist())


def test_the_key_covers_every_module_that_compiling_imports(folder):
    program = "import sys, flightrt; flightrt.load_actor('sac.onnx'); print(*sys.modules)"
    names = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout
    ours = {name.removeprefix("flightrt.").replace(".", "/") for name in names.split() if name.startswith("flightrt.")}
    uncovered = {name for name in ours if not name.startswith(cache._SOURCES)}
    assert uncovered == {"errors", "files", "policies", "policies/bundled", "runtime", "version"}
    assert load_actor("sac.onnx").contract == load_actor("sac.onnx", "onnxruntime").contract is not None


def test_a_policy_is_known_by_its_content_alone(folder, policy, compiles):
    assert compiles(policy) and not compiles(Path(shutil.copy(policy, policy.with_name("copy.onnx"))))
    before = policy.stat()
    onnx.save(mlp((3, 2), seed=1), policy)
    os.utime(policy, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert policy.stat().st_size == before.st_size and compiles(policy)


def test_external_weights_are_checked_at_each_load(folder, policy, compiles):
    onnx.save(mlp((3, 2)), policy, save_as_external_data=True, location="weights", size_threshold=0)
    assert compiles(policy) and not compiles(policy)
    weights = policy.with_name("weights")
    (-np.fromfile(weights, np.float32)).tofile(weights)
    assert compiles(policy)
    weights.unlink()
    with pytest.raises(InputError, match="weights, which does not exist"):
        load_actor(policy)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped"])
def test_a_damaged_entry_is_replaced(folder, policy, compiles, damage):
    compiles(policy)
    (entry,) = folder.iterdir()
    content = bytearray(entry.read_bytes())
    if damage == "swapped":
        onnx.save(mlp((3, 2), seed=1), other := policy.with_name("other.onnx"))
        compiles(other)
        content = next(path for path in folder.iterdir() if path != entry).read_bytes()
    elif damage == "flipped":
        content[len(content) // 2] ^= 1
    else:
        del content[0 if damage == "empty" else -1 :]
    entry.write_bytes(content)
    assert compiles(policy) and not compiles(policy)


def test_other_code_another_library_or_another_processor_compiles_anew(folder, policy, compiles, tmp_path, monkeypatch):
    source, library, processor = tmp_path / "compiler/a.py", tmp_path / "lib/made_up/__init__.py", tmp_path / "cpuinfo"
    for file in (source, library, processor):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("flags : avx2\ncpu MHz : 1\n" * (file == processor))
    monkeypatch.syspath_prepend(library.parents[1])
    for name, value in {"_PACKAGE": tmp_path, "_LIBRARIES": ("made_up",), "_PROCESSORS": processor}.items():
        monkeypatch.setattr(cache, name, value)
    assert compiles(policy) and compiles(policy), "these files are newer than the running code"
    monkeypatch.setattr(cache, "IMPORTED_NS", time.time_ns() + 10**12)
    assert compiles(policy)
    processor.write_text("flags : avx2\ncpu MHz : 2\n")
    assert not compiles(policy)
    for file in (source, library.parents[1] / "made_up-2.dist-info", processor):
        file.write_text("flags : sse2\n")
        assert compiles(policy) and not compiles(policy)


def test_the_least_recently_used_entry_goes_when_the_cache_is_full(folder, policy, compiles, monkeypatch):
    compiles(policy)
    (entry,) = folder.iterdir()
    monkeypatch.setattr(cache, "LIMIT_BYTES", int(2.5 * entry.stat().st_size))
    os.utime(entry, (1, 1))
    unused, notes = Path(shutil.copy(entry, folder / "unused.actor")), folder / "notes.txt"
    notes.touch()
    os.utime(unused, (2, 2))
    assert not compiles(policy)
    onnx.save(mlp((3, 2), seed=1), policy)
    assert compiles(policy) and entry.exists() and notes.exists() and not unused.exists()


def test_a_folder_that_others_can_reach_or_own_is_not_used(folder, policy, compiles, monkeypatch):
    compiles(policy)
    folder.chmod(0o770)
    assert compiles(policy)
    folder.chmod(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert compiles(policy)


@pytest.mark.parametrize("home", ["usable", "missing", "blocked", "full", "turned off"])
def test_the_cache_is_in_the_home_and_no_load_depends_on_it(policy, compiles, tmp_path, monkeypatch, home):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    if home != "turned off":
        monkeypatch.delenv("FLIGHTRT_CACHE_DIR")
    if home != "missing":
        Path.home().mkdir()
    if home == "blocked":
        (Path.home() / ".cache").touch()
    if home == "full":
        monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    assert compiles(policy) and compiles(policy) == (home != "usable")
    assert len(list(tmp_path.glob("home/.cache/flightrt/actors/*"))) == (home == "usable")
    assert Path.home().exists() == (home != "missing")


@dataclass
class Scaled:
    x: float = 1.0


@pytest.fixture
def generates(monkeypatch):
    """Runs x *= gain as a new process would, checks the result, and says whether that compiled it."""
    sources, real_code = [], routines.loadable_code
    monkeypatch.setattr(routines, "loadable_code", lambda *given: sources.append(given) or real_code(*given))

    def run(gain, real=ctypes.c_float, is_new=True):
        sources.clear()
        if is_new:
            monkeypatch.setattr(routines, "_recent", {})
        routine = trace("scale", lambda scaled: setattr(scaled, "x", scaled.x * gain), real=real, scaled=Scaled())
        routines.compile_routines(routine)[0].bind(scaled := allocate(Scaled())).run()
        assert repr(scaled.x) == repr(gain)
        return bool(sources)

    return run


def test_a_routine_is_reused_only_if_it_computes_the_very_same(folder, generates):
    for variant in ((2.0,), (2.0 + 2**-22,), (0.0,), (-0.0,), (2.0, ctypes.c_double)):
        assert generates(*variant) and not generates(*variant)


def test_a_process_compiles_a_routine_once_with_the_cache_off(generates):
    assert generates(2.0) and not generates(2.0, is_new=False) and generates(2.0)


def test_a_routine_that_is_damaged_or_within_others_reach_is_compiled_anew(folder, generates):
    generates(2.0)
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert generates(2.0) and not generates(2.0)
    folder.chmod(0o770)
    assert generates(2.0)


def test_routines_count_towards_the_limit(folder, generates, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 0)
    assert generates(2.0) and not list(folder.iterdir())


def test_another_process_flies_the_same_law_without_compiling_it(folder):
    program = """
import sys, flightrt
from flightrt.compiler import routines
if sys.argv[1] == "cached":
    routines.loadable_code = None
step = flightrt.Controller("pid").step
print([step(flightrt.State([0, 0, 1], [0.1, 0, 0], [1, 0, 0, 0], [0, 0.1, 0])).rotors.tolist() for _ in range(9)])
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program, turn]) for turn in ("new", "cached"))
    assert first == second
