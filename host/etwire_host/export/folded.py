"""Folded stacks, which flame graph tools read: a call path and its nanoseconds on each line."""

from collections import Counter

from ..analysis.call_graph import CallGraph
from ..core.text import printable
from ..model.profile import Function
from .call_paths import call_paths
from .formats import Files, scope_of


def folded_files(graph: CallGraph) -> Files:
    paths = call_paths(graph)
    has_threads = len({path.thread for path in paths}) > 1
    times: Counter[str] = Counter()
    for path in paths:
        names = [path.thread] * has_threads + list(map(_label, path.functions))
        times[";".join(printable(name).replace(";", ",") for name in names)] += path.self_ns
    text = "".join(f"{stack} {ns}\n" for stack, ns in sorted(times.items()) if ns > 0)
    # A tool that does not understand comments sees this as a stack that took no time.
    if scope := scope_of(graph):
        text = f"# {scope.replace(';', ',')} 0\n{text}"
    yield "", lambda file: file.writelines([text.encode()])


def _label(function: Function) -> str:
    name, file, line = function
    return f"{name} ({file}:{line})" if file and line else name
