"""Puts the data, the style sheet and the script into one file that needs no network."""

import base64
import hashlib
import html
import json
from pathlib import Path

from ...core.text import printable
from ..model import Figures
from ..sections import all_sections
from ..text import render_text
from .content import content

_FOLDER = Path(__file__).parent
_START = 'import "etwire/main.js";'


def render_html(report: Figures) -> str:
    # An import map lets the modules import each other by name, though none is a file of its own.
    modules = {
        f"etwire/{path.name}": f"data:text/javascript;base64,{_base64(path.read_bytes())}"
        for path in sorted(_FOLDER.glob("script/*.js"))
    }
    import_map = json.dumps({"imports": modules})
    allowed = " ".join(
        f"'sha256-{_base64(hashlib.sha256(script.encode()).digest())}'"
        for script in (import_map, _START)
    )
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src data: {allowed}"
    # With every "<" escaped, no name or line of source can end the element that holds the data.
    data = json.dumps(content(report), separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    data = data.replace("<", "\\u003c")
    title = printable(", ".join(Path(source.name).name for source in report.sources))
    text = render_text(all_sections(report, 20), 100, False)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{html.escape(title)} - etwire report</title>
<style>{(_FOLDER / "style.css").read_text("utf-8")}</style>
<script type="application/json" id="data">{data}</script>
<script type="importmap">{import_map}</script>
<script type="module">{_START}</script>
<body>
<!-- The script replaces this. It stays where scripts are off, as in some previews. -->
<pre>{html.escape(text)}</pre>
</body>
</html>
"""


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
