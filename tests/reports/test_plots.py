import numpy as np
import pytest

from flightrt.errors import InputError
from flightrt.reports import page
from flightrt.reports.plots import Interval, Series, Spans, Timeline, Track, histogram, intervals, lines, path
from flightrt.reports.thinning import trail
from tests.pages import Parsed

MARKUP = "</script><!--<b>&"


def on_timeline(time_s, y, **options):
    timeline = Timeline(time_s, **options)
    markup = timeline.linked(timeline.plot("y", [Series("a", y)]))
    shared, plot = Parsed(markup).data
    return len(markup), shared, plot["curves"][0]


def test_one_spike_in_half_an_hour_is_kept_within_a_fifth_of_a_second():
    y = np.zeros(900_000)
    y[250_050], y[250_051], y[700_000] = 10, np.inf, -3
    size, shared, curve = on_timeline(np.arange(y.size) / 500, y)
    (up,), (down,) = np.flatnonzero(curve["high"]), np.flatnonzero(curve["low"])
    assert size < 300_000 and (curve["high"][up], curve["low"][down]) == (10, -3)
    assert (shared["x"]["first"][up], shared["x"]["last"][up]) == (500, 500.198)


def test_a_short_series_and_a_chosen_part_of_a_long_one_keep_every_point():
    y = np.arange(18_000)
    assert on_timeline(y / 500, y)[2]["low"].tolist() == y.tolist()
    y = np.arange(100_000)
    _, _, curve = on_timeline(y / 500, y, whole=[slice(5000, 5501)])
    assert curve["low"][curve["low"] == curve["high"]].tolist() == list(range(5000, 5500))


def test_a_line_breaks_where_it_has_no_value():
    (plot,) = Parsed(lines("t", [Series("a", [1, 2, np.inf, 3, 4], range(5))], "x", "y")).data
    np.testing.assert_array_equal(plot["curves"][0]["low"], [1, 2, np.nan, 3, 4])


def test_the_shortest_span_is_kept_and_many_merge():
    time_s, starts_s = np.arange(100_000) / 100, np.arange(100, 200, 0.02)
    spans = [Spans("one", [500], [500.001], "bad"), Spans("many", starts_s, starts_s + 0.01, "muted")]
    one, many = on_timeline(time_s, time_s, spans=spans)[1]["spans"]
    assert np.ravel(one["edges"]).tolist() == [500, 500.001] and np.ravel(many["edges"]) == pytest.approx([100, 199.99])


def test_a_histogram_counts_every_sample_and_shows_the_late_one_past_the_limit():
    (plot,) = Parsed(histogram("t", {"a": [0, *[10.0] * 100_000, 5000.0]}, "us", "ticks", {"deadline": 2000})).data
    bars = plot["glyphs"][0]["columns"]
    assert plot["x_limits"] == [["deadline", 2000]] and bars["top"].sum() == 100_002
    assert bars["top"][bars["left"] > 2000].tolist() == [1] and bars["left"][-1] <= 5000 < bars["right"][-1]


def test_an_interval_from_zero_starts_at_the_foot_of_a_logarithmic_axis():
    rows = [Interval(MARKUP, 0, value, value) for value in (2, 10, 100)]
    (plot,) = Parsed(intervals("Times", rows, {"most": 100}, "{:g} us".format)).data
    bars, dots = ([glyph["columns"] for glyph in plot["glyphs"][start::2]] for start in (0, 1))
    assert [bar["left"] for bar in bars] == [[1]] * 3 and [dot["x"] for dot in dots] == [[2], [10], [100]]
    assert plot["figure"]["x_axis_type"] == "log" and plot["y_ticks"][0] == [0, MARKUP]
    assert [words for _, words in plot["x_ticks"]] == ["1 us", "10 us", "100 us", "1000 us"]


def test_a_path_flown_again_and_again_is_no_larger_and_keeps_its_shape_and_its_excursion():
    angle = np.linspace(0, 600 * np.pi, 300_000)
    track = np.stack([np.sin(2 * angle) / 2, np.sin(angle), 0 * angle], axis=1)
    track[123_456, 2] = 3
    markup = path("t", [Track("a", angle, track)], {})
    above, side = Parsed(markup).data
    assert len(markup) < 400_000 and (side["figure"]["x_axis_label"], side["figure"]["y_axis_label"]) == (
        "y, m",
        "z, m",
    )
    above, side = (view["glyphs"][1]["columns"] for view in (above, side))
    assert np.nanmax(side["y"]) == 3 and side["time"][np.nanargmax(side["y"])] == np.float32(angle[123_456])
    steps = np.hypot(np.diff(above["x"]), np.diff(above["y"]))
    assert np.nanmax(steps) < 0.03 and np.nansum(steps) > 6.09  # the length of one lap


def test_a_thinned_path_never_bridges_a_gap():
    x = np.linspace(0, 1, 10_000, dtype=np.float32)
    x[:10] = x[4000:6000] = np.nan
    drawn = trail(x, x, 100).tolist()
    assert len(drawn) <= 101 and (drawn[0], drawn[-1]) == (10, 9999)
    assert drawn.count(-1) == 1 and drawn[drawn.index(-1) - 1 :][:3] == [3999, -1, 6000]


@pytest.mark.parametrize(
    "values",
    [[], [0.0], [5.0, 5.0], [np.nan], [-np.inf, 1], [1e308, -1e308], [1e-320, 0], [3e38, -3e38, 1e-38], [1, 1 + 1e-15]],
)
@pytest.mark.parametrize("repeats", [1, 10_000])
@pytest.mark.filterwarnings("error")
def test_any_values_give_a_valid_plot_in_which_text_stays_text(values, repeats):
    values = np.tile(values, repeats)
    time_s = np.arange(len(values))
    timeline = Timeline(time_s, [Spans(MARKUP, time_s, time_s, "bad")])
    for markup in (
        histogram(MARKUP, {MARKUP: values}, MARKUP, MARKUP, {MARKUP: 1.0}),
        path(MARKUP, [Track(MARKUP, time_s, np.transpose([values] * 3))], {MARKUP: (0, 0, 0)}),
        lines(MARKUP, [Series(MARKUP, values, time_s, (values, values), "marked")], MARKUP, MARKUP, log_y=True),
        timeline.linked(timeline.plot(MARKUP, [Series(MARKUP, values)], limits={MARKUP: 1})),
    ):
        parsed = Parsed(markup)
        assert not parsed.all("b") and not parsed.scripts and "<!--" not in markup
        assert not markup or MARKUP in str(parsed.data)


def test_only_a_page_with_a_plot_needs_bokeh(monkeypatch):
    monkeypatch.setattr(page, "find_spec", lambda name: None)
    page._scripts.cache_clear()
    assert "script-src 'none'" in page.page(page.PLOT_DATA, page.bullets([page.PLOT_DATA]))
    with pytest.raises(InputError, match="Bokeh"):
        page.page("t", lines("t", [Series("a", [1], [1])], "x", "y"))
