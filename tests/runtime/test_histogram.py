import numpy as np
import pytest

from flightrt.runtime.histogram import Histogram


@pytest.mark.parametrize("typical_ns", [40, 5_000, 3e9])
def test_percentiles_are_within_one_percent_and_never_flatter(typical_ns):
    samples = (np.random.default_rng(0).lognormal(0, 1, 4999) * typical_ns).astype(int)
    histogram = Histogram()
    for sample in samples.tolist():
        histogram.add(sample)
    spread = histogram.percentiles()
    exact = np.percentile(samples, [50, 99, 99.9, 100], method="inverted_cdf") / 1000
    ratios = np.array([spread.p50, spread.p99, spread.p99_9, spread.max]) / exact
    assert ((ratios >= 1) & (ratios < 1.01)).all()
