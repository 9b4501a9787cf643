"""The formats that hold a trace, told apart by content. A new one needs a row in READERS."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..core.errors import FormatError
from ..core.files import StrPath
from ..core.text import counted
from ..model.joining import join_boots
from ..model.selection import Selection
from ..model.trace import Trace
from .etdump.arm_log import read_arm_log
from .etdump.reader import HEADER_SIZE, is_etdump, read_etdump
from .etdump.schema import debug_buffer_beside
from .etdump.times import with_times
from .logs import load_stream, read_chunks
from .pipes import rereadable

Progress = Callable[[int, int], None]
_HEAD_SIZE = 64


@dataclass(frozen=True)
class Input:
    """A file to read, and what the user said about it."""

    file: Path
    source: str  # What messages call it. For a pipe, `file` is a copy.
    debug_buffer: StrPath | None = None
    hz: int | None = None
    counts_cycles: bool = False
    selection: Selection = Selection()
    progress: Progress | None = None

    @cached_property
    def head(self) -> bytes:
        with open(self.file, "rb") as opened:
            return opened.read(_HEAD_SIZE)


def read_input(given: Input) -> Trace:
    if not given.head:
        raise FormatError(f"{given.source} is empty: nothing was recorded in it")
    for read in READERS:
        if (trace := read(given)) is not None:
            return trace
    raise FormatError(f"{given.source} {_what_it_is(given)}")


def _etdump(given: Input) -> Trace | None:
    if not is_etdump(given.head):
        return None
    debug_buffer, beside = given.debug_buffer, debug_buffer_beside(given.source)
    if debug_buffer is None and beside.is_file():
        debug_buffer = beside
    contents = given.file.read_bytes()
    trace = read_etdump(contents, _contents(debug_buffer), given.source, given.progress)
    trace = replace(trace, sources=(str(debug_buffer),) if debug_buffer else ())
    trace = _annotated(with_times(trace, given.hz, given.counts_cycles), in_cycles=False)
    return given.selection.apply(trace)


def _stream(given: Input) -> Trace | None:
    trace = load_stream(given.file, given.progress, given.selection)
    if trace is None or (given.hz is None and given.debug_buffer is None):
        return trace
    ignored = "a capture has its own clock and tensors: the options for ETDumps do not apply"
    return replace(trace, notes=[*trace.notes, ignored])


def _arm_log(given: Input) -> Trace | None:
    debug_buffer = _contents(given.debug_buffer)
    dumps, faults = read_arm_log(read_chunks(given.file), debug_buffer, given.source)
    if not dumps:
        return None
    trace = join_boots([with_times(dump, given.hz, given.counts_cycles) for dump in dumps])
    trace = _annotated(replace(trace, findings=faults + trace.findings), in_cycles=True)
    return given.selection.apply(trace)


# The readers are tried in this order. Each returns the selected part of the trace, or None if the
# file is not in its format.
READERS: list[Callable[[Input], Trace | None]] = [_etdump, _stream, _arm_log]

# Files that people mistake for a trace: how each begins, and what to tell them.
MISTAKES = {
    rb"....ET\d\d": "is an ExecuTorch program, not a trace: give its ETDump, and this with --pte",
    rb"PK\x03\x04.{26}ETRECORD": "is an ETRecord, not a trace: give it with --etrecord",
    rb"PK\x03\x04|\x1f\x8b": "is an archive, not a trace: if it holds one, unpack it first",
}


def _what_it_is(given: Input) -> str:
    for beginning, advice in MISTAKES.items():
        if re.match(beginning, given.head, re.DOTALL):
            return advice
    if given.file.suffix == ".etdp" and len(given.head) < HEADER_SIZE:
        return f"is cut short, at {counted(len(given.head), 'byte')}: copy it again"
    return (
        "holds no etwire frame, ETDump or Arm runner dump: "
        "check the file, and the baud rate if it is a serial log"
    )


def _contents(path: StrPath | None) -> bytes | None:
    if path is None:
        return None
    with rereadable(path) as file:
        return file.read_bytes()


def _annotated(trace: Trace, in_cycles: bool) -> Trace:
    notes = list(trace.notes)
    if len(trace.spans) and not (trace.spans.start.any() or trace.spans.end.any()):
        notes.append("every time is zero: the core that wrote this dump has no cycle counter")
    elif trace.boots[0].hz is None and (in_cycles or trace.boots[0].wrapped):
        notes.append("times are 32-bit counts, shown as ns: give the rate with --clock-hz")
    missing = sum(tensor.data is None for value in trace.values for tensor in value.tensors)
    if missing and not trace.findings:
        notes.append(
            f"no data for {counted(missing, 'tensor')}: name the debug buffer with --debug-buffer"
        )
    return replace(trace, notes=notes)
