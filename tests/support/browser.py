"""A real browser, driven through Playwright in the viewers' own Python environment."""

import json
import shutil
import subprocess

from support import tool
from support.viewers import SCRIPTS

PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}


class Browser:
    """`browser("click", "nav button")` calls that method of the page, and gives its result."""

    def __init__(self, kind):
        program = next(filter(None, map(shutil.which, PROGRAMS[kind])), None)
        assert program, f"{kind} is not on PATH: the make target for these tests installs it"
        self.kind = kind
        self._process = subprocess.Popen(
            [tool("viewers/bin/python"), SCRIPTS / "drive_browser.py", kind, program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, method, *arguments, **keywords):
        print(json.dumps([method, arguments, keywords]), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["answer"]

    def close(self):
        self._process.communicate(timeout=60)

    def each(self, selector, expression):
        """JavaScript's `expression` for each visible element `e` that matches."""
        script = f"all => all.filter(e => e.checkVisibility()).map(e => {expression})"
        return self("eval_on_selector_all", selector, script)

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def box(self, selector):
        """Scrolls the first match into sight, and gives its rectangle in the window."""
        script = "e => (e.scrollIntoView({block: 'center'}), e.getBoundingClientRect().toJSON())"
        return self("eval_on_selector", selector, script)

    def is_on_screen(self, selector):
        script = """e => {
            const box = e.getBoundingClientRect();
            return box.top >= 0 && box.top + 16 <= innerHeight && box.left >= 0 && box.width > 0;
        }"""
        return self("eval_on_selector", selector, script)

    def ink(self, selector):
        """How much of each column of a canvas's pixels is painted, from 0 to 1."""
        script = """canvas => {
            const { width, height } = canvas;
            const copy = new OffscreenCanvas(width, height).getContext("2d");
            copy.drawImage(canvas, 0, 0);
            const { data } = copy.getImageData(0, 0, width, height);
            const columns = Array(width).fill(0);
            for (let i = 0; i < width * height; i++) columns[i % width] += data[4 * i + 3];
            return columns.map(sum => sum / 255 / height);
        }"""
        return self("eval_on_selector", selector, script)

    def module(self, name, expression):
        """JavaScript's `expression`, with one of the page's own modules as `m`."""
        return self("evaluate", f"import('etwire/{name}').then(m => {expression})")
