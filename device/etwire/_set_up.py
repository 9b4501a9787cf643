"""The work of the constructors. `outlet.set_up` loads this module for each, then unloads it.

The names of functions and arguments stay on the heap even so, which is why there are few.
"""

import builtins
import io
import sys
from array import array

import etwire

from . import _log, const
from .clock import Clock, best_clock
from .outlet import Outlet

if False:
    from typing import Any

_FIRST_NUMBERED = const(1024)
_WIDE_FLAG = const(4)
_BAD_VALUE = const(10)
_MOST_YOUNG = const(32)
_TAIL = const(24)
_FACT = const(0x2F)

_FRESH_FRAME = const(16)  # the words with which every frame begins
_LONGEST_RECORD = const(40)  # without its bytes, but with what may come before it in one call


def outlet(self: Outlet, sink: "Any", wait_ms: int, binary: bool) -> Outlet:
    """Give an Outlet its state."""
    self._poll = self._buffer = None
    self.is_console = sink is None
    if sys.implementation.name == "cpython":
        from ._cpython import taking_bytes

        sink = taking_bytes(sink)
    elif sink is None:
        sink = sys.stdout
        try:
            import select

            poll: Any = select.poll()
            poll.register(sink, select.POLLOUT)
            self._poll = any(poll.ipoll(0)) and poll  # some consoles never say that they have room
        except Exception:
            pass
    if not (hasattr(sink, "write") and isinstance(wait_ms, int) and wait_ms >= 0):
        raise ValueError("bad sink")
    self.sink = sink
    self.binary = binary
    self.wait_ms = self._rest = self._length = wait_ms
    try:
        self.is_stream = sink.write(b"", 0, 0) == 0
    except Exception:
        self.is_stream = False
    return self


def tracer(
    t: "Any",
    sink: "Any",
    clock: "Clock | None",
    caps: "tuple[Any, ...]",
    wait_ms: int,
    may_allocate: "bool | None",
    viper: "Any",
) -> None:
    """Give a tracer its state. The sink of a track is its root."""
    size, max_age_ms, max_names, max_name_length, max_open = caps
    spread(t)
    t._root = sink if hasattr(sink, "_root") else t
    if t._root is t:
        try:
            from ._board import configure  # written by `etwire flash`

            sink, size = configure(sink, size)
        except ImportError:
            pass
    size = 1024 if size is None else size
    t._caps = size, max_age_ms
    t.clock = clock = clock or best_clock()
    for name, value, least, most in (
        ("buffer_size", size, 128, 8192),
        ("max_age_ms", max_age_ms, 0, 1000000),
        ("max_names", max_names, 1, _FIRST_NUMBERED - 1),
        ("max_name_length", max_name_length, 1, 1024),
        ("max_open", max_open, 1, 512),
        ("max_metadata", t._max_metadata, 0, 1024),
        ("clock", 0 if isinstance(clock, Clock) else None, 0, 0),
    ):
        if not (isinstance(value, int) and least <= value <= most):
            raise ValueError("bad " + name)

    payload = max(48, max_name_length, t._max_metadata)
    reserve = _LONGEST_RECORD + payload // 3
    t._full = size // 5 + _FRESH_FRAME
    # In a track's ring, the longest record must fit before or after any place.
    words = t._full + reserve + (_TAIL if t._root is t else reserve + size // 20)
    t._log = array("i", bytearray(4 * words))
    t._at = t._end = t._empty = t._tally = t._serial = t._limit = t._instruction = 0
    t._block = t._blocks = t._others = t._number = t._cursor = t._owed = t._rest = t._epoch = 0
    t._busy = t._ms = t._gate = t._action = t._name = t._value = None
    t._closed = t._due = False
    t._changed = t._is_plain = True
    t._bundled = -1
    t._status = [_WIDE_FLAG if sys.maxsize >> 32 else 0] + [0] * _BAD_VALUE
    t._services = []

    t._max_open = max_open
    t._young = reserved(min(max_open, _MOST_YOUNG))
    t._held, t._epochs, t._notes = reserved(max_open), reserved(max_open), reserved(max_open + 1)
    t._max_name_length = max_name_length
    t._names = [None] * (max_names + 1)
    t._keys = reserved(max_names + 1)
    t._keys[None] = 0
    t._scratch = bytearray(payload + 3)
    try:  # a BytesIO can copy any range of bytes out of any buffer without allocating
        t._stage = io.BytesIO()
        t._stage.write(t._scratch, 0, payload + 3)
    except TypeError:
        from ._cpython import Stage

        t._stage = Stage()

    time(t, clock, max_age_ms)
    t._viper = viper
    if viper:
        viper.prepare(t)
    if hasattr(t, "_prepare"):
        t._prepare()
    if t._root is t:
        if not isinstance(sink, Outlet):  # its constructor would load this module a second time
            sink = outlet(object.__new__(Outlet), sink, wait_ms, False)
        connect(t, sink, clock.allocates if may_allocate is None else may_allocate)


def time(t: "Any", clock: Clock, max_age_ms: int) -> None:
    """Start the time line."""
    hz, period, coarse = clock.hz, clock.period, clock.coarse
    t._now = t._last = t._opened = clock.read()
    t._since = coarse.read() if coarse else 0
    if not isinstance(t._now + t._since, int):
        raise ValueError("a clock must give integers")
    age = hz * max_age_ms // 1000
    t._age = small(max(1, min(age, period >> 3 or age, 1 << 29)))
    t._sixteenth = small(period >> 4 or 1 << 29)
    t._lap = t._watch = None
    if coarse:
        # Counting in sixteenths of a period keeps the built-in clocks in small ints.
        scale = 0 if not period else 1 if period * coarse.hz // hz >> 19 else 1 << 20
        step = period * coarse.hz * scale // hz + 8 >> 4
        t._lap = scale, small(step or 1), small(coarse.period - 1)
    if coarse and coarse.hz >= 1000:
        t._coarse, t._read, t._step = coarse.read, clock.read, small(-(-hz // coarse.hz))
    else:
        from ._watch import Watch

        t._watch = Watch(t)
        t._coarse, t._read, t._step = t._watch.check, t._watch.read, 1
    # Each frame describes the clock, as mantissas and exponents.
    tens = twos = 0
    while not hz % 10:
        hz //= 10
        tens += 1
    while period and not period & 1:
        period >>= 1
        twos += 1
    t._head = [small(hz), tens, small(period), twos, 0, 0, 0, 0, -1, -1]


def connect(t: "Any", sink: "Any", may_allocate: bool) -> None:
    """Choose a packer, and tell the host that a tracer is running."""
    t._outlet = sink
    t._sequence = t._length = t._crc = 0
    t._boot = (t.clock.read() ^ id(t.clock) >> 4) & 0xFFFFFF
    # Using `random` would disturb a program that has seeded it. `uos` is the built-in module, while
    # `os` may be a larger one in Python.
    try:
        source = __import__("uos" if sys.implementation.name == "micropython" else "os")
        t._boot = int.from_bytes(source.urandom(3), "little")
    except Exception:
        pass
    t._packer = None
    if may_allocate and not t._viper:  # viper is quicker still, and more compact
        try:
            # This comes first, as MicroPython 1.19 keeps a module whose own import has failed.
            from binascii import crc32  # noqa: F401

            t._packer = __import__("etwire._base64", None, None, ("",))
            t._text = bytearray(400)  # only for tensors and the flight recorder
            # A method that is stored on the instance is found more quickly, but calling it with
            # keywords allocates.
            t.start_profiling, t.end_profiling = t.start_profiling, t.end_profiling
        except ImportError:
            pass
    if not t._packer:
        from . import _text

        t._packer = _text
        t._text = bytearray(t._caps[0] + 160)
    if hasattr(sink, "attach"):
        sink.attach(t)
    _log.commit(_log.put_head(t, t))
    t._empty = t._at
    from ._cause import cause

    if told := cause():
        count = _log.load(t, "reset " + told, 0, 48)
        _log.commit(_log.put_bytes(_log.record(t, _FACT, 1), count))
    if etwire.on_open:
        etwire.on_open(t)
    _log.run(t, _log.send)


def small(value: int) -> int:
    """Make a small int. Older firmware keeps a long integer's results long, which allocates."""
    return int(str(value))


def reserved(count: int) -> "dict[Any, Any]":
    """An empty dict that takes so many keys without allocating: a dict never gives room back."""
    table = dict.fromkeys(range(count))
    while count:
        count -= 1
        del table[count]
    return table


def spread(t: "Any") -> None:
    """Halve the cost of a method call, at a few hundred bytes.

    MicroPython first looks for a method among the instance's attributes, in a table that it lets
    fill up. Growing the table and emptying it from the back leaves gaps, which end that search.
    The names are borrowed from built-ins, as new ones would stay on the heap for good.
    """
    try:
        taken = dir(type(t)) + list(t.__dict__)
        spare = [name for name in set(dir(builtins) + dir(str)) if name[0] != "_"]
        spare = [name for name in spare if name not in taken][: 98 if "begin" in taken else 74]
        for name in spare:
            setattr(t, name, None)
        for name in reversed(list(t.__dict__)):
            if name in spare:
                delattr(t, name)
    except AttributeError:
        pass
