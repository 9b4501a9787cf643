"""The work of the constructors. `outlet.set_up` loads this module for each, then unloads it.

The names of functions and arguments stay on the heap even so, which is why there are few.
"""

import builtins
import io
import sys
import time
from array import array

import etwire

from . import _frames, _log, const
from .outlet import Outlet, set_up

if False:
    from typing import Any

_FACT = const(0x2F)
_FIRST_NUMBERED = const(1024)
_WIDE_FLAG = const(4)
_BAD_VALUE = const(10)
_WINDOW = const(64)

_FRESH_FRAME = const(16)  # the words with which every frame begins
_STATUS_WORDS = const(14)

# An empty frame of the host's kind. The first release's host cannot check this format's frames, but
# it can check this one, and then asks for an upgrade instead of reporting damage.
_NEEDS_FORMAT_2 = b"~H200000000e30}0?470;h6"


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
        raise ValueError("bad sink or wait_ms")
    self.sink = sink
    self.binary = binary
    self.wait_ms = self._rest = self._length = wait_ms
    try:
        self.is_stream = sink.write(b"", 0, 0) == 0
    except Exception:
        self.is_stream = False
    return self


def start(
    tracer: "Any",
    type: "Any",
    log: "Any",
    clock: "Any",
    sink: "Any",
    buffer_size: "Any" = None,
    max_age_ms: int = 200,
    max_names: int = 32,
    max_name_length: int = 96,
    max_open: int = 16,
    wait_ms: int = 250,
    may_allocate: "bool | None" = None,
) -> None:
    """Give a log its state, and a tracer of a `type` that log. A track's sink is its ring.

    The log of a Tracer comes with the state that only it has.
    """
    is_small = not hasattr(log, "root")
    is_root = is_small or log.root is log
    spread(log, 60 if is_small else 62)
    if is_root:
        try:
            from ._board import configure  # written by `etwire flash`

            sink, buffer_size = configure(sink, buffer_size)
        except ImportError:
            pass
    try:
        viper = __import__("etwire._fast", None, None, ("",)).Viper
        if not is_small:
            viper = __import__("etwire._fast_tracer", None, None, ("",)).Viper
    except Exception:  # no viper here, code for another processor, or no memory for machine code
        viper = None
    for name, value, least, most in (
        ("buffer_size", 128 if buffer_size is None else buffer_size, 128, 8192),
        ("max_age_ms", max_age_ms, 0, 1000000),
        ("max_names", max_names, 1, _FIRST_NUMBERED - 1),
        ("max_name_length", max_name_length, 1, 1024),
        ("max_open", max_open, 1, 512),
        ("max_metadata", is_small or log.max_metadata, 0, 1024),
    ):
        if not (isinstance(value, (int, bool)) and least <= value <= most):
            raise ValueError("bad setting of " + name)

    front = log
    log.update, log.step = _log.update, 1000
    if clock is None and hasattr(time, "ticks_us") and sys.platform != "zephyr":
        # This is what `clock.best_clock` gives, without the heap for that module.
        log.fine, log.coarse, log.top = time.ticks_us, time.ticks_ms, time.ticks_add(0, -1)  # type: ignore[attr-defined]
        log.now, log.ms = log.fine(), log.coarse()
        log.head = [1, 6, 1, len(bin(log.top)) - 2]
        log.max_age = max(1, min(1000 * max_age_ms, log.top >> 3, 1 << 29))
    else:
        clock = clock or etwire.clock.best_clock()
        front = set_up("_set_up_clock").start(log, clock, max_age_ms, viper)
        may_allocate = clock.allocates if may_allocate is None else may_allocate

    log.packer = _frames
    if may_allocate and not viper:  # Viper is quicker still, and more compact.
        try:
            # This comes first, as MicroPython 1.19 keeps a module whose own import has failed.
            from binascii import crc32  # noqa: F401

            log.packer = __import__("etwire._base64", None, None, ("",))
        except ImportError:
            pass
    if buffer_size is None:  # Plain Python packs slowly, and short frames keep its pauses short.
        buffer_size = 256 if is_small and not viper and log.packer is _frames else 1024

    # The frame may pass `full` by four words, then a time and a block, and then the longest record.
    length = max(48, max_name_length, is_small or log.max_metadata) + 3
    count = max(24, length // 3 + (3 if is_small else 36))
    log.full = max(buffer_size // 5 + _FRESH_FRAME, length // 3 + 32)
    log.capacity = log.full + 16 + count - (0 if is_small else 14)
    log.record = reserved(count)
    log.text = bytearray(length)
    log.head += [0, 0, 0, 0, -1, -1]
    log.status = [_WIDE_FLAG if sys.maxsize >> 32 else 0] + [0] * _BAD_VALUE
    log.last = log.opened = log.base = log.now
    log.empty = log.tally = log.wraps = log.born = log.serial = log.limit = 0
    log.number = log.cursor = log.credit = log.block = log.others = 0
    log.busy = log.action = log.name = log.value = log.room = log.gate = log.viper = None
    log.closed = log.due = False
    log.bundled = -1
    log.since, log.window = -_WINDOW, _WINDOW
    log.enter, log.leave, log.emit = _log.enter, _log.leave, _frames.emit
    if is_small:
        log.ending, log.wide = _log.end_span, None
    log.services = []
    log.free, log.max_names, log.max_name_length = max_open, max_names, max_name_length
    log.young, log.notes = table(max_open + 1), table((3 if is_small else 4) * max_open)
    log.take = log.young.pop
    log.keys = log.quick = table(max_names + 1)
    log.keys[None] = 0
    try:  # A BytesIO can copy any range of bytes out of any buffer without allocating.
        log.stream = io.BytesIO()
        log.stream.write(log.text, 0, length)
    except TypeError:
        from ._cpython import Stage

        log.stream = Stage()

    if not is_root:
        sink.attach(log, buffer_size)
    count = log.capacity + _STATUS_WORDS
    if viper:
        log.words = log.viper = front = viper(log, count)
    else:
        log.words = reserved(count) if is_root else sink.new_words(count)
    log.write_word = log.words.append
    log.start, log.end = front.start, front.end
    tracer._log = log
    # A method that the instance has is found at half the cost. A subclass's own must stay in force.
    if tracer.__class__.start_profiling is type.start_profiling:
        tracer.start_profiling = log.start
    if tracer.__class__.end_profiling is type.end_profiling:
        tracer.end_profiling = log.end
    if not is_small:
        log.start_delegate, log.end_delegate = (
            front.start_delegate,
            (front if viper else log).end_delegate,
        )
        if tracer.__class__.start_profiling_delegate is type.start_profiling_delegate:
            tracer.start_profiling_delegate = log.start_delegate
        if tracer.__class__.end_profiling_delegate is type.end_profiling_delegate:
            tracer.end_profiling_delegate = log.end_delegate
    if not is_root:
        return

    # A word takes up to six characters, but only a detail takes more than five on average.
    log.text = bytearray(count * (5 if is_small and log.packer is _frames else 6))
    if not isinstance(sink, Outlet):  # Its constructor would load this module a second time.
        sink = outlet(object.__new__(Outlet), sink, wait_ms, False)
    connect(log, sink)
    if etwire.on_open:
        etwire.on_open(tracer)
    _log.run(log, _log.send)


def connect(log: "Any", sink: "Any") -> None:
    """Begin the stream."""
    log.outlet = sink
    log.sequence = log.length = 0
    log.boot = (log.now ^ id(log) >> 4) & 0xFFFFFF
    # Using `random` would disturb a program that has seeded it. `uos` is the built-in module, while
    # `os` may be a larger one in Python.
    try:
        source = __import__("uos" if sys.implementation.name == "micropython" else "os")
        log.boot = int.from_bytes(source.urandom(3), "little")
    except Exception:
        pass
    if hasattr(sink, "attach"):
        sink.attach(log)
    sink.write(_NEEDS_FORMAT_2, 0, len(_NEEDS_FORMAT_2))
    _log.commit(_frames.put_head(log, log), 0)
    try:  # Only where the firmware can tell the cause is the module that asks for it loaded.
        __import__("microcontroller" if hasattr(time, "monotonic_ns") else "machine")
    except ImportError:
        return
    from ._cause import cause

    if name := cause():
        count = _log.load(log, "reset " + name, 0, 48)
        _log.commit(_log.put_bytes(_log.put(_log.record(log, _FACT), 1), count), 0)


def reserved(count: int) -> "Any":
    """An empty array that takes so many words without allocating."""
    data = array("i", bytearray(4 * count))
    data[:] = array("i")
    return data


def table(count: int) -> "dict[Any, Any]":
    """An empty dict that takes so many keys without allocating: a dict never gives room back."""
    data = dict.fromkeys([0] * count)
    del data[0]
    return data


def spread(log: "Any", count: int) -> None:
    """Make the attributes of the quick path quick to find.

    MicroPython fills an object's table before it grows it, so most names end up far from where the
    search for them begins. This grows it with borrowed names, and puts the busiest in first.
    """
    names = [name for name in set(dir(str) + dir(builtins)) if not hasattr(log, name)]
    names = [name for name in names if name[0] != "_"][:count]
    for name in names:
        setattr(log, name, None)
    for name in names:
        delattr(log, name)
    log.busy = log.coarse = log.fine = log.since = log.serial = log.limit = log.quick = None
    log.young = log.take = log.write_word = log.last = log.record = log.words = log.now = None
