"""Opens any kind of trace, telling which it is by its content."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from ..core.errors import EtwireError, UsageError
from ..core.files import StrPath
from ..model.selection import Range, Selection
from ..model.trace import Trace
from .delegate_map import DelegateMappingBuilder
from .inputs import Input, Progress, read_input
from .linking.link import link
from .pipes import rereadable

if TYPE_CHECKING:
    from ..model.filtering import Filter

_HZ_OF_UNIT = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}
_MAX_HZ = 10**12


def load(
    path: StrPath,
    *,
    debug_buffer: StrPath | None = None,
    time_unit: str | None = None,
    clock_hz: float | None = None,
    delegate_map: StrPath | DelegateMappingBuilder | None = None,
    etrecord: StrPath | None = None,
    pte: StrPath | None = None,
    method: str | None = None,
    time: Range | None = None,
    runs: Range | None = None,
    boot: int | None = None,
    filter: "Filter | None" = None,
    progress: Progress | None = None,
) -> Trace:
    """Read a capture, a raw stream, a terminal log, an ETDump or an Arm runner's log.

    The path "-" is standard input. `debug_buffer`, and `time_unit` ("ns", "us", "ms", "s") or
    `clock_hz`, describe an ETDump. A capture needs none of them.

    `etrecord` and `pte` are the files of the ExecuTorch model that ran. `method` says which of the
    model's methods ran, in case the operators do not show it.

    `time`, `runs` and `boot` pick a part, as in `Selection`. The rest of a capture then takes no
    memory. `progress` is called with the number of bytes done and the total.
    """
    hz = _rate(time_unit, clock_hz)
    selection = Selection(time, runs, boot)
    sources = [path, debug_buffer, etrecord, pte]
    try:
        if delegate_map is not None and not isinstance(delegate_map, DelegateMappingBuilder):
            sources.append(delegate_map)
            delegate_map = DelegateMappingBuilder.load(delegate_map)
        with rereadable(path) as file:
            trace = read_input(
                Input(file, str(path), debug_buffer, hz, clock_hz is not None, selection, progress)
            )
        if delegate_map is not None:
            trace = delegate_map.apply(trace)
        trace = link(trace, str(path), etrecord, pte, method)
    except OSError as error:
        raise EtwireError(f"cannot read {error.filename or path}: {error.strerror}") from error
    absolute = [os.path.abspath(source) for source in (*sources, *trace.sources) if source]
    trace = replace(trace, sources=tuple(absolute))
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
