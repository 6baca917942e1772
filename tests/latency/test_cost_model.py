from typing import get_args

import pytest

from flightrt.hw_profiles.board import Core
from flightrt.latency.cost_model import MLPERF_TINY, PACES, RLTOOLS_LARGE_IDEAL_CYCLES_PER_MAC


@pytest.mark.parametrize("point", MLPERF_TINY, ids=lambda point: point.board)
def test_the_model_fitted_on_rltools_predicts_mlperf_tiny(point):
    pace = PACES[point.core]
    assert RLTOOLS_LARGE_IDEAL_CYCLES_PER_MAC * pace.likely == pytest.approx(point.cycles_per_mac, rel=0.25)
    assert pace.low < point.cycles_per_mac / RLTOOLS_LARGE_IDEAL_CYCLES_PER_MAC < pace.high


def test_every_core_has_a_range_and_only_published_ones_claim_calibration():
    assert set(PACES) == set(get_args(Core))
    assert all(pace.low < pace.likely < pace.high for pace in PACES.values())
    calibrated = {core for core, pace in PACES.items() if "uncalibrated" not in pace.source}
    assert calibrated == {"cortex-m4", "cortex-m7", "cortex-a72"}
