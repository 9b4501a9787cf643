"""Opens any kind of trace, telling which it is by its content."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import EtwireError, FormatError, UsageError
from ..core.files import StrPath
from ..core.text import counted
from ..model.joining import join_boots
from ..model.trace import Trace
from .delegate_map import DelegateMappingBuilder
from .etdump.arm_log import read_arm_log
from .etdump.reader import HEADER_SIZE, is_etdump, read_etdump
from .etdump.schema import debug_buffer_beside
from .etdump.times import with_times

if TYPE_CHECKING:
    from ..model.filtering import Filter

Progress = Callable[[int, int], None]
_HZ_OF_UNIT = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}
_MAX_HZ = 10**12


def load(
    path: StrPath,
    *,
    debug_buffer: StrPath | None = None,
    time_unit: str | None = None,
    clock_hz: float | None = None,
    delegate_map: StrPath | DelegateMappingBuilder | None = None,
    filter: "Filter | None" = None,
    progress: Progress | None = None,
) -> Trace:
    """Read a capture, a raw stream, a terminal log, an ETDump or an Arm runner's log.

    `debug_buffer`, and `time_unit` ("ns", "us", "ms", "s") or `clock_hz`, describe an ETDump;
    a stream carries its own. The path "-" is standard input.
    `progress` is called with the bytes done and the total.
    """
    hz = _rate(time_unit, clock_hz)
    sources = [path, debug_buffer]
    try:
        if delegate_map is not None and not isinstance(delegate_map, DelegateMappingBuilder):
            sources.append(delegate_map)
            delegate_map = DelegateMappingBuilder.load(delegate_map)
        with _rereadable(path) as file:
            trace = _read(file, str(path), debug_buffer, hz, clock_hz is not None, progress)
    except OSError as error:
        raise EtwireError(f"cannot read {error.filename or path}: {error.strerror}") from error
    absolute = [os.path.abspath(source) for source in (*sources, *trace.sources) if source]
    trace = replace(trace, sources=tuple(absolute))
    if delegate_map is not None:
        trace = delegate_map.apply(trace)
    return filter.apply(trace) if filter else trace


def _rate(time_unit: str | None, clock_hz: float | None) -> int | None:
    if clock_hz is not None:
        if time_unit not in (None, "cycles"):
            raise UsageError("give --time-unit or --clock-hz, not both")
        if not 1 <= clock_hz <= _MAX_HZ:
            raise UsageError(f"the clock rate {clock_hz:g} is not between 1 Hz and 1e12 Hz")
        return round(clock_hz)
    if time_unit == "cycles":
        raise UsageError("cycles have no length of their own: give the rate with --clock-hz")
    if time_unit is not None and time_unit not in _HZ_OF_UNIT:
        raise UsageError(f"unknown time unit {time_unit!r}: use {', '.join(_HZ_OF_UNIT)}")
    return None if time_unit is None else _HZ_OF_UNIT[time_unit]


@contextmanager
def _rereadable(path: StrPath) -> Iterator[Path]:
    """The file itself, or a copy of what comes through a pipe."""
    is_stdin = path == "-"
    if not is_stdin and os.path.isfile(path):
        yield Path(path)
        return
    with (
        open(0 if is_stdin else path, "rb", closefd=not is_stdin) as pipe,
        tempfile.TemporaryDirectory(prefix="etwire-") as folder,
    ):
        if pipe.isatty():
            raise UsageError(
                f"{path} is a serial port or a terminal: record it with etwire capture"
            )
        if stat.S_ISCHR(os.fstat(pipe.fileno()).st_mode) and pipe.peek(1):  # it may never end
            raise UsageError(f"{path} is a device: give a file or a pipe")
        copy = Path(folder, "piped")
        with open(copy, "wb") as file:
            shutil.copyfileobj(pipe, file)
        try:
            yield copy
        except EtwireError as error:
            raise type(error)(str(error).replace(str(copy), str(path))) from None


def _read(
    file: Path,
    source: str,
    debug_buffer: StrPath | None,
    hz: int | None,
    counts_cycles: bool,
    progress: Progress | None,
) -> Trace:
    with open(file, "rb") as opened:
        head = opened.read(HEADER_SIZE)
    if not head:
        raise FormatError(f"{source} is empty: nothing was recorded in it")
    if is_etdump(head):
        beside = debug_buffer_beside(source)
        if debug_buffer is None and beside.is_file():
            debug_buffer = beside
        trace = read_etdump(file.read_bytes(), _contents(debug_buffer), source, progress)
        trace = replace(trace, sources=(str(debug_buffer),) if debug_buffer else ())
        return _annotated(with_times(trace, hz, counts_cycles), in_cycles=False)

    from .logs import load_stream, read_chunks

    if (stream := load_stream(file, progress)) is not None:
        if hz is None and debug_buffer is None:
            return stream
        ignored = "a capture has its own clock and tensors: the options for ETDumps do not apply"
        return replace(stream, notes=[*stream.notes, ignored])
    dumps, faults = read_arm_log(read_chunks(file), _contents(debug_buffer), source)
    if not dumps:
        raise FormatError(f"{source} {_what_it_is(head, file)}")
    trace = join_boots([with_times(dump, hz, counts_cycles) for dump in dumps])
    return _annotated(replace(trace, findings=faults + trace.findings), in_cycles=True)


def _what_it_is(head: bytes, file: Path) -> str:
    if re.fullmatch(rb"ET\d\d", head[4:8]):
        return "is an ExecuTorch program, not a trace: give the ETDump that running it writes"
    if head.startswith((b"PK\3\4", b"\x1f\x8b")):
        return "is an archive, not a trace: if it holds one, unpack it first"
    if file.suffix == ".etdp" and len(head) < HEADER_SIZE:
        return f"is cut short, at {counted(len(head), 'byte')}: copy it again"
    return (
        "holds no etwire frame, ETDump or Arm runner dump: "
        "check the file, and the baud rate if it is a serial log"
    )


def _contents(path: StrPath | None) -> bytes | None:
    if path is None:
        return None
    with _rereadable(path) as file:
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
