"""ExecuTorch's EventTracer interface, on top of SpanTracer."""

from array import array

from . import _log, _values, const
from ._log import admit, commit, fail, load, put, record, run
from ._values import _admit_delegate, _codec_of, _is_int32
from .error import Error
from .spans import SpanTracer, _fast

if False:
    from typing import Any

    from ._log import Result
    from .clock import Clock
    from .control import Control
    from .spans import Entry

_SPAN = const(0x70)
_DELEGATE = const(0x79)
_INSTRUCTION = const(0x7C)
_BIAS = const(0x1000000)
_HANDLE_BITS = const(18)
_FIRST_NUMBERED = const(1024)
_LAST_NUMBERED = const(4095)
_INVALID = const(1)
_BAD_METADATA = const(2)
_REENTERED = const(7)
_OUTER_BIT = const(0x8000)
_DELEGATE_BIT = const(0x10000)
_DETAIL_BIT = const(0x20000)
_AS_SPAN = const(0)

_CURRENT = const(13)  # where viper keeps the instruction
_NAMED_ALLOCATORS = const(8)

try:
    from _thread import allocate_lock

    _creating_track: "Any" = allocate_lock()
except ImportError:
    _creating_track = None


class Tracer(SpanTracer):
    """Records events and streams them to a sink. No recording call raises.

    A span's *detail* is the word that is written before its cell. Values that are too large for
    one are kept in `_notes` as they are: the first under the entry, the second under its inverse.
    """

    # A method of the instance's own class is found at half the cost of an inherited one.
    start_profiling = SpanTracer.start_profiling
    end_profiling = _end_any = SpanTracer.end_profiling

    _chain: int
    _handle: int
    _levels: "list[int]"  # on the root: the debug level and the profiling level
    _allocators: "list[int]"  # their block, their count, and the names of the first few
    _given: "list[Any]"  # two arguments more than `run` can pass, and whether they are unused
    _transfer: "Any"  # for _tensor_stream.py: how far the tensor that is being sent has got
    _entered: int  # for the same: the reading at which logging it began

    def __init__(
        self,
        sink: "Any" = None,
        clock: "Clock | None" = None,
        *,
        buffer_size: "int | None" = None,
        max_age_ms: int = 200,
        max_names: int = 100,
        max_name_length: int = 96,
        max_open: int = 32,
        max_metadata: int = 64,
        wait_ms: int = 250,
        may_allocate: "bool | None" = None,
    ) -> None:
        self._max_metadata = max_metadata
        super().__init__(
            sink,
            clock,
            buffer_size=buffer_size,
            max_age_ms=max_age_ms,
            max_names=max_names,
            max_name_length=max_name_length,
            max_open=max_open,
            wait_ms=wait_ms,
            may_allocate=may_allocate,
        )

    def _prepare(self) -> None:
        self._chain = -1
        self._handle = self._entered = 0
        self._levels = [0, 1]
        self._allocators = [0] * (2 + _NAMED_ALLOCATORS)
        self._given = [0, 0, False]
        self._transfer = array("i", bytearray(24))

    # Settings

    def set_chain_debug_handle(self, chain_id: int, debug_handle: int) -> "Result":
        """Say which instruction is running. Chain -1 and handle 0 mean none."""
        word = _instruction_word(chain_id, debug_handle)
        if word > 0 and not (_is_int32(chain_id) and _is_int32(debug_handle)):
            return fail(self, _INVALID)
        if self._gate and (chain_id != self._chain or debug_handle != self._handle):
            self._gate.instruction = 0
        self._chain = chain_id
        self._handle = debug_handle
        self._instruction = word if word < 0 else 0
        if word > 0 or self._gate or not self._is_plain:
            _choose_path(self)
        elif self._viper:
            self._words[_CURRENT] = word
        return True

    def current_chain_id(self) -> int:
        """The chain that `set_chain_debug_handle` set."""
        return self._chain

    def current_debug_handle(self) -> int:
        """The handle that `set_chain_debug_handle` set."""
        return self._handle

    def set_bundled_input_index(self, index: int) -> "Result":
        """Say which bundled input the following blocks run."""
        if not _is_int32(index):
            return fail(self, _INVALID)
        self._bundled = index
        return True

    def bundled_input_index(self) -> int:
        """The index that `set_bundled_input_index` set, or -1."""
        return self._bundled

    def _set_level(self, which: int, level: int) -> "Result":
        if not (isinstance(level, int) and 0 <= level <= 2 - which):
            return fail(self, _INVALID)
        self._root._levels[which] = level
        return True

    def set_event_tracer_debug_level(self, level: int) -> "Result":
        """For the hooks: 0 logs no values, 1 program outputs, 2 intermediate outputs too."""
        return self._set_level(0, level)

    def event_tracer_debug_level(self) -> int:
        """The level that `set_event_tracer_debug_level` set. It starts at 0."""
        return self._root._levels[0]

    def set_event_tracer_profiling_level(self, level: int) -> "Result":
        """For the hooks: 0 profiles methods only, 1 operators too."""
        return self._set_level(1, level)

    def event_tracer_profiling_level(self) -> int:
        """The level that `set_event_tracer_profiling_level` set. It starts at 1."""
        return self._root._levels[1]

    # Spans

    def begin(self, number: int) -> "Entry":
        """As `start_profiling`, for a name that the host numbers, from 1024 to 4095."""
        key = (number & 63) << 24 | number >> 6 << 18
        return _open(self, key, self._instruction) or run(self, _start_numbered, number)

    def _pair(self, chain_id: int, debug_handle: int) -> "Any":
        """Packs a chain and a handle into a word. If they do not fit, gives 1 and uses `_given`."""
        word = _instruction_word(chain_id, debug_handle)
        if word > 0:
            if not (_is_int32(chain_id) and _is_int32(debug_handle)):
                return fail(self, _INVALID)
            _give(self, chain_id, debug_handle)
        return word

    def _start(self, name: "Any", detail: "Any") -> "Entry":
        if detail and detail < 0 and not self._gate:
            entry = _open(self, _key(self, name), detail)
            if entry:
                return entry
        return run(self, _start_span, name, detail) if detail or detail == 0 else detail

    def start_profiling_delegate(self, name: "str | None", delegate_debug_index: int) -> "Entry":
        """Open a delegate's event, which has either a name and the id -1, or None and an id."""
        index = delegate_debug_index
        entry: Any = 0
        if type(index) is int and not self._gate:
            if name is None and not index >> 24:
                entry = _open(self, _DELEGATE_BIT, (index - _BIAS << 5) + (_DELEGATE & 31))
            elif index == -1 and name is not None:
                entry = _key(self, name) | _DELEGATE_BIT
                entry = _open(self, entry, (-1 - _BIAS << 5) + (_DELEGATE & 31))
        if not entry:
            name = _identity(name, index)
            entry = run(self, _delegate_span, name)
        return entry and entry ^ _OUTER_BIT  # so that `end_profiling` does not know it

    def end_profiling_delegate(self, entry: "Any", metadata: "Any" = None) -> "Result":
        """End a delegate's event, with the chain and handle current now. Metadata is any buffer."""
        if type(entry) is int and entry:
            entry ^= _OUTER_BIT
            if metadata is None:
                return self._end_any(entry)
        return self._finish(entry, metadata)

    _start_delegate = start_profiling_delegate
    _end_delegate = end_profiling_delegate
    if _fast:
        try:
            from ._fast_tracer import (
                end_profiling_delegate,
                start_profiling_delegate,
            )
        except Exception:  # no memory for more machine code
            pass

    def _commit_span(self, entry: int, metadata: "Any") -> "Result":
        if not entry & _DETAIL_BIT:
            return commit(self, 1)
        if entry & _DELEGATE_BIT:
            put(put(put(self, self._chain), self._handle), self._delegate_id(entry))
            self._notes.pop(~entry, 0)
            return _commit_with(self, metadata)
        first = self._notes[entry]
        if ~entry in self._notes:
            return commit(put(put(self, first), self._notes.pop(~entry)), 1)
        first = (first >> 5) + _BIAS
        return commit(put(put(self, first >> _HANDLE_BITS), first & (1 << _HANDLE_BITS) - 1), 1)

    def _delegate_id(self, entry: int) -> int:
        first = self._notes.get(entry, -1 - _BIAS << 5)
        return first if ~entry in self._notes else (first >> 5) + _BIAS

    def log_profiling_delegate(
        self,
        name: "str | None",
        delegate_debug_index: int,
        start_time: int,
        end_time: int,
        metadata: "Any" = None,
    ) -> "Result":
        """Record a delegate's event after the fact. The times are readings of `clock.read()`."""
        name = _identity(name, delegate_debug_index)
        while True:
            _give(self, start_time, end_time)
            delegate_debug_index = run(self, _log_given, name, metadata)  # the result
            if delegate_debug_index is not None:
                return delegate_debug_index

    # Values and allocations

    def log_intermediate_output_delegate(
        self, name: "str | None", delegate_debug_index: int, output: "Any"
    ) -> "Result":
        """Record a delegate's output: a number, a Tensor, or a list of Tensors."""
        name = _identity(name, delegate_debug_index)
        codec = _codec_of(output)
        return (codec.timed if codec else run)(self, _values._log_output, name, output)

    def log_evalue(self, evalue: "Any", evalue_type: int = 0) -> "Result":
        """Record a value of the current instruction. Type 1 marks it as a program output."""
        codec = _codec_of(evalue)
        return (codec.timed if codec else run)(self, _values._log_evalue, evalue_type, evalue)

    def track_allocator(self, name: "str | None") -> "int | Error":
        """Declare an allocator, and give its id. Ids count from 1 in each block."""
        return run(self, _values._declare_allocator, name)

    def track_allocation(self, allocator_id: int, size: int) -> "Result":
        """Record that an allocator gave out so many bytes."""
        return run(self, _values._log_allocation, allocator_id, size)

    # Parts that are loaded when they are asked for

    def set_delegation_intermediate_output_filter(self, filter: "Any") -> "Result":
        """Drop the delegate outputs that an ETDumpFilter matches. None lifts it."""
        from .gate import set_output_filter

        return set_output_filter(self, filter)

    def set_event_filter(self, include: "Any" = None, exclude: "Any" = None) -> "Result":
        """Record only what `include` matches and `exclude` does not: patterns, or filters."""
        from .gate import set_event_filter

        return set_event_filter(self, include, exclude)

    def profile(self, name: "Any" = None) -> "Any":
        """A decorator that makes each call a span: `@profile` or `@profile("name")`."""
        from .profile import profile

        return profile(self, name)

    def track(self, name: str, **caps: int) -> "Tracer":
        """A tracer for another thread, task or interrupt handler."""
        if _creating_track:
            _creating_track.acquire()  # two threads must not import, or take a number, at once
        try:
            from .track import Track

            return Track(self._root, name, **caps)
        finally:
            if _creating_track:
                _creating_track.release()

    def enable_control(self, stream: "Any" = None) -> "Control":
        """Take the host's commands from `stream`; by default, from the other side of the sink."""
        from .control import Control

        return Control(self._root, stream)


def _instruction_word(chain_id: int, debug_handle: int) -> int:
    """Their INSTRUCTION record; 0 if they mean no instruction; 1 if they do not fit a word."""
    try:
        if debug_handle >> _HANDLE_BITS or chain_id >> 6:
            return 0 if chain_id == -1 and not debug_handle else 1
        return ((chain_id << _HANDLE_BITS | debug_handle) - _BIAS << 5) + (_INSTRUCTION & 31)
    except TypeError:
        return 1


def _identity(name: "Any", number: "Any") -> "Any":
    """A delegate's event has either a name or an id. Gives that one, or None."""
    if name is None:
        return number if _is_int32(number) and number != -1 else None
    return name if isinstance(name, str) and _is_int32(number) and number == -1 else None


def _give(t: "Any", first: "Any", second: "Any") -> None:
    """Set two arguments aside for the action that is about to run."""
    if not t._busy:  # else they are another call's, and this one will be refused
        t._given[2] = True  # first, so that a callback that replaces the others shows
        t._given[0] = first
        t._given[1] = second


def _choose_path(t: "Any") -> None:
    """Send the next event down the general path, and all events if the quick path will not do.

    The quick path handles neither very large handles, nor any filtering other than muted names.
    """
    fits = t._instruction or t._chain == -1 and not t._handle
    t._is_plain = fits and (not t._gate or t._gate.is_plain())
    t._ms = None
    if t._viper:
        t._viper.interrupt(t)


def _key(t: "Any", name: "Any") -> int:
    try:
        return t._keys[name]
    except Exception:
        return -1


def _open(t: "Any", key: int, detail: int) -> int:
    """The quick path of any span's start. 0 if the general path is needed."""
    if key < 0:
        return 0
    if t._viper:
        return (t._viper.open_span)(t, key, detail)
    key = _open_quickly(t, key | _DETAIL_BIT if detail else key)
    if key and detail:
        t._notes[key] = detail
    return key


def _open_quickly(t: "Any", entry: int) -> int:
    try:
        if t._serial < t._limit and (t._coarse)() == t._ms or t._renew():
            t._serial += 1
            entry |= t._serial
            t._young[entry] = (t._read)()
            return entry
    except Exception:  # the general path meets it again, and counts it
        pass
    return 0


def _start_span(t: "Any", name: "Any", detail: int) -> "Entry":
    if detail > 0 and not t._given[2]:
        return fail(t, _REENTERED)
    return admit(t, name, _AS_SPAN) and _start_at(t, t._number, detail)


def _start_numbered(t: "Any", number: int, value: None) -> "Entry":
    if not _FIRST_NUMBERED <= number <= _LAST_NUMBERED:
        raise ValueError
    return (not t._gate or t._gate.admit(number, -1, _AS_SPAN)) and _start_at(t, number, 0)


def _start_at(t: "Any", number: int, detail: int) -> "Entry":
    t._given[2] = False
    detail = detail or t._instruction
    if not detail and (t._chain != -1 or t._handle):
        detail = 1
        t._given[0] = t._chain
        t._given[1] = t._handle
    entry = _log.start(t, _log.key_of(number) | (_DETAIL_BIT if detail else 0))
    if entry and detail:
        t._notes[entry] = detail if detail < 0 else t._given[0]
        if detail > 0:
            t._notes[~entry] = t._given[1]  # type: ignore[operator]
    return entry


def _delegate_span(t: "Any", who: "Any", value: None) -> "Entry":
    entry: Any = _admit_delegate(t, who, _AS_SPAN)
    entry = entry and _log.start(t, _log.key_of(t._number) | _DETAIL_BIT | _DELEGATE_BIT)
    if entry:
        who = -1 if isinstance(who, str) else who
        if -1 <= who < _BIAS:
            t._notes[entry] = (who - _BIAS << 5) + (_DELEGATE & 31)
        else:
            t._notes[entry] = t._notes[~entry] = who
    return entry


def _commit_with(t: "Any", metadata: "Any") -> "Result":
    """Finish a span's record with its metadata. If the metadata is refused, the span is kept."""
    count = 0 if metadata is None else _load_metadata(t, metadata)
    commit(_log.put_bytes(t, count) if 0 < count <= t._max_metadata else t, 1)
    return 0 <= count <= t._max_metadata or fail(t, _BAD_METADATA)


def _load_metadata(t: "Any", metadata: "Any") -> int:
    try:
        return load(t, metadata, 0, t._max_metadata + 1)
    except TypeError:
        return -1


def _log_given(t: "Any", who: "Any", metadata: "Any") -> "Any":
    """The action of `log_profiling_delegate`."""
    if not t._given[2]:
        return None  # a callback has replaced them: the caller tries again
    t._given[2] = False
    start = t._given[0]
    end = t._given[1]
    if start < 0 or end < 0 or start >> 63 or end >> 63:
        raise ValueError
    result = _admit_delegate(t, who, _AS_SPAN)
    if not result:
        return result
    record(t, _SPAN, t._now - start, t._number)
    put(put(put(t, 0), t._chain), t._handle)
    put(put(t, -1 if t._number else who), t._now - end)
    return _commit_with(t, metadata)
