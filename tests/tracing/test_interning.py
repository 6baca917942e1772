"""Two threads that need the same struct type or machine code for the first time, as `train`'s validation does."""

import subprocess
import sys

import pytest

RACE = """
import threading
from concurrent.futures import ThreadPoolExecutor
from flightrt.compiler import calls, gather
from flightrt.tracing import records

both = threading.Barrier(2, timeout=60)


def meeting(make):
    return lambda *arguments: (both.wait(), make(*arguments))[1]


records.type, calls.Builtin, gather.Builtin = meeting(type), meeting(calls.Builtin), meeting(gather.Builtin)
with ThreadPoolExecutor(2) as pool:
    first, second = pool.map(lambda _: {made}, range(2))
assert first is second
"""


@pytest.mark.parametrize(
    "made", ["records._structure('A', ())", "calls._walker()", "gather._compiled(tuple, (1,), ())"]
)
def test_both_get_the_one_that_is_kept(made):
    subprocess.run([sys.executable, "-c", RACE.format(made=made)], check=True)
