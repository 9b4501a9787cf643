"""Keeps track of the tracers that a script opens, to steer them and to close them at its end."""

import etwire

if False:
    from typing import Any


class _EtwireTracers:
    def __init__(self, commands: "list[bytes] | None") -> None:
        """With `commands`, every tracer listens to the host, and obeys these before any event."""
        self.commands = commands
        self.tracers: list[Any] = []
        etwire.Tracer._on_open = self.adopt

    def adopt(self, tracer: "Any") -> None:
        self.tracers = [each for each in self.tracers if not each.closed()] + [tracer]
        if self.commands is None:
            return
        try:
            tracer.enable_control()
        except ValueError:  # its sink gives no input; the host says that nothing listens
            return
        for command in self.commands:
            tracer._run(self.obey, command)

    def obey(self, tracer: "Any", command: bytes) -> None:
        for code in command:
            tracer._services[0]._take(code)

    def close(self, failed: bool) -> None:
        etwire.Tracer._on_open = None
        for tracer in self.tracers:
            tracer._close_with(failed)
