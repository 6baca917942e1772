"""BokehJS refuses an option or a value that it does not know, so drawing a plot here also validates it."""

from dataclasses import replace

import numpy as np
import pytest

from flightrt.control.faults import Fault
from flightrt.flight.config import FlightConfig
from flightrt.reports import page, plots
from flightrt.reports.flight import flight_page
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.analysis import analyze
from flightrt.runtime.logs.events import Event, Level
from tests.browser import Tab, chromium
from tests.logs import flown

pytestmark = pytest.mark.heavy

MARKUP = "</script><img src=x onerror=alert(1)>$$a$$ @x{safe}"
RANGE = "[figure.x_range.start, figure.x_range.end]"


@pytest.fixture
def show(tmp_path):
    with chromium() as browser:
        tab = Tab(browser)

        def show(content):
            page.write_page(tmp_path / "page.html", content)
            tab.open(tmp_path / "page.html")
            return tab

        yield show


def test_a_flight_s_plots_zoom_together_show_values_and_load_nothing(show, sac, crazyflie, tmp_path):
    events = [Event(0, Level.ERROR, "autopilot", MARKUP)]
    log = read_log(flown(FlightConfig(sac, crazyflie, duration_s=0.02)).write(tmp_path / "a.mcap", events=events))
    ticks = np.repeat(log.ticks[:1], 45_000)
    ticks["index"], ticks["flown_ns"] = np.arange(45_000), np.arange(45_000) * 2_000_000
    ticks["disturbance_w"] = 0.0
    ticks["disturbance_w"][15_002, 0], ticks["cause"][15_100] = 7.25, Fault.HOST_STALL
    log = replace(log, ticks=ticks)
    tab, title = show(flight_page(log, analyze(log))), "disturbance, m/s²"
    assert f"The autopilot says: {MARKUP}" in tab.page.inner_text("main")

    drawn = "figure.renderers.find(({glyph}) => glyph.type === 'Line').data_source.data"
    assert max(tab.ask(title, drawn)["y"]) == 7.25
    shade = tab.ask(title, "figure.renderers[0].data_source.data")
    assert shade["x0"] == [30.2] and shade["x1"][0] - 30.2 > 90 / 820
    tab.point_at(title, 30)
    assert "x: 0 to 7.25" in tab.tip()

    tab.drag(title, 29, 31)
    start_s, end_s = tab.ask(title, RANGE)
    assert (start_s, end_s) == pytest.approx((29, 31), abs=0.15)
    assert tab.ask("share of the limit", RANGE) == [start_s, end_s]
    tab.wait_until(f"plots.filter(({{figure}}) => figure.x_range.start === {start_s}).length === 8")
    tab.point_at(title, 30.004)
    assert tab.tip().splitlines()[:2] == ["time, s: 30 to 30.008", "x: 0 to 7.25"]

    tab.page.mouse.dblclick(500, 450)
    tab.wait_until("plots.filter(({figure}) => figure.x_range.end === 89.998).length === 8")
    assert tab.problems == []

    # The policy would stop even a script that tried. The address is a file beside the page.
    refused = tab.page.evaluate("""new Promise((done) => {
        document.addEventListener("securitypolicyviolation", (event) => done(event.effectiveDirective));
        fetch("a.mcap").catch(() => {});
    })""")
    assert refused == "connect-src"


def test_every_kind_of_plot_draws_in_both_themes_and_keeps_text_as_text(show):
    x, y = [0, 1, 2, 3], np.array([1, 0, np.nan, 4])
    corner = plots.Track(MARKUP, x, [[0, 0, 1], [1, 0, 1], [2, 0, 1], [2, 0.5, 1]])
    figures = [
        plots.lines("lines", [plots.Series(MARKUP, y, x, (y - 1, y + 1), "marked")], "x", "y", log_y=True),
        plots.lines("one point", [plots.Series(MARKUP, [3e38], [0])], "x", "y"),
        plots.histogram("histogram", {"latency": [10, 10, 1000]}, "us", "ticks", {"deadline": 500}),
        plots.intervals("intervals", [plots.Interval(MARKUP, 2, 5, 9)], {"budget": 20}, str),
        plots.path("path", [corner], {"start": (0, 0, 1)}),
    ]
    tab = show(page.page(MARKUP, *(page.figure(figure, MARKUP) for figure in figures)))
    assert tab.page.locator(".legend").first.inner_text() == MARKUP
    for title, at, lines in [
        ("lines", (2.9,), ["x: 3", f"{MARKUP}: 4"]),
        ("histogram", (10, 1), ["latency:", "2 ticks"]),
        ("intervals", (5, 0), [f"{MARKUP}: 5 (2 to 9)"]),
        ("path, from above", (1, 0), [MARKUP, "1.000", "x, m:", "1.0000"]),
    ]:
        tab.point_at(title, *at)
        assert all(line in tab.tip() for line in lines), tab.tip()

    spans = "['x', 'y'].map((axis) => view.frame[`${axis}_scale`]).map((to) => Math.abs(to.compute(1) - to.compute(0)))"
    across_px, up_px = tab.ask("path, from above", spans)
    assert across_px == pytest.approx(up_px, rel=0.01)

    assert tab.ask("lines", "figure.title.text_color") == "#1c2330"
    tab.page.emulate_media(color_scheme="dark")
    tab.wait_until("plots[0].figure.title.text_color === '#e4e8ee'")
    assert tab.page.locator(".plot > .bk-Figure").count() == 6 and not tab.page.locator("img").count()
    assert tab.problems == []
