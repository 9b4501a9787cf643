"""Runs after tracers.py on a board that still has etwire 0.1, which lacks the public names."""

import etwire

if False:
    from typing import Any

    from .tracers import _EtwireTracers


class _EtwireOldTracers(_EtwireTracers):
    def watch(self, adopt: "Any") -> None:
        etwire.Tracer._on_open = adopt  # type: ignore[attr-defined]

    def obey(self, tracer: "Any", control: "Any", command: bytes) -> None:
        take = tracer._services[0]._take
        tracer._run(lambda _, codes: [take(code) for code in codes], command)

    def end(self, tracer: "Any", failed: bool) -> None:
        tracer._close_with(failed)
