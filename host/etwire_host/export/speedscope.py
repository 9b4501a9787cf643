"""speedscope's own format. Samples and spans keep their order in time; totals have none."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from etwire import __version__

from ..analysis.arrays import groups
from ..analysis.call_graph import CallGraph
from ..analysis.stack_times import all_paths
from ..model import profile as states
from ..model.columns import NONE, Column
from ..model.profile import Function, Profile
from .call_paths import COLLECTING, OUTSIDE, WAITING, CallPath, call_paths, of_rank
from .formats import Files, scope_of

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
_LEAF_OF_STATE = {states.WAITING: (WAITING,), states.COLLECTING: (COLLECTING,)}


def speedscope_files(graph: CallGraph) -> Files:
    paths = call_paths(graph)
    frames = _Frames()
    profiles = list(_sample_profiles(graph, frames))
    is_probed = any(function.file for path in paths for function in path.functions)
    if not profiles and (is_probed or not len(graph)):
        profiles = list(_summed_profiles(paths, frames))
    known = {function.name: function for path in paths for function in path.functions}
    profiles += _span_profiles(graph, [known.get(n, Function(n)) for n in graph.labels], frames)
    document = {
        "$schema": _SCHEMA,
        **({"name": scope} if (scope := scope_of(graph)) else {}),
        "exporter": f"etwire@{__version__}",
        "shared": {"frames": frames.listed()},
        "profiles": profiles,
    }
    yield "", lambda file: file.writelines([json.dumps(document, separators=(",", ":")).encode()])


class _Frames:
    def __init__(self) -> None:
        self._numbers: dict[Function, int] = {}

    def numbers(self, functions: Iterable[Function]) -> list[int]:
        return [self._numbers.setdefault(each, len(self._numbers)) for each in functions]

    def listed(self) -> list[dict[str, Any]]:
        return [{k: v for k, v in f._asdict().items() if v is not None} for f in self._numbers]


def _sampled(name: str, stacks: Sequence[list[int]], weights: list[int]) -> dict[str, Any]:
    return _profile("sampled", name, sum(weights)) | {"samples": stacks, "weights": weights}


def _profile(kind: str, name: str, end: int) -> dict[str, Any]:
    return {"type": kind, "name": name, "unit": "nanoseconds", "startValue": 0, "endValue": end}


def _title(graph: CallGraph, rank: int, boot: int, thread: str) -> str:
    has_boots = len(graph.traces[rank].boots) > 1
    return of_rank(graph, rank, f"boot {boot + 1}: {thread}" if has_boots else thread)


def _sample_profiles(graph: CallGraph, frames: _Frames) -> Iterator[dict[str, Any]]:
    for rank, trace in enumerate(graph.traces):
        for number, boot in enumerate(trace.boots):
            for thread, rows in groups(boot.profile.samples.thread) if boot.profile else ():
                assert boot.profile
                name = _title(graph, rank, number, boot.profile.thread_name(thread))
                weights = boot.profile.samples.duration[rows].tolist()
                yield _sampled(name, _stacks(boot.profile, rows, frames), weights)


def _stacks(profile: Profile, rows: Column, frames: _Frames) -> list[list[int]]:
    paths, samples = all_paths(profile), profile.samples
    keys = list(zip(samples.stack[rows].tolist(), samples.state[rows].tolist(), strict=True))
    numbers = {}
    for stack, state in dict.fromkeys(keys):
        functions = [*(frame.function for frame in paths[stack]), *_LEAF_OF_STATE.get(state, ())]
        numbers[stack, state] = frames.numbers(functions or [OUTSIDE])
    return [numbers[key] for key in keys]


def _summed_profiles(paths: list[CallPath], frames: _Frames) -> Iterator[dict[str, Any]]:
    threads: dict[str, list[CallPath]] = defaultdict(list)
    for path in sorted(paths, key=lambda path: [function.name for function in path.functions]):
        if path.self_ns > 0:
            threads[path.thread].append(path)
    for thread, own in threads.items():
        stacks = [frames.numbers(path.functions) for path in own]
        name = f"{thread}: totals without the probes' cost, in no order of time"
        yield _sampled(name, stacks, [path.self_ns for path in own])


def _span_profiles(
    graph: CallGraph, functions: list[Function], frames: _Frames
) -> Iterator[dict[str, Any]]:
    is_placed = (graph.depth != NONE) & ~graph.has_own_clock
    numbers = frames.numbers(functions)
    for number, rows in groups(np.where(is_placed, graph.thread, NONE)):
        if number != NONE:
            thread = graph.threads[number]
            events = _events(graph, rows, numbers)
            name = _title(graph, thread.rank, thread.boot, thread.name)
            yield _profile("evented", name, events[-1]["at"]) | {"events": events}


def _events(graph: CallGraph, rows: Column, numbers: list[int]) -> list[dict[str, Any]]:
    """The format needs strict nesting, so a span that overlaps another starts where that ends."""
    rows = rows[np.argsort(graph.start[rows], kind="stable")]
    first = int(graph.start[rows[0]])
    children: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    columns = rows, graph.label[rows], graph.start[rows] - first, graph.end[rows] - first
    for parent, *span in zip(
        *(each.tolist() for each in (graph.parent[rows], *columns)), strict=True
    ):
        children[parent].append((span[0], numbers[span[1]], span[2], span[3]))
    events: list[dict[str, Any]] = []
    now = 0
    waiting: list[tuple[str, int, int, int, int]] = [("O", *span) for span in children[NONE][::-1]]
    while waiting:
        kind, row, frame, start, end = waiting.pop()
        now = max(now, start if kind == "O" else end)
        events.append({"type": kind, "frame": frame, "at": now})
        if kind == "O":
            waiting.append(("C", row, frame, start, end))
            waiting += [("O", *span) for span in children.get(row, [])[::-1]]
    return events
