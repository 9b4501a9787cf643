"""Opens files in speedscope, in headless Chromium, and prints each one's table of frames as JSON.

Usage: ask_speedscope.py INDEX.html FILE...
"""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

index, *files = sys.argv[1:]
program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))))
tables = []
with sync_playwright() as playwright:
    # speedscope does not start without WebGL, which a machine without a GPU has to emulate.
    browser = playwright.chromium.launch(
        executable_path=program, args=["--enable-unsafe-swiftshader"]
    )
    for file in files:
        page = browser.new_page(viewport={"width": 1400, "height": 1600}, offline=True)
        page.set_default_timeout(120_000)
        page.on("dialog", lambda dialog: sys.exit(f"speedscope says: {dialog.message}"))
        page.goto(Path(index).as_uri())
        page.set_input_files("input[type=file]", file)
        page.get_by_text("Sandwich").click()
        lines = "tr:has(td):visible"  # A file of several profiles also has a hidden list of them.
        page.wait_for_selector(lines)
        rows = [row.locator("td").all_inner_texts() for row in page.locator(lines).all()]
        tables.append({name.strip(): [total, own] for total, own, name in rows})
        page.close()
    browser.close()
print(json.dumps(tables))
