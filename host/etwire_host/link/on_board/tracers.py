"""Keeps track of the tracers that a script opens, to steer them and to close them at its end."""

import etwire

if False:
    from typing import Any


class _EtwireTracers:
    def __init__(self, commands: "list[bytes] | None") -> None:
        """With `commands`, every tracer listens to the host, and obeys these before any event."""
        self.commands = commands
        self.tracers: list[Any] = []
        self.watch(self.adopt)

    def watch(self, adopt: "Any") -> None:
        etwire.on_open = adopt

    def adopt(self, tracer: "Any") -> None:
        self.tracers = [each for each in self.tracers if not each.closed()] + [tracer]
        if self.commands is None or not hasattr(tracer, "enable_control"):  # as on a SpanTracer
            return
        try:
            control = tracer.enable_control()
        except ValueError:  # its sink gives no input; the host says that nothing listens
            return
        for command in self.commands:
            self.obey(tracer, control, command)

    def obey(self, tracer: "Any", control: "Any", command: bytes) -> None:
        control.feed(command)

    def end(self, tracer: "Any", failed: bool) -> None:
        tracer.close(failed)

    def close(self, failed: bool) -> None:
        self.watch(None)
        for tracer in self.tracers:
            self.end(tracer, failed)
