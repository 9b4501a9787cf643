"""Which events a tracer lets through: the program's filters, the host's, and pausing."""

import sys

from . import const
from ._log import fail, number_of
from .error import Error
from .outlet import set_up

if False:
    from typing import Any

_BLOCK_FIELD = const(7)
_INVALID = const(1)
_WINDOW = const(64)
_AS_SPAN = const(0)
_AS_OUTPUT = const(2)
_AS_EVALUE = const(3)
_AS_ALLOCATION = const(4)

# A verdict on a name or an id. The host sends the low four bits; the rest are the program's.
KEPT = const(1)
EXCLUDED = const(2)
VALUE_INCLUDED = const(4)
VALUE_EXCLUDED = const(8)
_OWN_KEPT = const(16)
_OWN_EXCLUDED = const(32)
_OWN_OUTPUT_DROPPED = const(64)
_HAS_SPANS = const(128)
_HOST_BITS = const(15)
_HOST_KEEPS_ALL = const(5)
_BOTH_KEEP = const(17)
_VALUE_WANTED = const(21)
_VALUE_BITS = const(63)


class Rules:
    """What all tracks of a tracer filter by."""

    def __init__(self, root: "Any") -> None:
        self.include: Any = None
        self.exclude: Any = None
        self.outputs: Any = None
        self.paused = False
        self.asks_always = False
        self.id_bounds: Any = ()  # from the host: where each verdict on ids begins
        self.id_verdicts: Any = ()
        self.id_count = 0
        self.gates: list[Gate] = []
        for log in getattr(root, "logs", (root,)):
            Gate(self, log)

    def apply(self) -> None:
        """Judge every known name again."""
        self.asks_always = _is_custom(self.include) or _is_custom(self.exclude)
        for gate in self.gates:
            gate.judge_all()

    def own_verdict(self, name: "str | None", delegate_id: int) -> int:
        """What the program's own filters make of a name or an id."""
        if self.exclude is not None and _matches(self.exclude, name, delegate_id):
            # Every instruction has one of these spans around it. Excluding them must not drop the
            # instruction's values.
            return 0 if name == "OPERATOR_CALL" or name == "DELEGATE_CALL" else _OWN_EXCLUDED
        kept = self.include is None or _matches(self.include, name, delegate_id)
        return _OWN_KEPT if kept else 0

    def host_verdict(self, delegate_id: int) -> int:
        """What the host has said of an id."""
        at = self.id_count
        while at > 1 and self.id_bounds[at - 1] > delegate_id:
            at -= 1
        return self.id_verdicts[at - 1] if at else _HOST_KEEPS_ALL


class Gate:
    """One track's verdicts, by name number."""

    def __init__(self, rules: Rules, log: "Any") -> None:
        self.rules = rules
        self.log = log
        self.verdicts = bytearray([_HOST_KEEPS_ALL] * (log.max_names + 1))
        self.names: list[Any] = [None] * (log.max_names + 1)
        self.instruction = 0  # the verdicts on the current instruction's spans, joined
        self._block = 0  # in which that instruction ran
        self._quick = dict.fromkeys(self.names)  # It has room for them all.
        rules.gates.append(self)
        self.judge_all()
        log.gate = self
        log.quick = self._quick
        if log.viper is not None:
            log.viper.quick = self._quick

    def _judge(self, name: "str | None") -> None:
        """Match a name against the patterns, once."""
        rules = self.rules
        number = number_of(self.log.keys[name])
        self.names[number] = name
        verdict = _OWN_KEPT if rules.asks_always else rules.own_verdict(name, -1)
        if number and _is_cached(rules.outputs) and rules.outputs.filter(name, -1):
            verdict |= _OWN_OUTPUT_DROPPED
        self._set_verdict(number, self.verdicts[number] & _HOST_BITS | verdict)

    def _set_verdict(self, number: int, verdict: int) -> None:
        self.verdicts[number] = verdict
        name = self.names[number]
        self._quick[name] = verdict & _BOTH_KEEP == _BOTH_KEEP and self.log.keys[name]

    def judge_all(self) -> None:
        """Judge every known name again."""
        for name in list(self.log.keys):
            self._judge(name)
        self.refresh()

    def follow(self) -> None:
        """Another instruction has become the current one."""
        self.instruction = 0
        self.refresh()

    def refresh(self) -> None:
        """Leave the quick path open only if muting names is all that the filters need of it."""
        # Within an instruction, `admit` has to see each span: its values follow them.
        is_plain = self.log.chain == -1 and not (self.rules.paused or self.rules.asks_always)
        self.log.window = _WINDOW if is_plain else 0
        self.log.shut()

    def take_host_verdict(self, number: int, verdict: int) -> None:
        """Replace what the host has said of a name."""
        if number < len(self._quick):
            self._set_verdict(number, self.verdicts[number] & ~_HOST_BITS | verdict)

    def admit(self, name: "str | None", delegate_id: int, use: "int | None") -> "bool | Error":
        """Whether an event is recorded, by its name or its id, and by what it is."""
        if name not in self._quick:
            self._judge(name)
        if use is None:
            return True
        if self.rules.paused:
            return False
        if use == _AS_ALLOCATION:  # it has no name, so it meets none of the host's inclusions
            return self.verdicts[0] & KEPT != 0
        if self._block != self.log.head[_BLOCK_FIELD]:
            self._block = self.log.head[_BLOCK_FIELD]
            self.instruction = 0
        if use == _AS_EVALUE and self.instruction:
            return self.instruction & _VALUE_BITS == _VALUE_WANTED
        index = self.log.number
        verdict = self._verdict(index, delegate_id)
        if use == _AS_SPAN and self.log.chain != -1:
            self.instruction |= verdict | _HAS_SPANS
        if use < _AS_OUTPUT:
            return verdict & _BOTH_KEEP == _BOTH_KEEP
        if verdict & (_VALUE_BITS | _OWN_OUTPUT_DROPPED) != _VALUE_WANTED:
            return False
        return use == _AS_EVALUE or self._output_passes(index, delegate_id)

    def _verdict(self, index: int, delegate_id: int) -> int:
        rules = self.rules
        if delegate_id != -1:
            return rules.host_verdict(delegate_id) | rules.own_verdict(None, delegate_id)
        verdict = self.verdicts[index]
        if rules.asks_always:
            verdict &= ~_OWN_KEPT
            verdict |= rules.own_verdict(self.names[index], -1)
        return verdict

    def _output_passes(self, index: int, delegate_id: int) -> "bool | Error":
        outputs = self.rules.outputs
        if outputs is None or index and _is_cached(outputs):
            return True
        answer = outputs.filter(self.names[index], delegate_id)
        if isinstance(answer, Error):
            fail(self.log, _INVALID)
            return answer
        return not answer


def _is_cached(filter: "Any") -> bool:
    """Only a plain ETDumpFilter is known to give the same answer until it says otherwise."""
    return type(filter) is _plain_filter


def _is_custom(filter: "Any") -> bool:
    return filter is not None and not _is_cached(filter)


def _matches(filter: "Any", name: "str | None", delegate_id: int) -> bool:
    if name is None and delegate_id == -1:
        return False
    if _is_cached(filter):
        return filter._matches(name, delegate_id)
    answer = filter.filter(name, delegate_id)
    if isinstance(answer, Error):
        raise ValueError
    return answer


_plain_filter: "Any" = None


def rules_of(log: "Any") -> Rules:
    """The rules of a tracer and its tracks, which are made on first use."""
    return log.root.gate.rules if log.root.gate else Rules(log.root)


def _install(log: "Any", **filters: "Any") -> "bool | Error":
    global _plain_filter
    for filter in filters.values():
        if filter is not None and not hasattr(filter, "filter"):
            return fail(log, _INVALID)
    rules = rules_of(log)
    for role, filter in filters.items():
        if hasattr(filter, "_users"):
            from .filter import ETDumpFilter

            _plain_filter = ETDumpFilter
            filter._users.append(rules)
        if hasattr(getattr(rules, role), "_users"):
            getattr(rules, role)._users.remove(rules)
        setattr(rules, role, filter)
    rules.apply()
    if "etwire._regex_compiler" in sys.modules:
        set_up("_regex_compiler")  # the patterns are compiled, so this frees its heap
    return True


def set_output_filter(log: "Any", filter: "Any") -> "bool | Error":
    """Does `Tracer.set_delegation_intermediate_output_filter`."""
    return _install(log, outputs=filter)


def set_event_filter(log: "Any", include: "Any", exclude: "Any") -> "bool | Error":
    """Does `Tracer.set_event_filter`."""
    include = _as_filter(include)
    exclude = _as_filter(exclude)
    for filter in (include, exclude):
        if isinstance(filter, Error):
            fail(log, _INVALID)
            return filter
    return _install(log, include=include, exclude=exclude)


def _as_filter(given: "Any") -> "Any":
    if not isinstance(given, (str, list, tuple, set)):
        return given
    from .filter import ETDumpFilter

    filter = ETDumpFilter()
    for pattern in [given] if isinstance(given, str) else given:
        added = filter.add_regex(pattern)
        if not added:
            return added
    return filter
