from pathlib import Path

from flightrt.reports.page import element
from tests.pages import Parsed

MARKUP = "<script>alert('&amp;')</script>"


def test_the_report_stands_alone_has_plots_and_keeps_the_user_s_text_as_text(cli):
    Path("own.toml").write_text(
        f'name = "{MARKUP}"\nnotes = ["[red]{MARKUP}"]\ncore = "other-microcontroller"\n'
        "clock_hz = 1e9\nflash_bytes = 20000\nram_bytes = 131072\n"
    )
    status, out, _ = cli("profile", "--target", "own.toml", "--report", "new/report.html")
    markup = Path("new/report.html").read_text()
    page = Parsed(markup)
    assert status == 0 and f"[red]{MARKUP}" in out and f"[red]{MARKUP}" in page.text
    assert len(page.data) == 3 and "Estimated, not measured" in page.text and "kB over" in page.text
    assert len(page.scripts) == 3 and "alert('&amp;')</" not in markup
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)


def test_an_attribute_stays_one_attribute():
    assert Parsed(element("p", title='" hidden="')).tags == [("p", {"title": '" hidden="'})]
