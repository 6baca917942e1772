import re
from xml.etree import ElementTree

import numpy as np
import pytest

from flightrt.reports.axes import LEFT, RIGHT, TOP
from flightrt.reports.plots import Series, Spans, Track, histogram, lines, path


def parse(plot):
    return ElementTree.fromstring(f"<div>{plot}</div>")


def outlines(plot, kind):
    return [mark.get("d") for mark in parse(plot).iter("path") if kind in mark.get("class").split()]


def points(outline):
    return np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", outline), float)


def test_one_spike_in_a_million_points_is_drawn_where_it_is():
    y = np.zeros(1_000_001)
    y[250_000] = 10
    plot = lines("t", [Series("a", np.arange(y.size), y)], "x", "y")
    drawn = points(outlines(plot, "curve")[0])
    assert len(plot) < 30_000
    assert drawn[drawn[:, 1].argmin()] == pytest.approx([LEFT + (RIGHT - LEFT) / 4, TOP + 8], abs=1)


def test_a_line_breaks_where_it_has_no_value():
    plot = lines("t", [Series("a", range(5), [1, 2, np.inf, 3, 4])], "x", "y")
    assert outlines(plot, "curve")[0].count("M") == 2


def test_the_shortest_span_shows_and_many_merge():
    series = [Series("a", [0, 1000], [0, 1])]
    assert outlines(lines("t", series, "x", "y", spans=[Spans("s", [500], [500.001])]), "shade")[0].count("M") == 1
    starts = np.arange(0, 1000, 0.01)
    assert outlines(lines("t", series, "x", "y", spans=[Spans("s", starts, starts)]), "shade")[0].count("M") == 1


def test_a_histogram_shows_its_one_late_sample_past_the_limit():
    plot = histogram("t", {"a": [*[10.0] * 100_000, 5000.0]}, "us", "ticks", {"deadline": 2000})
    limit_px = float(parse(plot).find(".//g[@class='limit']/line").get("x1"))
    assert (points(outlines(plot, "bars")[0])[:, 0] > limit_px).tolist() == [False, True]


def test_a_path_flown_again_and_again_is_no_larger_and_keeps_its_excursion():
    angle = np.linspace(0, 600 * np.pi, 300_000)
    track = np.stack([np.sin(angle), np.sin(2 * angle), 0 * angle], axis=1)
    track[123_456, 2] = 3
    plot = path("t", [Track("a", track)])
    heights = np.sort(points(outlines(plot, "line")[0])[:, 1])
    assert len(plot) < 150_000 and np.median(heights) - heights[0] > 100


@pytest.mark.parametrize(
    "values",
    [[], [0.0], [5.0, 5.0], [np.nan], [-np.inf, 1], [1e308, -1e308], [1e-320, 0], [1e38, 1e-38], [1, 1 + 1e-15]],
)
@pytest.mark.filterwarnings("error")
def test_any_values_give_a_finite_plot_in_which_text_stays_text(values):
    name, spans = "<b>&", [Spans("<b>", values, values)]
    plots = [
        histogram(name, {name: values}, name, name, {name: 1.0}),
        path(name, [Track(name, np.transpose([values] * 3))], {name: (0, 0, 0)}),
        *(
            lines(name, [Series(name, values, values, (values, values), "marked")], name, name, spans=spans, **log)
            for log in ({}, {"log_x": True, "log_y": True})
        ),
    ]
    for plot in plots:
        assert parse(plot).find(".//b") is None and not re.search(r"nan|inf", plot)
