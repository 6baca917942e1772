"""Report pages in a real browser, as their reader has them: opened from a file, with a mouse."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

_PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@contextmanager
def chromium():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


class Tab:
    """`problems` holds every error, warning and dialog, and every request for anything but the page itself."""

    def __init__(self, browser):
        self.page, self.problems = browser.new_page(viewport={"width": 1000, "height": 900}, offline=True), []
        self._address = ""
        self.page.on("console", lambda message: message.type in ("error", "warning") and self._note(message.text))
        self.page.on("pageerror", lambda error: self._note(error.stack))
        self.page.on("dialog", lambda dialog: (self._note(dialog.message), dialog.dismiss()))
        self.page.on("request", lambda request: request.url != self._address and self._note(request.url))

    def _note(self, problem):
        self.problems.append(problem)

    def open(self, path):
        self._address = Path(path).resolve().as_uri()
        self.page.goto(self._address)
        self.page.evaluate(f"drawn.then(() => {_PAINTED})")

    def settle(self):
        self.page.evaluate(_PAINTED)

    def wait_until(self, condition):
        """`condition` is JavaScript about `plots`. Playwright's own waiting needs `eval`, which a page forbids."""
        for _ in range(600):
            if self.page.evaluate(f"drawn.then((plots) => {condition})"):
                return
            self.settle()
        pytest.fail(f"Never true: {condition}")

    def ask(self, title, expression):
        """`expression` is JavaScript about the `figure`, `view` and `holder` of the last plot with that title."""
        find = "(await drawn).findLast(({holder}) => holder.ariaLabel === title)"
        return self.page.evaluate(
            f"async (title) => {{ const {{figure, view, holder}} = {find}; return {expression} }}", title
        )

    def point_at(self, title, x, y=None):
        """Move the mouse to those values, or to half the plot's height."""
        self.ask(title, "holder.scrollIntoView({block: 'center'})")
        down = "view.frame.bbox.vcenter" if y is None else f"view.frame.y_scale.compute({y})"
        box, across, down = self.ask(
            title, f"[view.el.getBoundingClientRect(), view.frame.x_scale.compute({x}), {down}]"
        )
        self.page.mouse.move(box["x"] + across, box["y"] + down, steps=2)

    def drag(self, title, from_x, to_x):
        self.point_at(title, from_x)
        self.page.mouse.down()
        self.point_at(title, to_x)
        self.page.mouse.up()
        self.settle()

    def tip(self):
        return self.page.locator(".bk-tooltip-content:visible").first.inner_text()
