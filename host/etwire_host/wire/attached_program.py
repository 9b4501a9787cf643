"""What a capture's attachments say of the program that ran: its files, and how it was started."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ..model.sites import SiteTable

SITES, LINE_ORIGINS = "sites", "line origins"
_BOARD_FOLDER = re.compile(r"^\.?/(?:flash/|etwire-run/)?")
_TYPE_IN_RUN: dict[str, type] = {
    "reason": str,
    "script": str,
    "heap_before": int,
    "lines": list,
    "files": dict,
    "modules": dict,
}


class AttachedProgram:
    """It never changes, so the boots of a reset loop share one, and what is worked out from it."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    @cached_property
    def sources(self) -> dict[str, str]:
        sources = self.values.get("sources")
        items = sources.items() if isinstance(sources, dict) else ()
        return {file: text for file, text in items if isinstance(text, str)}

    @cached_property
    def run(self) -> dict[str, Any]:
        """The entries of the attachment `run` that have the types which their users expect."""
        run = self.values.get("run")
        return {k: v for k, v in run.items() if _fits(k, v)} if isinstance(run, dict) else {}

    @cached_property
    def sites(self) -> SiteTable:
        texts = self.values.get(SITES)
        return SiteTable.decode(map(str, texts if isinstance(texts, list) else ()))

    def relative(self, file: str, table: SiteTable | None = None) -> str:
        """A file's name as the board has it, made relative to the script's folder."""
        if file.endswith("/simulated_start.py"):
            return "machine.py"  # The simulated board has that module's timers in Python.
        renamed = self.run.get("files", {})
        path = str(renamed.get(file) or _BOARD_FOLDER.sub("", file))
        if file[:1] == "/" and not path.startswith("lib/"):
            # A copy may lie in any folder, and the unix port gives its files their whole paths.
            own = [each for each in self._files_of_copy(table) if file.endswith(f"/{each}")]
            return max(own, key=len, default=path)
        return path

    def _files_of_copy(self, table: SiteTable | None) -> Iterable[str]:
        """Empty if the host started the program, as it then knows where the files are."""
        if self.run.get("has_launcher"):
            return list(self.run.get("modules", ()))
        if table is None or "modules" in self.run:
            return ()
        return [site.file for site in table.sites.values() if site.file]

    def module_of(self, file: str) -> str:
        """The dotted name of the module in a file that `relative` has named."""
        if name := self.run.get("modules", {}).get(file):
            return str(name)
        path = file.removesuffix(".py").removesuffix(".mpy").removesuffix("/__init__")
        return path.removeprefix("lib/").removeprefix(".frozen/").replace("/", ".")

    def real_line(self, file: str, line: int) -> int:
        """The user's line for one that a traceback of the rewritten program names."""
        try:
            return int(self.values[LINE_ORIGINS][file][line - 1])
        except (LookupError, TypeError, ValueError):
            return line


def _fits(key: str, value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value
    is_text = not isinstance(value, dict | list) or all(isinstance(e, str) for e in inner)
    return isinstance(value, _TYPE_IN_RUN.get(key, object)) and is_text
