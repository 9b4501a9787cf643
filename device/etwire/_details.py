"""A Tracer's spans, which may have a *detail*: a chain and a handle, or a delegate's id.

The detail waits in `notes`, and is written as a word before the span's cell. One that does not fit
a word is kept above the bit _LARGE, which no such word has, and its span ends on the general path.
"""

from . import _log, const
from ._log import admit, commit, fail, load, put, record, renew, run

if False:
    from typing import Any

    from ._log import Result
    from .state import TracerState

    class Base(TracerState, _log.Log):
        pass
else:
    Base = _log.Log  # type: ignore[misc, assignment]

_PAGE = const(0x22)
_SPAN = const(0x70)
_DELEGATE = const(0x79)
_INSTRUCTION = const(0x7C)
_BIAS = const(0x1000000)
_HANDLE_BITS = const(18)
_BAD_METADATA = const(2)
_CELL_NAME_BITS = const(0x3F000000)
_KEY_BITS = const(0x3FFF0000)
_PAGE_BITS = const(0xFC0000)
_HANDLE_BIT = const(0x20000)
_DELEGATE_BIT = const(0x10000)
_DETAIL_NOTE = const(0x4000)
_OUTER_NOTE = const(0x8000)
_WINDOW = const(64)
_LARGE = const(2)
_INVALID = const(1)
_AS_SPAN = const(0)

_NO_GOOD = const(3)  # as a detail
_DELEGATE_WORD = const(-0x1FFFFFE7)

_type, _int = type, int  # A global is found much sooner than a built-in.


class Log(Base):
    """A Tracer's quick path. It repeats that of _log.py, as one more call would cost a tenth."""

    def start(self, name: "Any", chain_id: "Any" = -1, debug_handle: "Any" = 0) -> "Any":
        """Does `start_profiling`. Its variables go on to hold the entry, the key and the detail."""
        debug_handle = self.instruction if chain_id == -1 else detail_of(chain_id, debug_handle)
        try:
            chain_id = self.quick[name]
        except:  # noqa: E722
            chain_id = 0
        if (
            chain_id
            and not (self.busy or (self.coarse)() - self.since >> 6)
            and (self.serial < self.limit or renew(self))
        ):
            if debug_handle:
                if debug_handle == _NO_GOOD:
                    return fail(self, _INVALID)
                self.busy = True
                chain_id += _HANDLE_BIT
                self.serial = name = self.serial + 1
                name += chain_id
                self.notes[name + _DETAIL_NOTE] = debug_handle
            else:
                self.busy = True
                self.serial = name = self.serial + 1
                name += chain_id
            self.young[name] = (self.fine)() - chain_id
            self.busy = None
            return name
        return False if chain_id is False and self.window else _start(self, name, debug_handle)

    def start_carefully(self, name: "Any", chain_id: int, debug_handle: int) -> "Any":
        """The same, for a clock that may raise, and for what viper has refused."""
        detail = self.instruction if chain_id == -1 else detail_of(chain_id, debug_handle)
        key = detail and detail != _NO_GOOD and _type(name) is str and self.quick.get(name)
        if key and (key := _open(self, key + _HANDLE_BIT)):
            self.notes[key + _DETAIL_NOTE] = detail
            return key
        return _start(self, name, detail)

    def start_delegate(self, name: "Any", delegate_debug_index: "Any") -> "Any":
        """Does `start_profiling_delegate`."""
        key = -1
        if _type(delegate_debug_index) is _int and not self.gate:
            if name is None:
                if not delegate_debug_index >> 24:
                    key = 0
            elif delegate_debug_index == -1 and type(name) is str:
                key = self.keys.get(name, -1)
        if (
            key >= 0
            and not (self.busy or (self.coarse)() - self.since >> 6)
            and (self.serial < self.limit or renew(self))
        ):
            self.busy = True
            key += _DELEGATE_BIT
            self.serial = entry = self.serial + 1
            entry += key
            self.notes[entry + _DETAIL_NOTE] = (delegate_debug_index << 5) + _DELEGATE_WORD
            self.young[entry] = (self.fine)() - key
            self.busy = None
            return entry + _OUTER_NOTE  # so that `end_profiling` does not know it
        return self.start_delegate_generally(self.identity(name, delegate_debug_index))

    def start_delegate_generally(self, who: "Any") -> "Any":
        """The same, for an identity, and without the quick path."""
        entry = run(self, _start_delegate, who)
        return entry and entry + _OUTER_NOTE

    def identity(self, name: "Any", number: "Any") -> "Any":
        """A delegate's event has either a name or an id. Gives that one, or None."""
        if name is None:
            return number if is_int32(number) and number != -1 else None
        return name if isinstance(name, str) and is_int32(number) and number == -1 else None

    def end_delegate(self, entry: "Any", metadata: "Any" = None) -> "Any":
        """Does `end_profiling_delegate`."""
        if entry and _type(entry) is _int:
            entry ^= _OUTER_NOTE
            if metadata is None:
                return (self.end)(entry)
        return entry and _log.finish(self, entry, metadata)

    def shut(self) -> None:
        """Send the next event down the general path. Any thread may call this."""
        self.since = -_WINDOW
        if self.viper is not None:
            self.viper.shut()

    def delegate_id(self, detail: "int | None") -> int:
        """The id in a delegate's detail."""
        if detail is None:  # A callback has come between the span's start and its note.
            return -1
        return (detail >> 5) + _BIAS if detail & 31 == _DELEGATE & 31 else detail >> 2


def _start(log: Log, name: "Any", detail: int) -> "Any":
    return fail(log, _INVALID) if detail == _NO_GOOD else run(log, _start_span, name, detail)


def is_int32(value: int) -> bool:
    return isinstance(value, int) and -1 <= value >> 31 <= 0


def detail_of(chain_id: int, debug_handle: int) -> int:
    """Their INSTRUCTION record if they fit one, and 0 if they mean no instruction."""
    try:
        if not (debug_handle >> _HANDLE_BITS or chain_id >> 6):
            return (chain_id << _HANDLE_BITS | debug_handle) - _BIAS << 5 | _INSTRUCTION & 31
        if chain_id == -1 and debug_handle == 0:
            return 0
        if is_int32(chain_id) and is_int32(debug_handle):
            return (chain_id and chain_id << 32) + debug_handle << 2 | _LARGE
    except Exception:
        pass
    return _NO_GOOD


def open_quickly(log: Log, key: int) -> "Any":
    """Open a span by its key, on the quick path. 0 if that cannot be done."""
    if log.viper is not None:
        return log.viper.open(key, 0)
    return 0 if log.instruction else _open(log, key)


def _open(log: Log, key: int) -> int:
    if log.busy:
        return 0
    try:
        if not (log.coarse)() - log.since >> 6 and (log.serial < log.limit or renew(log)):
            log.busy = True
            log.serial += 1
            log.young[key + log.serial] = (log.fine)() - key
            key += log.serial
            log.busy = None
            return key
    except Exception:  # The general path meets it again, and counts it.
        log.busy = None
    except BaseException:
        log.busy = None
        raise
    return 0


def end_wide(log: Log, ticks: int, now: int) -> bool:
    """End a young span that needs more than a cell. `ticks` has its key added."""
    entry = log.busy
    ticks -= entry & _KEY_BITS
    word = log.notes.get(entry + _DETAIL_NOTE, 0)
    if word & _LARGE or not (log.serial < log.limit or renew(log)):
        return False
    if (ticks | now - log.last) >> 12 or entry & _DELEGATE_BIT and log.instruction:
        return _end_in_steps(log, ticks, now, word)
    if entry & _PAGE_BITS:
        if word or entry & 0x800000:  # A page up to 31 is one signed digit.
            return _end_in_steps(log, ticks, now, word)
        word = (entry >> 18 & 31 ^ 16) - (16 + _BIAS) << 5 | _PAGE & 31
    else:
        del log.notes[entry + _DETAIL_NOTE]
    (log.write_word)(word)  # No jump, and so no Ctrl-C, comes between here and the end.
    (log.write_word)(entry & _CELL_NAME_BITS | now - log.last << 12 | ticks)
    log.tally -= 1
    log.limit -= 1
    log.last = now
    return True


def _end_in_steps(log: Log, ticks: int, now: int, word: int) -> bool:
    """The same for any other span, whose words have to be put together first."""
    entry = log.busy
    record(log, 0)
    if word:
        log.record.append(word)
    if entry & _DELEGATE_BIT and log.instruction:
        if log.instruction & _LARGE:
            return False
        log.record.append(log.instruction)
    if (ticks | now - log.last) >> 12 or entry & _PAGE_BITS:
        put(put(log, now - log.last, _SPAN), ticks)
        put(log, _log.number_of(entry))
    else:
        log.record.append(entry & _CELL_NAME_BITS | now - log.last << 12 | ticks)
    log.words.extend(log.record)
    log.notes.pop(entry + _DETAIL_NOTE, 0)
    log.tally += 1 - len(log.record)
    log.limit += 1 - len(log.record)
    log.last = now
    return True


# The general path


def _start_span(log: Log, name: "Any", detail: int) -> "Any":
    return admit(log, name, _AS_SPAN) and open_span(log, log.keys[name], detail)


def admit_delegate(log: Log, who: "Any", use: int) -> "Result":
    """As `admit`, for a name or an id."""
    if who is None:
        raise ValueError
    if isinstance(who, str):
        return admit(log, who, use)
    log.number = 0
    return not log.gate or log.gate.admit(None, who, use)


def _start_delegate(log: Log, who: "Any", value: "Any") -> "Any":
    if not (value := admit_delegate(log, who, _AS_SPAN)):
        return value
    if log.number:
        return open_span(log, log.keys[who] | _DELEGATE_BIT, _DELEGATE_WORD - 32)
    value = who << 2 | _LARGE if who >> 24 else (who << 5) + _DELEGATE_WORD
    return open_span(log, _DELEGATE_BIT, value)


def open_span(log: Log, key: int, detail: int) -> "Any":
    if detail and not key & _DELEGATE_BIT:
        key |= _HANDLE_BIT
    entry = _log.open_span(log, key)
    if entry and key & _HANDLE_BIT + _DELEGATE_BIT:
        log.notes[entry + _DETAIL_NOTE] = detail  # type: ignore[operator]
    return entry


def end_span(log: Log, entry: int, metadata: "Any") -> "Result":
    _log.put_span(log, _SPAN, entry)
    detail = log.notes.get(entry + _DETAIL_NOTE, 0)
    _log.forget(log, entry)
    if entry & _DELEGATE_BIT:
        put(put(log, log.chain), log.handle)
        return commit_with(put(log, log.delegate_id(detail)), metadata)
    if detail & _LARGE:
        entry = (detail >> 33) + 1 >> 1  # the chain
        put(put(log, entry), (detail >> 2) - (entry and entry << 32))
    elif detail:
        detail = (detail >> 5) + _BIAS
        put(put(log, detail >> _HANDLE_BITS), detail & (1 << _HANDLE_BITS) - 1)
    return commit(log)


def commit_with(log: Log, metadata: "Any") -> "Result":
    """Finish a span's record with its metadata. If the metadata is refused, the span is kept."""
    count = 0 if metadata is None else _load(log, metadata)
    result = commit(_log.put_bytes(log, count) if 0 < count <= log.max_metadata else log)
    return result and (0 <= count <= log.max_metadata or fail(log, _BAD_METADATA))


def _load(log: Log, metadata: "Any") -> int:
    """The count of its bytes, or -1 if it is no buffer."""
    try:
        return load(log, metadata, 0, log.max_metadata + 1)
    except TypeError:
        return -1
