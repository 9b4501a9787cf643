"""Finds the ETDump that ExecuTorch's Arm runner prints as shell commands."""

import base64
import binascii
import re
from collections.abc import Iterable

from ...core.errors import FormatError
from ...model.trace import Trace
from .reader import read_etdump

_ESCAPES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")
_REMEDY = "record the console again, up to #[END]"
_START = b"#[RUN THIS]"
# These two match text without its line breaks and blanks.
_COMMAND = re.compile(rb'echo"([^"]*)"\|base64(?:-d|--decode)>(etdump|debug_buffer)\.bin')
_OPENING = re.compile(rb'echo"[A-Za-z0-9+/]{16}')
# This also matches a terminal's timestamp.
_LINE_BREAK = re.compile(rb"[\r\n]+(?:\[[^\]\r\n]{0,40}\] ?)?")


def read_arm_log(
    chunks: Iterable[bytes], debug_buffer: bytes | None, source: str
) -> tuple[list[Trace], list[str]]:
    """The dumps in a log, one for each boot, and a line for each part that cannot be read.

    `debug_buffer` takes the place of any that the log holds.
    """
    dumps, faults = [], []
    sections = _sections(chunks)
    for number, section in enumerate(sections, 1):
        which = "the Arm runner's dump" + (f" {number}" if len(sections) > 1 else "")
        printed = {name.decode(): text for text, name in _COMMAND.findall(section)}
        if len(_OPENING.findall(section)) > len(printed) or "etdump" not in printed:
            faults.append(f"{which} is cut short: {_REMEDY}")
        files: dict[str, bytes] = {}
        for name, text in printed.items():
            try:
                files[name] = base64.b64decode(text, validate=True)
            except binascii.Error:
                faults.append(f"the base64 of {name}.bin in {which} is damaged: {_REMEDY}")
        if "etdump" in files:
            buffer = files.get("debug_buffer") if debug_buffer is None else debug_buffer
            try:
                dumps.append(read_etdump(files["etdump"], buffer, which))
            except FormatError as error:
                faults.append(str(error))
    if faults and not dumps:
        raise FormatError(f"{source}: {faults[-1]}")
    return dumps, faults


def _sections(chunks: Iterable[bytes]) -> list[bytes]:
    """The text after each start marker. What comes before the first is not kept."""
    kept = bytearray()
    started = False
    for chunk in chunks:
        kept += chunk
        if not started:
            found = [at for marker in (_START, b'echo "') if (at := kept.find(marker)) >= 0]
            started = bool(found)
            del kept[: min(found, default=max(len(kept) - len(_START), 0))]
    unmarked, *marked = _ESCAPES.sub(b"", kept).split(_START)
    # A terminal may have wrapped a line anywhere, even in the command, and padded it with blanks.
    unmarked, *marked = (
        _LINE_BREAK.sub(b"", section).translate(None, b" \t") for section in (unmarked, *marked)
    )
    sections = [unmarked, *marked] if _COMMAND.search(unmarked) else marked
    return [section.partition(b"#[END]")[0] for section in sections]
