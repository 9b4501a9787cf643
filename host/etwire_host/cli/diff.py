"""`etwire diff`: how the timings changed between two traces."""

import argparse
import math
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..core.text import duration, listing
from .console import CHECK_FAILED, warn
from .output import print_json, print_sections
from .second_model import add_second_model_arguments, open_second_trace
from .trace_input import add_trace_arguments, exit_status, open_trace

if TYPE_CHECKING:
    from ..analysis.changes import Change, Diff, Unpaired
    from ..report.layout import Section

_FOR_EACH = {
    "program": " in all",
    "round": " in a round of the main loop",
    "second": " in each second",
    "run": " in a run",
    "call": " in a call",
}
_TITLE_OF = {
    "program": "Time in the whole script, with callees",
    "round": "Time in a round of the main loop, with callees",
    "second": "Time in a second of the program, with callees",
    "run": "Typical time in a run, with children",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the baseline")
    parser.add_argument("b", metavar="B", help="the trace to judge")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument(
        "--fail-over",
        type=_fraction,
        metavar="N%",
        help="exit with 3 if a name is slower by more than this, and by more than noise",
    )
    parser.add_argument(
        "--drift",
        type=_fraction,
        metavar="N%",
        help="how far all names may shift together and count as noise (default: estimated)",
    )
    add_second_model_arguments(parser, "--{}-b", "B")
    add_trace_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..analysis.diff import diff

    traces = [
        open_trace(arguments, arguments.a),
        open_second_trace(arguments, arguments.b),
    ]
    result = diff(*traces, drift=arguments.drift)
    for path, names in ((arguments.a, result.only_in_a), (arguments.b, result.only_in_b)):
        if names:
            warn(f"not compared, as only {path} has them: {listing(names)}")
    limit = arguments.fail_over
    failed = [] if limit is None else result.regressions(limit)
    names_failed = dict.fromkeys(row.name for row in failed)
    if limit is not None:
        over = [r for r in result.changes if r.ratio > limit and r.name not in names_failed]
        if over:
            unclear = listing([row.name for row in over])
            warn(f"over {_percent(limit)}, but not told apart from noise: {unclear}")
    scope = list(dict.fromkeys(sentence for trace in traces for sentence in trace.scope))
    if arguments.json:
        changes = [asdict(row) | {"ratio": row.ratio} for row in result.changes]
        extra = {"changes": changes, "regressions": list(names_failed), "scope": scope}
        print_json(asdict(result) | extra)
    else:
        unpaired = _unpaired_sections({"A": result.went, "B": result.came})
        print_sections([_answer(result, scope), *unpaired, _section(result, limit, failed)])
    return CHECK_FAILED if failed else exit_status(arguments, *traces)


def _answer(result: "Diff", scope: list[str]) -> "Section":
    from ..report.layout import Section

    sentence = "Nothing that both traces have changed by more than the noise."
    if clear := [row for row in result.changes if row.verdict in ("slower", "faster")]:
        row = clear[0]
        sentence = (
            f"{row.name} changed the most. It is {row.verdict}: {duration(row.a_ns)} became "
            f"{duration(row.b_ns)}{_FOR_EACH[row.per]}."
        )
    elif any(row.verdict == "unsure" for row in result.changes):
        sentence = "There are too few samples to tell a change from noise."
    return Section("answer", "", notes=[*scope, sentence])


def _section(result: "Diff", limit: float | None, failed: "list[Change]") -> "Section":
    from ..report.layout import Heading, Row, Section

    headings = [
        Heading("name"),
        Heading("samples", spare=2),
        *map(Heading, ("A", "B", "change", "noise")),
        Heading("in self", spare=1),
        Heading("verdict", is_text=True),
    ]
    notes = []
    if result.fastest_only:
        notes.append("The machine was noisy, so times are those of the fastest quarter of samples.")
    units = [row.per for row in result.changes]
    usual = next((unit for unit in _TITLE_OF if unit in units), "run")
    if usual == "second":
        notes.append(
            "Neither a whole script nor a main loop gives a measure of the work done, so a "
            "function's time also falls when another's rises."
        )
    if by_call := [row.name for row in result.changes if row.per == "call"]:
        why = ", as their runs are too few" * (usual == "run")
        notes.append(f"Timed for each call{why}: {listing(by_call)}.")
    if intermittent := [row.name for row in result.changes if row.intermittent]:
        notes.append(f"Changed only now and then, so shown as means: {listing(intermittent)}.")
    if any(row.noise_ns is None for row in result.changes):
        notes.append("A noise of ? takes 3 or more samples in each trace to measure.")
    if abs(result.drift) >= 0.005:
        notes.append(f"A shift of {result.drift:+.1%} that most names share counts as noise.")
    if limit is not None:
        names = listing([row.name for row in failed]) or "none"
        notes.append(f"Slower by more than {_percent(limit)} and beyond noise: {names}.")
    rows = [Row(row.name, _cells(row)) for row in result.changes if not _is_redundant(row, result)]
    return Section("diff", _TITLE_OF[usual], headings, rows, notes)


def _is_redundant(row: "Change", result: "Diff") -> bool:
    """A module with a single layer would only repeat that layer's row."""
    layers = (each for each in result.changes if each.kind == "layer")
    return row.kind == "module" and any((e.a_ns, e.b_ns) == (row.a_ns, row.b_ns) for e in layers)


def _unpaired_sections(sides: "dict[str, list[Unpaired]]") -> "list[Section]":
    from ..report.layout import Heading, Row, Section

    sections = []
    headings = list(map(Heading, ("name", "samples", "time", "self")))
    for side, unpaired in sides.items():
        shown = [row for row in unpaired if row.kind == "layer"] or unpaired
        rows = [
            Row(row.name, [f"{row.samples:,}", duration(row.total_ns), duration(row.self_ns)])
            for row in shown
        ]
        if rows:
            sections.append(Section("unpaired", f"Only in {side}: typical time", headings, rows))
    return sections


def _cells(row: "Change") -> list[str]:
    noise = "?"
    if row.noise_ns is not None:
        noise = f"{row.noise_ns / row.a_ns:.1%}" if row.a_ns else duration(row.noise_ns)
    own = row.self_b_ns - row.self_a_ns
    return [
        f"{row.samples_a:,}/{row.samples_b:,}",
        duration(row.a_ns),
        duration(row.b_ns),
        f"{row.ratio:+.1%}" if math.isfinite(row.ratio) else "from 0",
        noise,
        "+" * (own >= 0) + duration(own),
        row.verdict,
    ]


def _percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"


def _fraction(text: str) -> float:
    """Parses a percentage. Below 1 the % sign is required, as 0.1 could mean 10% or 0.1%."""
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf or (0 < number < 1 and not text.endswith("%")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 10%")
    return number / 100
