"""Asks the host for something over the console. link/file_server.py describes the exchange."""

import gc
import sys

if False:
    from typing import Any

    _etwire_decode: Any

_etwire_count = 0


def _etwire_ask(value: str) -> bytes:
    global _etwire_count
    _etwire_count = count = _etwire_count + 1
    line = "?\n"
    if value.startswith("read"):
        gc.collect()  # code that is loaded among garbage leaves no large block free
    while True:
        if line.endswith("?\n"):
            sys.stdout.write("\x1b]0;etwire %d %s\x07" % (count, value))  # noqa: UP031
        try:
            line = sys.stdin.readline()
            start = line.index(" ")
            data: bytes = _etwire_decode(line[start + 1 : -1])
            if line[:start] == "%d:%d" % (count, sum(data) + len(data)):  # noqa: UP031
                sys.stdout.write("\x1b]0;etwire %d %s\x07" % (count, ""))  # noqa: UP031
                return data
        except (ValueError, SyntaxError, NameError):
            pass  # a command for a tracer, or an answer that lost some bytes
