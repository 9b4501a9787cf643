"""The result of comparing the timings of two traces or two profiles."""

import math
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["slower", "faster", "same", "unsure"]
# The unit of work that a time is given for: a block, a call, a whole script, a round of its main
# loop, or a second of it.
Unit = Literal["run", "call", "program", "round", "second"]
Kind = Literal["name", "layer", "module"]


@dataclass(frozen=True, slots=True)
class Change:
    """One name's typical time in each trace, with its children and without sending."""

    name: str
    per: Unit
    samples_a: int
    samples_b: int
    a_ns: float
    b_ns: float
    self_a_ns: float
    self_b_ns: float
    # A rerun could change the time by this much. It is None with too few samples.
    noise_ns: float | None
    verdict: Verdict
    intermittent: bool = False  # only some samples changed, so the times are plain means
    kind: Kind = "name"

    @property
    def ratio(self) -> float:
        """The change as a fraction of A: 0.1 is 10% slower."""
        if not self.a_ns:
            return math.inf if self.b_ns else 0.0
        return (self.b_ns - self.a_ns) / self.a_ns


@dataclass(frozen=True, slots=True)
class Unpaired:
    """The typical time of a name that only one of the traces has."""

    name: str
    kind: Kind
    per: Unit
    samples: int
    total_ns: float
    self_ns: float


@dataclass(frozen=True, slots=True)
class Diff:
    # Causes come first: the changes beyond noise, sorted by their change of self time.
    changes: list[Change]
    only_in_a: list[str]
    only_in_b: list[str]
    drift: float  # the shift of all names together that counted as noise, as a fraction
    fastest_only: bool  # the machine was busy, so times are those of the fastest samples
    went: list[Unpaired] = field(default_factory=list)  # only in A, the most self time first
    came: list[Unpaired] = field(default_factory=list)  # only in B

    def regressions(self, over: float) -> list[Change]:
        """The names that are slower beyond noise, and by the fraction `over` on top of drift."""
        limit = over + max(self.drift, 0) * (1 + over)
        return [row for row in self.changes if row.verdict == "slower" and row.ratio > limit]
