"""How often a program's long-running loops go round."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from .profile_figures import sampling_error
from .profiles import BootProfile
from .stack_times import all_paths

_NS_OF_SLEEP = {"sleep": 1e9, "sleep_ms": 1e6, "sleep_us": 1e3}
_SHORTEST_SLEEP_NS = 1e6  # Below this, the call itself is much of what a sleep takes.
_LARGEST_DOUBT = 0.25


@dataclass(frozen=True, slots=True)
class LoopRate:
    function: str
    file: str | None
    line: int
    rounds: int
    total_ns: int
    per_second: float
    # Samples do not count rounds, but their number follows from a sleep of fixed length.
    is_estimate: bool


def loop_rates(profiles: Sequence[BootProfile]) -> list[LoopRate]:
    """The rate of each loop, starting with the loop that took the most time."""
    rounds: Counter[tuple[str, str | None, int, bool]] = Counter()
    times = rounds.copy()
    for each in profiles:
        for function, file, line, count, total, is_estimate in [*_counted(each), *_inferred(each)]:
            rounds[function, file, line, is_estimate] += count
            times[function, file, line, is_estimate] += total
    return [
        LoopRate(*key[:3], rounds[key], total, rounds[key] * 1e9 / total, key[3])
        for key, total in times.most_common()
        if total > 0 and rounds[key] > 1
    ]


_Found = Iterator[tuple[str, str | None, int, int, int, bool]]


def _counted(each: BootProfile) -> _Found:
    loops = each.profile.loops
    paths = all_paths(each.profile) if len(loops) else []
    for stack, count, total in zip(loops.stack, loops.rounds, loops.total_ns, strict=True):
        function, line = paths[stack][-1]
        yield function.name, function.file, line or 0, int(count), int(total), False


def _inferred(each: BootProfile) -> _Found:
    samples = each.profile.samples
    waits: Counter[tuple[str | None, int | None]] = Counter()
    for time in each.times if len(samples) else ():
        if time.frames and time.waiting_ns:
            waits[time.frames[-1].function.file, time.frames[-1].line] += time.waiting_ns
    for file in sorted({file or "" for file, _ in waits} & each.profile.sources.keys()):
        for loop, sleep_line, sleep_ns in _paced_loops(each.profile.sources[file]):
            waited = waits[file, sleep_line]
            doubt = sampling_error(waited, int(samples.duration.sum()), len(samples))
            if not waited or doubt > _LARGEST_DOUBT * waited:
                continue
            lines = range(loop.lineno, (loop.end_lineno or loop.lineno) + 1)
            name, total = "", 0
            for time in each.times:
                inside = [f for f, line in time.frames if f.file == file and line in lines]
                if inside:
                    name, total = inside[0].name, total + time.elapsed_ns
            yield name, file, loop.lineno, round(waited / sleep_ns), total, True


@lru_cache(maxsize=256)  # Every boot asks again.
def _paced_loops(source: str) -> list[tuple[ast.stmt, int, float]]:
    """The loops that sleep for a fixed time in every round, with that sleep's line and length."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    constants = _constants(tree)
    found: list[tuple[ast.stmt, int, float]] = []
    for loop in ast.walk(tree):
        if not isinstance(loop, ast.While | ast.For):
            continue
        for statement in loop.body:
            if any(isinstance(node, ast.Continue) for node in ast.walk(statement)):
                break  # A round may end before it sleeps.
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(attr=name) | ast.Name(id=name), [length])):
                    ns = (_number(length, constants) or 0) * _NS_OF_SLEEP.get(name, 0)
                    if ns >= _SHORTEST_SLEEP_NS:
                        found.append((loop, statement.lineno, ns))
                        break
    return found


def _constants(tree: ast.Module) -> dict[str, float]:
    """The module's names that are given a number, and never anything else."""
    stores = Counter(
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
    )
    found: dict[str, float] = {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(id=name)], value) if stores[name] == 1:
                if (number := _number(value, found)) is not None:
                    found[name] = number
    return found


def _number(node: ast.expr, constants: dict[str, float]) -> float | None:
    match node:
        case ast.Constant(int() | float() as value) if abs(value) < 1e12:
            return value
        case ast.Name(id=name):
            return constants.get(name)
        case ast.Call(ast.Name(id="const"), [value]):
            return _number(value, constants)
    return None
