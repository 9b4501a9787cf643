"""The profiles within some traces, whichever mode made them."""

from dataclasses import dataclass
from functools import cached_property

from ..model.profile import Profile
from .call_graph import CallGraph
from .pauses import with_pauses
from .span_profile import span_profiles
from .stack_times import StackTime, stack_times


@dataclass(frozen=True)
class BootProfile:
    rank: int
    boot: int
    profile: Profile

    @cached_property
    def times(self) -> list[StackTime]:
        return stack_times(self.profile)


def boot_profiles(graph: CallGraph) -> list[BootProfile]:
    found, of_spans = [], span_profiles(graph)
    for rank, trace in enumerate(graph.traces):
        for number, boot in enumerate(trace.boots):
            if profile := of_spans.get((rank, number), boot.profile):
                found.append(BootProfile(rank, number, with_pauses(profile)))
    return found
