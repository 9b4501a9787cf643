import pytest

from etwire_host import Report
from support.browser import PROGRAMS, Browser


@pytest.fixture(scope="session", params=PROGRAMS)
def browser(request):
    started = Browser(request.param)
    yield started
    started.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report or a trace in the browser. The page must ask for nothing and log nothing."""
    page = tmp_path / "report.html"

    def visit(report, **window):
        report = report if isinstance(report, Report) else Report(report)
        page.write_text(report.to_html(), encoding="utf-8")
        browser("visit", page.as_uri(), **window)
        return browser

    yield visit
    if page.exists():
        seen = browser("seen")
        assert seen["complaints"] == []
        assert {url for url in seen["requests"] if not url.startswith("data:")} <= {page.as_uri()}
