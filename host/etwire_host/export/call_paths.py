"""The call paths that the exports for other profile viewers are made of."""

from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.call_graph import CallGraph
from ..analysis.profiles import boot_profiles
from ..analysis.span_stacks import span_stack_times
from ..analysis.stack_times import StackTime
from ..core.errors import EtwireError
from ..model.profile import Function

# These viewers know one kind of time only, so the other kinds become callees.
WAITING = Function("(waiting)")
COLLECTING = Function("(collecting garbage)")
OUTSIDE = Function("(other code)")


class CallPath(NamedTuple):
    thread: str
    functions: tuple[Function, ...]  # innermost last
    self_ns: int
    calls: int = 0  # 0 if the mode does not count them
    # The total as probes measured it, which a path without its callees does not show.
    total_ns: int = 0


def call_paths(graph: CallGraph) -> list[CallPath]:
    """Uses the trace's profile if it has one. Its spans would count the same time again."""
    profiles = boot_profiles(graph)
    paths = [
        path
        for each in profiles
        for time in each.times
        for path in _split(time, of_rank(graph, each.rank, each.profile.thread_name(time.thread)))
    ]
    is_plain = [all(each.rank != thread.rank for each in profiles) for thread in graph.threads]
    for time in span_stack_times(graph, is_plain):
        thread = graph.threads[time.thread]
        paths += _split(time, of_rank(graph, thread.rank, thread.name))
    if not any(path.self_ns for path in paths):
        raise EtwireError("there is no time to export: `etwire report` may say why")
    return paths


def of_rank(graph: CallGraph, rank: int, thread: str) -> str:
    return f"rank {rank}: {thread}" if len(graph.traces) > 1 else thread


def _split(time: StackTime, thread: str) -> Iterator[CallPath]:
    functions = tuple(frame.function for frame in time.frames)
    is_function = bool(time.frames) and time.frames[-1].line is None
    figures = (time.calls or 0, time.total_ns or 0) if is_function else (0, 0)
    yield CallPath(thread, functions or (OUTSIDE,), time.self_ns or 0, *figures)
    for state, ns in ((WAITING, time.waiting_ns), (COLLECTING, time.collecting_ns)):
        if ns:
            yield CallPath(thread, (*functions, state), ns)
