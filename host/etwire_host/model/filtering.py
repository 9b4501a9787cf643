"""Keeps or drops a trace's events by name and by delegate id. docs/filtering.md has the rules."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, reduce
from operator import and_, or_
from typing import Any, NamedTuple

import numpy as np
import re2

from ..core.errors import UsageError
from .columns import NONE, Column, Events, Spans
from .instructions import WRAPPERS, instruction_numbers
from .layers import OPERATOR_PREFIX, Layer
from .profile_filtering import keeping
from .trace import UNNAMED, Trace, Value

# These bits say what a name or an id matches, so that an event's several names combine with `|`.
_INCLUDED, _EXCLUDED, _VALUE_INCLUDED, _VALUE_EXCLUDED, _KEPT = 1, 2, 4, 8, 16
_BIT_OF = {
    "include": _INCLUDED,
    "exclude": _EXCLUDED,
    "include_values": _VALUE_INCLUDED,
    "exclude_values": _VALUE_EXCLUDED,
}
_ID_SPELLING = re.compile(r"#(-?\d{1,10})")


class Decision(NamedTuple):
    """A filter's verdict on one name or id."""

    kept: bool  # It matches an inclusion, or none is given, and it is not excluded.
    excluded: bool
    value_included: bool  # It matches `include_values`, or that is not given.
    value_excluded: bool

    @property
    def value_kept(self) -> bool:
        """Whether a value with this name or id stays."""
        return self.kept and self.value_included and not self.value_excluded


@dataclass(frozen=True)
class Filter:
    """Chooses events by name and id. Each pattern is RE2, and must match the whole name.

    A filter with no criteria is falsy, and keeps everything.
    """

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    include_ids: Sequence[range] = ()
    exclude_ids: Sequence[range] = ()
    include_values: Sequence[str] = ()
    exclude_values: Sequence[str] = ()

    def __post_init__(self) -> None:
        for each in fields(self):
            given = getattr(self, each.name)
            criteria = (given,) if isinstance(given, str | range) else tuple(given or ())
            object.__setattr__(self, each.name, criteria)
            for criterion in criteria:
                if each.name in _BIT_OF:
                    _compiled(criterion)
                elif not isinstance(criterion, range) or criterion.step != 1 or not criterion:
                    raise UsageError(f"bad id range {criterion!r}: use range(A, B) with A below B")

    def __bool__(self) -> bool:
        return any(getattr(self, each.name) for each in fields(self))

    @property
    def has_inclusion(self) -> bool:
        return bool(self.include or self.include_ids)

    def decide_name(self, name: str | None) -> Decision:
        """None stands for an event with neither a name nor an id."""
        return self._decision(self._name_bits(name))

    def decide_id(self, delegate_id: int, label: str | None = None) -> Decision:
        """`label` is the id's label in a delegate map."""
        return self._decision(int(self._id_bits(np.array(delegate_id))) | self._name_bits(label))

    def apply(self, trace: Trace) -> Trace:
        if not self:
            return trace
        name_bits = np.array([*map(self._name_bits, trace.names), 0], np.uint8)
        span_bits = self._span_bits(trace, name_bits)

        named = _named_tables(trace).items()
        kept = {key: table.take(self._keeps(name_bits[names])) for key, (table, names) in named}
        return replace(
            trace.with_tables(kept),
            boots=[
                replace(boot, profile=boot.profile and keeping(boot.profile, self._keeps_name))
                for boot in trace.boots
            ],
            scope=(*trace.scope, self._scope()),
            spans=trace.spans.take(self._keeps(span_bits)),
            values=self._kept_values(trace, span_bits),
            allocations=trace.allocations.take(slice(0 if self.has_inclusion else None)),
            incomplete=[span for span in trace.incomplete if self._keeps_label(trace, span.name)],
        )

    def unmatched(self, trace: Trace) -> list[str]:
        """A line for each pattern or range that matches nothing in the unfiltered trace."""
        if not self:
            return []
        ids = _ids(trace.spans, trace.values)
        columns = [names for _, names in _named_tables(trace).values()]
        names = _names(trace, trace.spans, trace.values, *columns)
        names |= {span.name for span in trace.incomplete if not _ID_SPELLING.fullmatch(span.name)}
        for boot in trace.boots:
            names |= {each.name for each in boot.profile.functions} if boot.profile else set()
        value_names: set[str] = set()
        if self.include_values or self.exclude_values:
            joined = trace.spans.take(instruction_numbers(trace)[0] != NONE)
            value_names = _names(trace, joined, trace.values)
        modules = {n for layer in trace.layers for each in layer.names_by_module() for n in each}
        names |= modules
        value_names |= modules if trace.values else set()
        lines = []
        for criteria in _BIT_OF:
            for_values = criteria.endswith("values")
            for pattern in getattr(self, criteria):
                if any(_names_layer(pattern, layer) for layer in trace.layers):
                    continue
                if not any(_matches(pattern, n) for n in (value_names if for_values else names)):
                    line = f"{_flag(criteria)} '{pattern}' matches nothing"
                    lines.append(line + _hint(pattern, criteria, names, ids, trace))
        for criteria in ("include_ids", "exclude_ids"):
            for each in getattr(self, criteria):
                if not _within(ids, [each]).any():
                    lines.append(f"{_flag(criteria)} {each.start}:{each.stop} matches nothing")
        return lines

    def _scope(self) -> str:
        words = [
            f"{_flag(each.name)} " + (f"'{c}'" if isinstance(c, str) else f"{c.start}:{c.stop}")
            for each in fields(self)
            for c in getattr(self, each.name)
        ]
        sentence = f"Filtered with {' '.join(words)}."
        if self.has_inclusion or self.exclude or self.exclude_ids:
            sentence += " The time of what is left out counts as self time of its caller."
        return sentence

    def _keeps_name(self, name: str) -> bool:
        return self.decide_name(name).kept

    def _name_bits(self, name: str | None) -> int:
        if name is None:
            return 0
        return sum(
            bit
            for criteria, bit in _BIT_OF.items()
            if any(_matches(pattern, name) for pattern in getattr(self, criteria))
        )

    def _id_bits(self, ids: Column) -> Column:
        included, excluded = _within(ids, self.include_ids), _within(ids, self.exclude_ids)
        return included * np.uint8(_INCLUDED) | excluded * np.uint8(_EXCLUDED)

    def _labelled_id_bits(self, trace: Trace, ids: Column) -> Column:
        bits = self._id_bits(ids)
        if trace.delegate_labels:
            distinct, which = np.unique(ids, return_inverse=True)
            labels = map(trace.delegate_labels.get, distinct.tolist())
            bits |= np.array(list(map(self._name_bits, labels)), np.uint8)[which]
        return bits

    def _span_bits(self, trace: Trace, name_bits: Column) -> Column:
        spans = trace.spans
        by_name = name_bits[spans.name] | name_bits[spans.delegate_name]
        by_name |= self._layer_bits(trace)[spans.layer]
        return by_name | self._labelled_id_bits(trace, spans.delegate_id)

    def _layer_bits(self, trace: Trace) -> Column:
        """A delegate is kept if any of its modules is included, and dropped if all are excluded."""
        name_bits = cache(self._name_bits)
        found = np.zeros(len(trace.layers) + 1, np.uint8)
        for row, layer in enumerate(trace.layers):
            modules = [reduce(or_, map(name_bits, each), 0) for each in layer.names_by_module()]
            if modules:
                found[row] = reduce(or_, modules) & (_INCLUDED | _VALUE_INCLUDED)
                found[row] |= reduce(and_, modules)
            whole = layer if layer.inside == NONE else trace.layers[layer.inside]
            for criteria, bit in _BIT_OF.items():
                if any(_names_layer(pattern, whole) for pattern in getattr(self, criteria)):
                    found[row] |= bit
        return found

    def _keeps(self, bits: Any) -> Any:
        return (bits & _EXCLUDED == 0) & ((bits & _INCLUDED != 0) | (not self.has_inclusion))

    def _includes_value(self, bits: Any) -> Any:
        return (bits & _VALUE_INCLUDED != 0) | (not self.include_values)

    def _decision(self, bits: int) -> Decision:
        return Decision(
            kept=self._keeps(bits),
            excluded=bool(bits & _EXCLUDED),
            value_included=self._includes_value(bits),
            value_excluded=bool(bits & _VALUE_EXCLUDED),
        )

    def _keeps_label(self, trace: Trace, label: str) -> bool:
        if spelled := _ID_SPELLING.fullmatch(label):
            delegate_id = int(spelled[1])
            return self.decide_id(delegate_id, trace.delegate_labels.get(delegate_id)).kept
        return self.decide_name(None if label == UNNAMED else label).kept

    def _kept_values(self, trace: Trace, span_bits: Column) -> list[Value]:
        values = trace.values
        name_bits = cache(self._name_bits)
        bits = np.array([name_bits(v.delegate_name) | name_bits(v.name) for v in values], np.uint8)
        bits |= self._labelled_id_bits(trace, np.array([v.delegate_id for v in values], np.int64))
        by_layer = self._layer_bits(trace)[[value.layer for value in values]]
        bits |= by_layer
        kept = self._keeps(bits)

        of_spans, of_values = instruction_numbers(trace)
        rows = np.flatnonzero(of_spans != NONE)
        votes = span_bits[rows] | self._keeps(span_bits[rows]) * np.uint8(_KEPT)
        is_wrapper = np.array([name in WRAPPERS for name in (*trace.names, None)])
        votes[is_wrapper[trace.spans.name[rows]]] &= ~np.uint8(_EXCLUDED)
        tally = np.zeros(len(values), np.uint8)
        np.bitwise_or.at(tally, of_spans[rows], votes)
        follows = np.isin(of_values, of_spans[rows])
        bits[follows] = tally[of_values[follows]] | by_layer[follows]
        kept[follows] = bits[follows] & (_KEPT | _EXCLUDED) == _KEPT

        kept &= self._includes_value(bits) & (bits & _VALUE_EXCLUDED == 0)
        return [value for value, stays in zip(values, kept.tolist(), strict=True) if stays]


def _names_layer(pattern: str, layer: Layer) -> bool:
    """Only a pattern with an @ matches a layer's name.

    Otherwise a pattern for an operator would also match the spans around that operator.
    """
    spellings = layer.name, f"{OPERATOR_PREFIX}{layer.name}"
    return "@" in pattern and any(_matches(pattern, name) for name in spellings)


def _named_tables(trace: Trace) -> dict[str, tuple[Events, Column]]:
    """The tables that are filtered by name alone, each with its column of names."""
    return {
        key: (table, vars(table)["name"])
        for key, table in trace.event_tables().items()
        if key != "spans" and table.references().get("name") == "names"
    }


def _within(ids: Column, ranges: Iterable[range]) -> Column:
    inside = np.zeros(ids.shape, bool)
    for each in ranges:
        inside |= (ids >= each.start) & (ids < each.stop)
    return inside & (ids != NONE)


def _ids(spans: Spans, values: list[Value]) -> Column:
    ids = np.union1d(spans.delegate_id, np.array([v.delegate_id for v in values], np.int64))
    return ids[ids != NONE]


def _names(trace: Trace, spans: Spans, values: list[Value], *columns: Column) -> set[str]:
    used = np.zeros(len(trace.names) + 1, bool)
    for names in (spans.name, spans.delegate_name, *columns):
        used[names] = True
    found: set[str | None] = {trace.names[index] for index in np.flatnonzero(used[:-1])}
    found.update(name for value in values for name in (value.delegate_name, value.name))
    found.update(map(trace.delegate_labels.get, _ids(spans, values).tolist()))
    return {name for name in found if name is not None}


def _flag(criteria: str) -> str:
    return f"--{criteria.replace('_', '-')}"


def _hint(pattern: str, criteria: str, names: set[str], ids: Column, trace: Trace) -> str:
    if "#" in pattern:
        for each in ids[:10_000].tolist():
            if _matches(pattern, f"#{each}"):
                return f": #{each} is an id, not a name; use --{criteria[:7]}-ids {each}:{each + 1}"
    if any(_matches(pattern, name) for name in names):
        return ": no value belongs to the events of that name"
    for label in dict.fromkeys(trace.value_labels()):
        if _matches(pattern, label):
            return f": '{label}' is a label for a value without a name, which goes by its spans"
    for name in sorted(names):
        if _compiled(pattern).search(_utf8(name)):
            return f": a pattern must match a whole name, such as '{name}'"
    return ""


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def full_matcher(pattern: str) -> Callable[[str], bool]:
    """Raises UsageError, with the column, for a pattern that RE2 refuses."""
    _compiled(pattern)
    return lambda name: _matches(pattern, name)


def _matches(pattern: str, name: str) -> bool:
    return _compiled(pattern).fullmatch(_utf8(name)) is not None


@cache
def _compiled(pattern: str) -> Any:
    try:
        return _compile(pattern)
    except re2.error as error:
        raise UsageError(_explained(pattern, _reason(error))) from None


def _compile(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 256 << 20
    return re2.compile(pattern.encode(errors="surrogatepass"), options)


def _reason(error: Exception) -> str:
    reason = error.args[0]
    return reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)


def _explained(pattern: str, reason: str) -> str:
    cause, _, fragment = reason.partition(": ")
    at = _fault_position(pattern, cause, fragment)
    if at is None:
        return f"bad pattern '{pattern}': {cause}"
    remedy = "use RE2's syntax, or put \\ before a literal character"
    if pattern.startswith("*"):
        remedy = "this is a regex, not a glob: write .* for any text"
    return (
        f"bad pattern '{pattern}': {cause} at column {at + 1}, '{pattern[at : at + 20]}'; {remedy}"
    )


_TOKENS = re.compile(r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|.", re.DOTALL)


def _fault_position(pattern: str, cause: str, fragment: str) -> int | None:
    """RE2 quotes the faulty text but not its place, and for parentheses quotes everything."""
    if cause.endswith(")"):
        opened: list[int] = []
        for token in _TOKENS.finditer(pattern):
            if token[0] == "(":
                opened.append(token.start())
            elif token[0] == ")":
                if not opened:
                    return token.start()
                opened.pop()
        return opened[-1] if opened else None
    if not fragment:
        return len(pattern) - 1 if cause.startswith("trailing") else None
    if cause == "missing ]":
        return max(pattern.rfind(fragment), 0)
    # The same text may occur earlier, where it is valid. So find the shortest start of the pattern
    # that fails with the same error.
    for place in re.finditer(f"(?={re.escape(fragment)})", pattern):
        try:
            _compile(pattern[: place.start() + len(fragment)])
        except re2.error as error:
            if _reason(error).startswith(cause):
                return place.start()
    return pattern.find(fragment) if fragment in pattern else None
