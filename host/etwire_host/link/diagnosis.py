"""The likely cause, when a port gives no frames."""

import re

from ..core.text import counted

_NOISE = re.compile("[\0-\x03\x05-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f\ufffd]")
# CircuitPython translates its messages, so these match only what every language keeps.
_NO_PACKAGE = re.compile(r"ImportError: .*\betwire\b(?!\.)")
_AT_REPL = re.compile(r">>> \Z|REPL.*\w[-+]D|raw REPL; CTRL-B")


def explain_silence(
    port: str, baud: int, text: bytes, damaged_frames: int, other_port: str | None = None
) -> str:
    """`text` is the latest of what came instead; `other_port` is the same board's second port."""
    said = text.decode(errors="replace")
    if len(_NOISE.findall(said)) > max(3, len(said) // 5):
        return (
            f"{port} gives only noise: the baud rate is probably not {baud}; "
            "pass the board's with --baud"
        )
    if damaged_frames > 1:
        return (
            f"{port} gives only damaged frames ({counted(damaged_frames, 'frame')}): "
            "close any other program that reads it, and check the cable and --baud"
        )
    if _NO_PACKAGE.search(said):
        return f"the board on {port} lacks the etwire package: install it with `etwire flash`"
    if _AT_REPL.search(said):
        return (
            f"the board on {port} is at its prompt, so no tracer is running: "
            "start one with `etwire run`, or restart the board's program with --reset"
        )
    elsewhere = f"try -p {other_port}" if other_port else "name that port with -p"
    if said:
        return (
            f"{port} gives text but no trace: no tracer is running, or it writes to another port "
            f"(usb_cdc.data or a UART); {elsewhere}"
        )
    return (
        f"{port} is silent: no tracer is running (--reset restarts the board's program), "
        f"or it writes to another port ({elsewhere})"
    )
