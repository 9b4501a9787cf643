"""Asks the host for something over the console. link/file_server.py describes the exchange."""

import gc
import sys

if False:
    from typing import Any

    _etwire_decode: Any

_etwire_count = 0


def _etwire_ask(value: str, buffer: bytearray = bytearray(1)) -> bytes:  # noqa: B008
    global _etwire_count
    _etwire_count = count = _etwire_count + 1
    line = "?\n"
    if value.startswith("read"):
        gc.collect()  # code that is loaded among garbage leaves no large block free
    while True:
        if line.endswith("?\n"):
            sys.stdout.write("\x1b]0;etwire %d %s\x07" % (count, value))  # noqa: UP031
        try:
            try:
                line = sys.stdin.readline()
            except MemoryError:
                # The rest must not reach the raw REPL, which halts the firmware if it has no room.
                # An answer also opens with a line feed. If none is left, the host's prompt has one.
                count = 0
                while count < 2 or buffer[0] != 10:
                    count += sys.stdin.readinto(buffer)  # type: ignore[union-attr]
                raise
            start = line.index(" ")
            data: bytes = _etwire_decode(line[start + 1 : -1])
            if line[:start] == "%d:%d" % (count, sum(data) + len(data)):  # noqa: UP031
                sys.stdout.write("\x1b]0;etwire %d %s\x07" % (count, ""))  # noqa: UP031
                return data
        except (ValueError, SyntaxError, NameError):
            pass  # a command for a tracer, or an answer that lost some bytes
