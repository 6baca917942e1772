import pytest

from flightrt.control.timing import Timing
from flightrt.latency.advice import conclude
from flightrt.latency.results import TargetResults, measured
from flightrt.latency.variants import PolicyVariants
from flightrt.policies.policy import load_policy
from flightrt.runtime.histogram import Percentiles


def steady(time_us):
    return Percentiles(time_us, time_us, time_us, time_us)


@pytest.mark.parametrize(
    ("fp32", "int8", "wake_us", "words"),
    [
        (steady(100), steady(20), 1, "Keep fp32: it fits"),
        (steady(2000), steady(1000), 1, "Use int8, which fits at 500 Hz"),
        (steady(5000), steady(2000), 1, "safe up to 370 Hz"),
        (steady(9000), steady(5000), 1, "int8 alone is not enough"),
        (steady(2000), steady(2500), 1, "Keep fp32: int8 would not mend this"),
        (Percentiles(10, 20, 5000, 6000), steady(5), 1, "Keep fp32: int8 would not mend this"),
        (steady(10), steady(5), 2500, "The machine is more of a limit than the actor"),
    ],
)
def test_int8_is_advised_only_where_it_is_needed_and_helps(fp32, int8, wake_us, words):
    timing, wake = Timing(500), steady(wake_us)
    rows = [
        measured("native", name, "", timing, spread, wake=wake) for name, spread in (("fp32", fp32), ("int8", int8))
    ]
    profile = conclude(
        TargetResults("host", "", rows, wake_us=wake), PolicyVariants(load_policy("sac.onnx"), {}, None), timing
    )
    assert words in " ".join(profile.advice)
