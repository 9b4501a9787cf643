"""Drives a headless browser for a test in another process, one line of JSON each way.

Usage: drive_browser.py chromium|firefox PROGRAM

A request is [method, arguments, keywords]. The method is one of a Playwright page's, such as
`click` or `mouse.move`, or a function below.
"""

import json
import operator
import sys

from playwright.sync_api import Error, sync_playwright

kind, program = sys.argv[1:]
page = None
seen = {"requests": [], "complaints": []}


def visit(address, width=1200, height=800, has_touch=False):
    global page
    if page:
        page.context.close()
    options = {"offline": True, "has_touch": has_touch}
    if kind == "firefox":  # A stock Firefox cannot pretend to have these preferences.
        options = dict.fromkeys(
            ["color_scheme", "reduced_motion", "forced_colors", "contrast"], "null"
        )
    page = browser.new_page(viewport={"width": width, "height": height}, **options)
    seen.update(requests=[], complaints=[])
    page.on("request", lambda request: seen["requests"].append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: seen["complaints"].append(str(what)))
    page.goto(address)
    page.wait_for_selector("body.ready")


def touch(kind, *points):
    """Fingers going down, moving or coming up, for gestures that Playwright lacks."""
    if not hasattr(page, "session"):
        page.session = page.context.new_cdp_session(page)
    fingers = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(points)]
    page.session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})


OWN = {"visit": visit, "touch": touch, "seen": lambda: seen}

with sync_playwright() as playwright:
    if kind == "firefox":
        browser = playwright.firefox.launch(channel="moz-firefox", executable_path=program)
    else:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
    for line in sys.stdin:
        method, arguments, keywords = json.loads(line)
        try:
            answer = (OWN.get(method) or operator.attrgetter(method)(page))(*arguments, **keywords)
            # Drawing waits for the next frame, and a new width for the one after.
            page.evaluate(
                "new Promise(go => requestAnimationFrame(() => requestAnimationFrame(go)))"
            )
            print(json.dumps({"answer": answer}, default=lambda value: None), flush=True)
        except Error as error:
            print(json.dumps({"error": f"{error}\n{seen['complaints']}"}), flush=True)
    browser.close()
