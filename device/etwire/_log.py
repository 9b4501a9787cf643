"""The general path: reading the clock, writing records into the log, and sending it as frames.

Each function takes a tracer `t`, whose state SpanTracer declares. They are not methods, because
MicroPython finds a function much more quickly. docs/device-internals.md explains the design and
defines its terms.

One rule shapes all of this code: a call allocates if its locals and operands take more than 11
words. An `except` takes 9 of those, so a function that has one can have only two locals.
"""

from . import const
from .error import Error

if False:
    from typing import Any

    Result = bool | Error

_HEAD = const(0x23)
_TIME = const(0x24)
_NAME = const(0x26)
_BLOCK = const(0x28)
_OPEN = const(0x29)
_SEND = const(0x2A)
_STATUS = const(0x2B)
_PAYLOAD = const(0x78)
_BIAS = const(0x1000000)
_MORE = const(31)
_COUNT_MASK = const(0xFFFFFFF)
_EVENTS_FIELD = const(4)
_BLOCK_FIELD = const(7)
_INVALID = const(1)
_LONG_NAME = const(3)
_NAMES_FULL = const(4)
_ENTRIES_FULL = const(5)
_REENTERED = const(7)
_FAILED = const(8)
_UNSENT = const(9)
_SERIAL_MASK = const(0x3FFF)
_DELEGATE_BIT = const(0x10000)
_MOST_YOUNG = const(32)
_TAIL = const(24)
_BEFORE_SEND = const(0)
_AFTER_SEND = const(1)
_SENT = const(2)

OVERTAKEN = ()  # A call gives this if a callback has interrupted it and replaced its arguments.


def run(t: "Any", action: "Any", name: "Any" = None, value: "Any" = None) -> "Any":
    """Read the clock, call `action(t, name, value)` as the one writer, and send what is due."""
    while not (t._busy or t._closed):
        # This is set first, so that it shows if a callback replaces the other arguments.
        t._action = action
        t._name = name
        t._value = value
        result = _guard(t)
        if result is not OVERTAKEN:
            return result
    return Error.InvalidState if t._closed else fail(t, _REENTERED)


def _guard(t: "Any") -> "Any":
    try:
        t._busy = True  # not sooner: calling this function may itself raise
        t._limit = 0
        result = t._action
        if result and t._viper and not t._viper.suspend(t):
            result = fail(t, _REENTERED)
        elif result:
            result = make_room(t) and tick(t) and result(t, t._name, t._value)
            if t._due or t._at >= t._full:
                send(t)
            if t._viper:
                t._viper.resume(t)
        t._action = t._value = OVERTAKEN  # the caller's tensor must not be kept alive
        t._ms = t._busy = None
        return result
    except TypeError:
        result = _INVALID
    except ValueError:
        result = _INVALID
    except Exception:
        result = _FAILED
    except BaseException:
        t._action = t._value = OVERTAKEN
        t._ms = t._busy = None
        raise
    t._action = t._value = OVERTAKEN
    t._ms = t._busy = None  # before any call, for which the stack may have no room
    return fail(t, result)


def fail(t: "Any", cause: int) -> Error:
    """Count a refusal, for the host to report."""
    t._status[cause] += 1
    t._changed = True
    if not _NAMES_FULL <= cause <= _UNSENT:
        return Error.InvalidArgument
    if cause < _REENTERED:
        return Error.OutOfResources
    return Error.InvalidState if cause == _REENTERED else Error.Internal


def make_room(t: "Any") -> "Result":
    """Make sure of room for one more record."""
    if t._root is not t:
        return t._find_room(0)
    if not t._at:  # Ctrl-C has cut the opening of this frame short
        commit(put_head(t, t))
    # A full frame is sent after the next record, so that sending does not shift that record's time.
    # The frame gets longer than this only through a new name, or if Ctrl-C cut its sending short.
    if t._at > t._full + 4:
        send(t)
    return True


def tick(t: "Any") -> bool:
    """Read the clock. Records bear this time until the next tick."""
    now = t.clock.read()
    wraps = now - t._now
    if t._lap:  # Count as many wraps as make the two clocks agree, in sixteenths of a period.
        before = t._since
        t._since = t.clock.coarse.read()
        before = t._since - before
        if before < 0:
            before = max(0, before + t._lap[2] + 1)
        wraps = max(0, before * t._lap[0] // t._lap[1] - wraps // t._sixteenth + 8 >> 4)
    else:
        wraps = t._watch.wraps(wraps)
    if wraps or not 0 <= now - t._opened < t._age:
        settle(t)
        t._opened = now
        t._due = True
    t._now = now
    t._epoch += wraps
    if wraps or (now - t._last + _BIAS) >> 25:
        t._last = now
        commit(record(t, _TIME, t._epoch, now))
    if t._head[_BLOCK_FIELD] != t._root._block:  # another track began it
        write_block(t, t._root._block, -1, -1)
    return True


def window(t: "Any") -> int:
    """For how many coarse ticks from `_since` the quick path may run without missing a wrap."""
    if t._due or t._closed or not t._is_plain or t._head[_BLOCK_FIELD] != t._root._block:
        return 0
    return (t._age - (t._now - t._opened)) // t._step


def put(t: "Any", value: int, kind: int = 0) -> "Any":
    """Append a field. With a record type, it begins a record and must fit 25 bits."""
    while value >= _BIAS or value < -_BIAS:
        t._log[t._end] = ((value & 0x1FFFFFF ^ _BIAS) - 2 * _BIAS << 5) + _MORE
        t._end += 1
        value >>= 25
    t._log[t._end] = (value - _BIAS << 5) + (kind & 31)
    t._end += 1
    return t


def record(t: "Any", kind: int, first: "int | None" = None, second: "int | None" = None) -> "Any":
    """Begin a record with the time since the last one, and up to two more fields."""
    t._end = t._at
    put(t, t._now - t._last, kind)
    if first is not None:
        put(t, first)
    return t if second is None else put(t, second)


def commit(t: "Any", events: int = 0) -> bool:
    """Finish a record. Until now, it could be abandoned without a trace."""
    t._tally += events + t._at - t._end
    t._at = t._end
    t._last = t._now
    return True


def load(t: "Any", data: "Any", at: int, most: int) -> int:
    """Copy bytes of any buffer or str to `_scratch`, and give their count."""
    t._stage.seek(0)
    most = t._stage.write(data, at, most)
    t._stage.seek(0)
    t._stage.readinto(t._scratch, most)
    return most


def put_bytes(t: "Any", count: int) -> "Any":
    """Append the start of `_scratch` to the record."""
    scratch = t._scratch
    scratch[count] = scratch[count + 1] = at = 0
    put(t, count, _PAYLOAD)
    while at < count:
        put(t, scratch[at] | scratch[at + 1] << 8 | scratch[at + 2] << 16)
        at += 3
    return t


def write_block(t: "Any", key: int, name: int, bundled_index: int) -> None:
    """Begin a block, on this track."""
    commit(put(record(t, _BLOCK, key, name), bundled_index))
    t._head[_BLOCK_FIELD] = key
    t._head[_BLOCK_FIELD + 1] = name
    t._head[_BLOCK_FIELD + 2] = bundled_index


def admit(t: "Any", name: "Any", use: "int | None" = None) -> "Result":
    """Set `_number` to a name's, announcing it on first use. With a `use`, ask the filters."""
    key = t._keys.get(name)
    if key is None:
        if not isinstance(name, str):
            raise TypeError
        t._number = len(t._keys)
        key = load(t, name, 0, t._max_name_length + 1)
        if key > t._max_name_length:
            return fail(t, _LONG_NAME)
        if t._number == len(t._names):
            return fail(t, _NAMES_FULL)
        commit(put_bytes(record(t, _NAME, t._number), key))
        t._names[t._number] = name
        t._keys[name] = key = key_of(t._number)
        name = make_room(t)
        if not name:
            return name
    t._number = number_of(~key if key < 0 else key)
    return not t._gate or t._gate.admit(t._number, -1, use)


def key_of(number: int) -> int:
    """A name's number as an entry holds it: its low six bits are where a cell has them."""
    return (number & 63) << 24 | number >> 6 << 18


def number_of(key: int) -> int:
    """The name's number in a key or an entry."""
    return key >> 24 | key >> 12 & 0xFC0


def start(t: "Any", key: int) -> "int | Error":
    """Open a span, and give its entry."""
    if t._viper:
        t._viper.park(t)
    if len(t._young) + len(t._held) >= t._max_open:
        return fail(t, _ENTRIES_FULL)
    if len(t._young) >= _MOST_YOUNG:
        settle(t)
    if t._due or t._at >= t._full:
        send(t)
    tick(t)  # again, so that announcing and sending stay outside the span
    t._serial = (t._serial & _SERIAL_MASK) + 1
    t._young[key | t._serial] = t._now
    return key | t._serial


def settle(t: "Any") -> None:
    """Note the clock's epoch at each young span's start, so that the span can last any time."""
    if t._viper:
        t._viper.park(t)
    while t._young:
        entry = min(t._young)
        t._held[entry] = ticks = t._young[entry]
        t._epochs[entry] = ~(t._epoch + ((t._now - ticks) // t._sixteenth + 8 >> 4))
        del t._young[entry]
    for entry in t._held:  # the next frame's entries must differ from these
        if entry - t._serial - 1 & _SERIAL_MASK < 2048:
            t._serial = entry & _SERIAL_MASK


def put_span(t: "Any", source: "Any", entry: int, now: int) -> "Any":
    """The fields that SPAN and OPEN begin with: the duration, the name, the wraps within."""
    epoch = source._epochs[entry]
    put(put(t, now - source._held[entry]), number_of(entry))
    return put(t, source._epoch - max(epoch, ~epoch))


def put_open(t: "Any", source: "Any", entry: int) -> bool:
    """Tell the host once of a span that is still open. False if there is no room for that."""
    if source._epochs[entry] < 0:
        if t._end + 12 + _TAIL > len(t._log):
            return False
        put_span(put(t, 0, _OPEN), source, entry, source._last)
        put(put(t, source._delegate_id(entry) if entry & _DELEGATE_BIT else -1), entry)
        source._epochs[entry] = ~source._epochs[entry]
    return True


def report_open(t: "Any", source: "Any") -> bool:
    """Do that for all of a track's held spans."""
    for entry in source._held:  # noqa: SIM110  (a generator would allocate)
        if not put_open(t, source, entry):
            return False
    return True


def put_notes(t: "Any", source: "Any") -> None:
    """Repeat some of a track's names, for a host that came late, and give its status."""
    source._rest -= 1 if t._at >= t._full else source._rest
    if source._rest <= 0 and not source._owed:
        source._owed = 1 if t._at >= t._full else 2
    if source._owed or source._changed:
        while source._owed and t._end + t._max_name_length // 3 + _TAIL < len(t._log):
            source._owed -= 1
            if source._names[1] is not None:
                source._cursor = number = source._cursor % (len(source._keys) - 1) + 1
                put(put(t, 0, _NAME), number)
                number = load(t, source._names[number], 0, t._max_name_length)
                put_bytes(t, number)
                source._rest = 3 + number * 16 // t._full  # names take about 2% of the bytes
        source._changed = False
        put(put(t, 0, _STATUS), source._status[0])
        if sum(source._status) > source._status[0]:
            for number in range(1, 11):
                put(t, source._status[number])


def put_head(t: "Any", source: "Any") -> "Any":
    """What every frame begins with."""
    if source is t and t._empty:  # the clock's description is still there
        t._end = t._prefix
    else:
        put(t, 0, _HEAD)
        for field in range(_EVENTS_FIELD):
            put(t, source._head[field])
        if source is t:
            t._prefix = t._end
    field = source._head
    put(put(put(t, field[_EVENTS_FIELD]), field[5]), field[6])
    put(put(put(t, field[_BLOCK_FIELD]), field[8]), field[9])
    return put(put(put(t, 0, _TIME), source._epoch), source._now)


def send(t: "Any", between: "Any" = None, value: "Any" = None) -> "Any":
    """Send the frame and open the next. `between(t, value)` may send frames of its own.

    Gives False if some open spans have yet to be reported.
    """
    settle(t)
    if t._root is not t:
        t._due = False
        return t.flush()
    t._due = True  # until the next frame is open, in case Ctrl-C cuts this short
    serve(t, _BEFORE_SEND)
    sequence = t._sequence
    t._end = t._at
    done = report_open(t, t)
    t._tally += t._at - t._end
    t._at = t._end
    if t._changed or t._at > t._empty:
        put_notes(t, t)
        t._packer.add(t._packer.start(t, 69), t._log, 0, t._end)  # an E frame
        t._packer.finish(t)
    t._head[_EVENTS_FIELD] = t._tally = t._tally + t._at & _COUNT_MASK
    t._at = t._end = 0
    commit(put_head(t, t))
    serve(t, _AFTER_SEND)
    if between:
        between(t, value)
    tick(t)
    if sequence != t._sequence:
        commit(record(t, _SEND))  # it lasted from the frame's first time until now
    t._empty = t._at
    t._opened = t._now
    t._due = False
    serve(t, _SENT)
    return done


def serve(t: "Any", phase: int) -> None:
    """Call the services."""
    for service in t._services:
        service.serve(phase)
