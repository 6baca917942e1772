import numpy as np

from flightrt.identification.segments import MAX_FITTED_S, MAX_SEGMENT_S, find_spans, to_segments
from flightrt.identification.signals import FlightRecord, Frame, Series, Signals


def record(duration_s, rate_hz, rates=np.zeros_like, **more):
    times_s = np.arange(0, duration_s, 1 / rate_hz)

    def series(function, columns):
        return Series(times_s, np.tile(function(times_s)[:, None], columns))

    others = {name: series(function, 4) for name, function in more.items()}
    signals = Signals(series(np.ones_like, 4), series(rates, 3), series(np.ones_like, 3), **others)
    return [FlightRecord("log", Frame(), (signals,))]


def test_a_tone_at_the_grids_rate_does_not_pass_for_slow_motion():
    records = record(10, 2000, lambda times_s: np.sin(times_s) + np.sin(2 * np.pi * 201 * times_s))
    (segment,) = to_segments(find_spans(records), records)
    assert abs(segment.rates_b.values[1:-1, 0] - np.sin(segment.times_s[1:-1])).max() < 0.02


def test_of_a_long_flight_the_excited_and_the_liveliest_parts_are_kept():
    records = record(
        3600, 10, lambda times_s: times_s / 3600, excitation=lambda times_s: 1.0 * (abs(times_s - 110) < 10)
    )
    first, *others = spans = find_spans(records)
    assert first.is_excited and abs(first.start_s - 100) < 0.2 and abs(first.end_s - 120) < 0.2
    assert min(span.start_s for span in others) > 3600 - MAX_FITTED_S - MAX_SEGMENT_S
    assert MAX_FITTED_S <= sum(span.duration_s for span in spans) <= MAX_FITTED_S + MAX_SEGMENT_S
