"""Measures the HTML report of a million spans: its size, and the time until it can be used."""

import tempfile
from pathlib import Path

from etwire_host import Report
from support.browser import PROGRAMS, Browser
from support.made_traces import many_spans

ROUNDS = 3
# Each case is the clock's tick in nanoseconds, and the longest span in ticks.
CASES = {"a board's clock": (1000, 1000), "random nanoseconds": (1, 50_000_000)}
_UNTIL_DRAWN = "performance.now()"  # asked once the page has been built and drawn


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        for case, (tick, longest) in CASES.items():
            page.write_text(Report(many_spans(1_000_000, tick, longest)).to_html(), "utf-8")
            times = ", ".join(f"{kind} {_seconds(kind, page):.2f} s" for kind in PROGRAMS)
            print(f"page of a million spans, {case}: {page.stat().st_size / 1e6:.1f} MB, {times}")


def _seconds(kind: str, page: Path) -> float:
    browser = Browser(kind)
    times = []
    for _ in range(ROUNDS):
        browser("visit", page.as_uri())
        times.append(browser("evaluate", _UNTIL_DRAWN) / 1000)
    browser.close()
    return float(min(times))


if __name__ == "__main__":
    main()
