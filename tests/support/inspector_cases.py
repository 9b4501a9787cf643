"""A small ETDump for each thing that Inspector raises on or misreads, and some that it reads."""

import math
import struct
from typing import NamedTuple

from etwire_host.model.tensors import SCALAR_TYPE_NAMES
from support.etdumps import allocation, delegate, save, span, tensor, value

BUFFER = bytes(range(256)) + struct.pack("<f", math.nan)
WRAP = 2**32


class Case(NamedTuple):
    words: str  # of the warning
    runs: list

    def save(self, path):
        return save(path, *self.runs, buffer=BUFFER)


def logging(data, run=0, **more):
    return [span("op", 100 * run, 100 * run + 10 + run, 0, 1), value(data, handle=1, **more)]


def one_after_another(*runs):
    return [
        [
            span(name, 1000 * run + 50 * at, 1000 * run + 51 * at + run)
            for at, name in enumerate(names)
        ]
        for run, names in enumerate(runs)
    ]


NUMERIC_TYPES = [name for name in SCALAR_TYPE_NAMES.values() if name != "BOOL"]
PAIR = tensor("CHAR", [2])
DIFFER = "values that differ between runs"
TRAPS = {
    "allocation": Case("allocation", [[span("a", 0, 1), allocation(8)]]),
    "live input": Case(DIFFER, [logging(tensor("CHAR", [2], n), n) for n in range(3)]),
    "live scalars": Case(DIFFER, [logging(n, n) for n in range(3)]),
    "live outputs": Case(DIFFER, [logging(tensor("CHAR", [2], n), n, output=True) for n in (0, 1)]),
    "equal NaNs": Case(DIFFER, [logging(tensor("FLOAT", [1], 256), n) for n in (0, 1)]),
    "list outputs": Case(DIFFER, [logging([PAIR, PAIR], n, output=True) for n in (0, 1)]),
    "every type": Case("types", [logging([tensor(name, [2, 2], 2) for name in NUMERIC_TYPES])]),
    "huge uint64": Case("types", [logging(tensor("UINT64", [2], 200))]),
    "not finite": Case("inf or NaN", [[*logging(-math.inf), value(math.nan, handle=1)]]),
    "no block name": Case("without a name", [{"events": [span("a", 0, 1)]}]),
    "no allocator name": Case(
        "without a name", [{"name": "a", "allocators": [{}], "events": [span("a", 0, 1)]}]
    ),
    "no strides": Case("parts missing", [logging({"scalar_type": "BYTE", "sizes": [2]})]),
    "no sizes": Case("parts missing", [logging({"scalar_type": "BYTE", "strides": []})]),
    "no entry": Case("parts missing", [[span("a", 0, 1), {"debug_event": {}}]]),
    "outside": Case("parts missing", [[*logging(PAIR), value(tensor("INT", [9], 250), handle=2)]]),
    "no runs": Case("without spans", []),
    "empty list": Case("empty block", [[span("a", 0, 1)], {"name": "b", "events": []}]),
    "outputs only": Case(
        "outputs only", [[span("a", 0, 1)], {"name": "b", "events": [value(PAIR, output=True)]}]
    ),
    "loop": Case("repeated within a run", one_after_another("abbbc", "abbbc")),
    "two chains": Case("repeated within a run", [[span("a", 0, 1, 0), span("a", 2, 5, 1)]]),
    "empty name": Case("repeated within a run", [[span("", 0, 1), span(None, 2, 5)]]),
    "lost span": Case("different spans", one_after_another("abc", "ac", "abc")),
    "other order": Case("different spans", one_after_another("abc", "bac")),
    "strides": Case("not contiguous", [logging(tensor("SHORT", [1, 3, 2, 2], 0, [12, 1, 6, 3]))]),
    "delegate wrap": Case("ends before", [[delegate(1, WRAP - 6, 10)]]),
    "reversed": Case("ends before", [[delegate("late", WRAP + 9, WRAP + 2)]]),
    "unset chain": Case(
        "without a chain", [[delegate("npu", 0, 1), value(PAIR, -1, delegate_debug_id_str="npu")]]
    ),
}
HARMLESS = {
    "like runs": Case("", one_after_another("abc", "abc", "abc")),
    "like values": Case("", [logging(PAIR, n) for n in range(3)]),
    "two kinds of run": Case("", [{"name": "Default", "events": [span("x", 0, 1)]}, logging(1, 1)]),
    "no events field": Case("", [logging(tensor("BOOL", [2])), {"name": "Empty"}]),
    "stride of one row": Case("", [logging(tensor("CHAR", [1, 2], 0, [1, 1]))]),
}
