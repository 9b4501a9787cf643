"""How events become the words of a log. state.py defines the state, and docs/device-internals.md
explains the design.

One rule shapes all of this code: a call allocates if its locals and operands take more than 11
words. `except Exception` takes 9 of those and a bare `except` 7 or 8, which is why some variables
are used for two things. Most of it is functions, which MicroPython finds sooner than methods.
"""

from array import array

from . import const
from .error import Error

if False:
    from typing import Any, TypeVar

    from .state import State

    Result = bool | Error
    AnyLog = TypeVar("AnyLog", bound="Log")
else:
    State = object  # type: ignore[misc, assignment]

_TIME = const(0x24)
_NAME = const(0x26)
_OPEN = const(0x29)
_SPAN = const(0x70)
_PAYLOAD = const(0x78)
_BIAS = const(0x1000000)
_MORE = const(31)
_INVALID = const(1)
_LONG_NAME = const(3)
_NAMES_FULL = const(4)
_ENTRIES_FULL = const(5)
_REENTERED = const(7)
_FAILED = const(8)
_UNSENT = const(9)
_KEY_BITS = const(0x3FFF0000)
_DELEGATE_BIT = const(0x10000)
_DETAIL_NOTE = const(0x4000)
_SERIAL_MASK = const(0x3FFF)
_LAST_SERIAL = const(16000)
_WINDOW = const(64)
_AS_SPAN = const(0)


class Log(State):
    """The quick path, on which a short span becomes one word, its cell.

    Each operator here costs a twentieth of the floor that docs/performance.md defines, so run
    `make bench` after any change. `(self.fine)()` is quicker than it is without the brackets.
    """

    def start(self, name: "Any") -> "Any":
        """Does `start_profiling`."""
        try:
            key = self.quick[name]
        except:  # noqa: E722  (Ctrl-C comes only at jumps, and there is none here)
            key = 0
        if (
            key
            and not (self.busy or (self.coarse)() - self.since >> 6)
            and (self.serial < self.limit or renew(self))
        ):
            self.busy = True
            self.serial = entry = self.serial + 1
            entry += key
            self.young[entry] = (self.fine)() - key
            self.busy = None
            return entry
        return key is not False and run(self, start_span, name)

    def end(self, entry: "Any") -> "Any":
        """Does `end_profiling`. While `busy` holds the entry, `entry` is its key plus its ticks."""
        if entry and not (self.busy or (self.coarse)() - self.since >> 6):
            try:
                self.busy = entry
                now = (self.fine)()
                entry = now - (self.take)(entry, now + 1)
                if not (entry & 0xFFF000 or now - self.last >> 12):
                    (self.write_word)(now - self.last << 12 | entry)
                    self.last = now
                    self.busy = None
                    return True
                if entry != -1:  # It was young.
                    if self.wide and (self.wide)(self, entry, now):
                        self.busy = None
                        return True
                    self.young[self.busy] = now - entry
                entry = self.busy
                self.busy = None
            except:  # noqa: E722
                self.busy = None
                if type(entry) is int:  # Otherwise it was no entry, and is refused below.
                    raise
        return entry and finish(self, entry)

    def __getitem__(self, key: slice) -> slice:
        return key


# Assigning to a slice empties an array and keeps its room. Writing `[:]` each time would allocate.
ALL = Log()[:]
_NOTHING = array("i")
del Log.__getitem__


def renew(log: Log) -> bool:
    """Let the quick path start as many spans as are sure to fit, with serials that are free."""
    count = min(log.free, log.full - len(log.words)) - len(log.young)
    for key in log.notes:
        count = min(count, key - log.serial - 1 & _SERIAL_MASK)
    log.limit = min(log.serial + count, _LAST_SERIAL)
    return log.serial < log.limit


# The general path


def run(log: Log, action: "Any", name: "Any" = None, value: "Any" = None) -> "Any":
    """Call `action(log, name, value)` as the one writer. It must not give None."""
    while not (log.busy or log.closed):
        # This is set first, so that it shows if a callback replaces the other arguments.
        log.action = action
        log.name = name
        log.value = value
        result = _guard(log)
        if result is not None:
            return result
    return Error.InvalidState if log.closed else fail(log, _REENTERED)


def _guard(log: Log) -> "Any":
    """Run the action, and count what it raises. None if a callback has run its own instead."""
    try:
        log.busy = True  # not sooner: calling this function may itself raise
        log.since = -_WINDOW
        result = log.action
        if result:
            result = (log.enter)(log) and result(log, log.name, log.value)
            (log.leave)(log)
        log.action = log.value = log.busy = None  # The caller's tensor must not be kept alive.
        return result
    except TypeError:
        result = _INVALID
    except ValueError:
        result = _INVALID
    except Exception:
        result = _FAILED
    except BaseException:
        log.action = log.value = log.busy = None
        raise
    log.action = log.value = log.busy = None  # before any call, for which there may be no stack
    return fail(log, result)


def fail(log: Log, reason: int) -> Error:
    """Count a refusal, for the host to report."""
    log.status[reason] += 1
    log.empty = 0
    if not _NAMES_FULL <= reason <= _UNSENT:
        return Error.InvalidArgument
    if reason < _REENTERED:
        return Error.OutOfResources
    return Error.InvalidState if reason == _REENTERED else Error.Internal


def update(log: Log) -> None:
    """Read `ticks_us` and `ticks_ms`, and count as many wraps as make them agree."""
    now = (log.fine)()
    ms = (log.coarse)()
    size = log.top >> 4  # Counting in sixteenths of a period keeps the numbers small.
    log.wraps += (ms - log.ms & log.top) // (size // 1000) - (now - log.now) // size + 8 >> 4
    log.now = now
    log.ms = ms


def enter(log: Log) -> bool:
    """Read the clock. Records bear this time until the next call."""
    make_room(log)
    (log.update)(log)
    if log.wraps != log.born or log.now - log.opened >= log.max_age:
        log.due = True
    if log.wraps != log.born or log.now - log.base >> 23:  # too long for a step, or a young span
        commit(put_time(record(log, 0), log), 0)
        hold(log)
    return True


def leave(log: Log) -> None:
    """Send the frame if it is due. Open a window that ends before it is old, or a wrap comes."""
    if log.due or len(log.words) + len(log.young) >= log.full:
        send(log)
    ticks = min(log.opened - log.now + log.max_age, (log.top - log.now & 0xFFFFFF) >> 1)
    log.limit = 0
    log.since = log.ms + (min(ticks // log.step, log.window) - _WINDOW)


# Records


def record(log: "AnyLog", type: int) -> "AnyLog":
    """Drop any unfinished record. With a type, begin one with the time since the last."""
    log.record[ALL] = _NOTHING
    return put(log, log.now - log.last, type) if type else log


def put(log: "AnyLog", value: int, type: int = 0) -> "AnyLog":
    """Append a field. With a type, it is a record's first and must fit 25 bits."""
    while value >= _BIAS or value < -_BIAS:
        log.record.append(((value & 0x1FFFFFF ^ _BIAS) - 2 * _BIAS << 5) + _MORE)
        value >>= 25
    log.record.append((value - _BIAS << 5) + (type & 31))
    return log


def commit(log: Log, count: int = 1) -> "Result":
    """Add the record to the frame, as so many events."""
    if log.room and (result := log.room(log)) is not None:
        return result
    log.words.extend(log.record)
    log.tally += count - len(log.record)
    log.last = log.now
    return True


def make_room(log: Log) -> None:
    """A full frame waits for one more record, so that sending does not shift that record's time."""
    if len(log.words) > log.full + 4:
        (log.emit)(log)


def load(log: Log, data: "Any", start: int, count: int) -> int:
    """Copy bytes of any buffer or str to `text`, and give their count."""
    log.stream.seek(0)
    count = log.stream.write(data, start, count)
    log.stream.seek(0)
    log.stream.readinto(log.text, count)
    return count


def put_bytes(log: "AnyLog", count: int) -> "AnyLog":
    """Append the start of `text` to the record."""
    text = put(log, count, _PAYLOAD).text
    text[count] = text[count + 1] = index = 0
    while index < count:
        put(log, text[index] | text[index + 1] << 8 | text[index + 2] << 16)
        index += 3
    return log


def put_time(log: Log, source: "Any") -> Log:
    return put(put(put(log, 0, _TIME), source.wraps), source.now)


# Names


def number_of(key: int) -> int:
    """The name's number in a key or an entry."""
    return key >> 24 | key >> 12 & 0xFC0


def put_name(log: Log, name: "Any", key: int) -> Log:
    """Finish a NAME record."""
    put(log, number_of(key))
    return put_bytes(log, load(log, name, 0, log.max_name_length))


def admit(log: Log, name: "Any", use: "int | None" = None) -> "Result":
    """Set `number` to a name's, and announce it on first use. With a `use`, ask the filters."""
    log.number = -1
    if not (name is None or isinstance(name, str)):
        return fail(log, _INVALID)
    if name not in log.keys:
        if load(log, name, 0, log.max_name_length + 1) > log.max_name_length:
            return fail(log, _LONG_NAME)
        key = len(log.keys)
        if key > log.max_names:
            return fail(log, _NAMES_FULL)
        key = (key & 63) << 24 | key >> 6 << 18  # The low six bits go where a cell has them.
        if not (result := commit(put_name(record(log, _NAME), name, key), 0)):
            return result
        log.keys[name] = key
        make_room(log)
    log.number = number_of(log.keys[name])
    return not log.gate or log.gate.admit(name, -1, use)


# Spans


def start_span(log: Log, name: "Any", value: None) -> "Any":
    return admit(log, name, _AS_SPAN) and open_span(log, log.keys[name])


def open_span(log: Log, key: int) -> "int | Error":
    if len(log.young) >= log.free:
        return fail(log, _ENTRIES_FULL)
    leave(log)
    enter(log)  # again, so that announcing and sending stay outside the span
    while True:
        log.serial = log.serial % _LAST_SERIAL + 1
        if key + log.serial not in log.notes:
            log.young[key + log.serial] = log.now - key
            return key + log.serial


def finish(log: Log, entry: "Any", value: "Any" = None) -> "Any":
    """End a span on the general path. If its event is lost, its entry still must not leak."""
    value = run(log, log.ending, entry, value)
    if not (value or log.busy) and type(entry) is int:
        forget(log, entry)
    return value


def end_span(log: Log, entry: int, value: None) -> "Result":
    forget(put_span(log, _SPAN, entry), entry)
    return commit(log)


def put_span(log: Log, type: int, key: int) -> Log:
    """Begin a record with an entry's duration, its name, and the wraps within it."""
    ticks = log.now - (log.young.get(key, log.notes.get(key)) + (key & _KEY_BITS))  # type: ignore[operator]
    put(put(record(log, type), ticks), number_of(key))
    return put(log, log.wraps - log.notes.get(~key, log.born))


def forget(log: Log, key: int) -> None:
    if log.young.pop(key, None) is None and key in log.notes and ~key in log.notes:
        del log.notes[key], log.notes[~key]
        log.free += 1
    log.notes.pop(key | _DETAIL_NOTE, 0)


def hold(log: Log) -> None:
    """Move the young spans to `notes`, where they can last any time, and tell the host of each."""
    wraps = log.born
    log.born = log.wraps
    log.base = log.now
    while log.young:
        key = min(log.young)
        log.notes[key] = log.young.pop(key)
        log.notes[~key] = wraps
        log.free -= 1
        put_span(log, _OPEN, key)
        put(log, log.delegate_id(log.notes.get(key | _DETAIL_NOTE)) if key & _DELEGATE_BIT else -1)
        commit(put(log, key), 0)
        make_room(log)


def send(log: Log, name: None = None, value: None = None) -> bool:
    """Send the frame, with a report of each span that is open. It can serve as an action."""
    hold(log)
    (log.emit)(log)
    return True


def serve(log: Log, phase: int) -> None:
    for service in log.services:
        service.serve(phase)
