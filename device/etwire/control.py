"""Commands from the host (docs/wire-format.md). Reading them never blocks."""

import sys

from . import const
from ._log import commit, make_room, put, record, run
from .gate import rules_of
from .spans import _announce, _flush

if False:
    from typing import Any

HELLO = const(0)
PAUSE = const(1)
RESUME = const(2)
DEBUG_LEVEL = const(3)
PROFILING_LEVEL = const(4)
NAMES = const(5)
DUMP = const(6)
VERDICTS = const(7)
ID_VERDICT = const(8)
USE_ID_VERDICTS = const(9)

MAX_ID_VERDICTS = const(32)
# This differs from a frame's, so that the board's own echo is not taken for a command.
CRC_START = const(0x5A5A5A)

_ACK = const(0x2D)
_TRACK_FIELD = const(5)
_FLAGS = const(0)
_LISTENING_FLAG = const(2)
_BEFORE_SEND = const(0)
_SENT = const(2)

_DIGITS = const(20)
_MOST_BYTES = const(256)  # in one poll


class Control:
    """A service of the root tracer, which `Tracer.enable_control` adds."""

    def __init__(self, log: "Any", stream: "Any") -> None:
        sink = log.outlet.sink
        if stream is None:
            stream = sys.stdin if log.outlet.is_console else sink
        self._is_ready = _readiness_test(stream)
        self._stream = getattr(stream, "buffer", stream)
        self._stream = getattr(self._stream, "raw", self._stream)
        self._log = log
        self._outlet = log.outlet
        self._byte = bytearray(1)
        self._digits = bytearray(_DIGITS)
        self._count = -1  # digits since the marker; -1 outside a command
        self._names_wanted = False
        self._may_repeat = True
        self._rules = rules = rules_of(log)
        rules.id_bounds = [0] * MAX_ID_VERDICTS
        rules.id_verdicts = bytearray(MAX_ID_VERDICTS)
        rules.id_count = 0
        log.services = [self] + [s for s in log.services if not isinstance(s, Control)]
        log.status[_FLAGS] |= _LISTENING_FLAG
        log.empty = 0
        self._expedite()
        run(log, _flush)

    def feed(self, commands: bytes) -> None:
        """Obey commands as if they had just arrived."""
        run(self._log, self._take_all, commands)

    def _take_all(self, log: "Any", commands: bytes, unused: None) -> bool:
        for code in commands:
            if not self._count:
                make_room(log)
            self._take(code)
        return True

    def serve(self, phase: int) -> None:
        """Read the input before each send, so that the frame carries the answers."""
        if phase == _SENT and self._names_wanted:
            self._names_wanted = self._may_repeat = False
            _announce(self._log)
            self._may_repeat = True
        left = _MOST_BYTES if phase == _BEFORE_SEND else 0
        while left and len(self._log.words) + 4 <= self._log.capacity and self._read():
            self._take(self._byte[0])
            left -= 1

    def _read(self) -> "Any":
        try:
            return self._is_ready() and self._stream.readinto(self._byte)
        except Exception:  # a broken input must not stop the output
            return False

    def _take(self, code: int) -> None:
        # This is "#", which makes a command look like a comment if a REPL gets it instead.
        if code == 35:
            self._count = 0
        elif self._count < 0 or not 48 <= code < 112:
            self._count = -1
        else:
            self._digits[self._count] = code
            self._count += 1
            if self._count == _DIGITS:
                self._count = -1
                self._finish()

    def _word(self, index: int) -> int:
        word = 0
        at = 4 * index
        while at < 4 * index + 4:
            word = word << 6 | self._digits[at] - 48
            at += 1
        return word

    def _checksum(self) -> int:
        crc = CRC_START
        for at in range(7 * (_DIGITS - 4)):
            crc = crc >> 1 ^ (0xDF3261 if (crc ^ self._digits[at // 7] >> at % 7) & 1 else 0)
        return crc

    def _finish(self) -> None:
        log = self._log
        if self._checksum() != self._word(4):
            return
        if self._word(0) and self._word(0) != log.boot:
            return  # meant for the tracer before a reset
        word = self._word(1)
        done = self._obey(word >> 6 & 63, word & 63)
        put(put(record(log, _ACK), word >> 12), word >> 6 & 63)
        commit(put(log, 1 if done else 0), 0)
        self._expedite()

    def _expedite(self) -> None:
        """The host is waiting for the next frame, so a flight recorder must let it through."""
        if hasattr(self._outlet, "dump"):
            self._outlet.expedite()

    def _obey(self, command: int, value: int) -> "Any":
        if command == PAUSE or command == RESUME:  # noqa: SIM109  (a tuple would allocate)
            self._rules.paused = command == PAUSE
            self._each_gate(_refresh)
        elif command == DEBUG_LEVEL:
            return value <= 2 and self._set_level(0, value)
        elif command == PROFILING_LEVEL:
            return value <= 1 and self._set_level(1, value)
        elif command == NAMES:
            self._names_wanted = self._may_repeat  # the sends of a repeat poll too
        elif command == DUMP:
            return hasattr(self._outlet, "dump") and self._outlet.request_dump()
        elif command == VERDICTS:
            self._each_gate(_take_verdicts)
        elif command == ID_VERDICT and value < MAX_ID_VERDICTS:
            self._set_id_verdict(value)
        elif command == USE_ID_VERDICTS and value <= MAX_ID_VERDICTS:
            self._rules.id_count = value
        else:
            return command == HELLO
        return True

    def _set_level(self, index: int, value: int) -> bool:
        self._log.levels[index] = value
        return True

    def _set_id_verdict(self, index: int) -> None:
        rules = self._rules
        rules.id_count = 0  # half a table is not applied
        high = (self._word(3) >> 4 & 255 ^ 128) - 128
        rules.id_bounds[index] = high << 24 | self._word(2)
        rules.id_verdicts[index] = self._word(3) & 15

    def _each_gate(self, action: "Any") -> None:
        for gate in self._rules.gates:
            action(self, gate)


def _refresh(control: Control, gate: "Any") -> None:
    gate.refresh()


def _take_verdicts(control: Control, gate: "Any") -> None:
    """Up to six names' verdicts, from a track's name number on; the value says how many."""
    if control._word(2) >> 12 == gate.log.head[_TRACK_FIELD]:
        index = min(6, control._word(1) & 63)
        while index:
            index -= 1
            verdict = control._word(3) >> 4 * index & 15
            gate.take_host_verdict((control._word(2) & 0xFFF) + index, verdict)


def _readiness_test(stream: "Any") -> "Any":
    if not (hasattr(stream, "readinto") or stream is sys.stdin):
        raise ValueError("the control stream has no readinto")
    if hasattr(stream, "in_waiting"):
        return lambda: stream.in_waiting
    if hasattr(stream, "any"):
        return stream.any
    if stream is sys.stdin:
        if sys.platform == "zephyr":  # its console may claim to have input, and then block
            raise ValueError("cannot tell when the control stream has input")
        try:
            from supervisor import runtime

            return lambda: runtime.serial_bytes_available
        except ImportError:
            pass
    try:
        import select

        poller: Any = select.poll()
        poller.register(stream, select.POLLIN)
    except (ImportError, AttributeError, OSError, TypeError):
        raise ValueError("cannot tell when the control stream has input")
    poll = getattr(poller, "ipoll", poller.poll)

    def _has_input() -> bool:
        for event in poll(0):
            return event[1] & select.POLLIN
        return False

    return _has_input
