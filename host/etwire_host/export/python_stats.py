"""The file that Python's cProfile writes, for `pstats`, SnakeViz, gprof2dot and the like."""

import marshal
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

from ..analysis.call_graph import CallGraph
from ..model.profile import Function
from .call_paths import call_paths
from .formats import Files


@dataclass
class _Sums:
    calls: int = 0
    outer_calls: int = 0  # those that were not recursive
    self_ns: int = 0
    total_ns: int = 0


def stats_files(graph: CallGraph) -> Files:
    functions: dict[Function, _Sums] = defaultdict(_Sums)
    callers: dict[Function, dict[Function, _Sums]] = defaultdict(lambda: defaultdict(_Sums))
    measured: Counter[Function] = Counter()
    for path in call_paths(graph):
        *outer, last = path.functions
        measured[last] += path.total_ns
        for function in set(path.functions):
            functions[function].total_ns += path.self_ns
        for caller, callee in set(pairwise(path.functions)):
            callers[callee][caller].total_ns += path.self_ns
        for sums in (functions[last], *(callers[last][caller] for caller in outer[-1:])):
            sums.calls += path.calls
            sums.outer_calls += 0 if last in outer else path.calls
            sums.self_ns += path.self_ns
    stats = {
        _key(function): (
            sums.outer_calls,
            sums.calls,
            sums.self_ns / 1e9,
            (measured[function] or sums.total_ns) / 1e9,
            # The format has the two counts of a caller the other way round.
            {
                _key(caller): (by.calls, by.outer_calls, by.self_ns / 1e9, by.total_ns / 1e9)
                for caller, by in callers[function].items()
            },
        )
        for function, sums in functions.items()
    }
    yield "", lambda file: file.writelines([marshal.dumps(stats)])


def _key(function: Function) -> tuple[str, int, str]:
    """A tilde stands for no file, as it does for Python's built-in functions."""
    return function.file or "~", function.line or 0, function.name
