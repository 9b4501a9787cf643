"""`etwire compare`: the first layer whose values depart from a reference."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from ..core.text import counted, listing
from .console import CHECK_FAILED, warn
from .output import print_json, print_sections
from .trace_input import add_trace_arguments, exit_status, filter_from, open_trace

if TYPE_CHECKING:
    from ..analysis.compare import Comparison, LayerComparison
    from ..report.layout import Section


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Layers pair by name, as `etwire report` lists their values, and a layer's values pair in "
        "order. An array is one value, or one for each index of an extra first axis. Whatever "
        "stays unpaired is a warning, and with --strict a failure."
    )
    parser.add_argument("trace", metavar="TRACE")
    parser.add_argument("reference", metavar="REFERENCE", help="an .npz, or another trace")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument(
        "--start",
        type=int,
        default=0,
        metavar="N",
        help="the run of TRACE, from 0, at which the reference begins",
    )
    parser.add_argument(
        "--reference-debug-buffer", metavar="FILE", help="as --debug-buffer, for REFERENCE"
    )
    group = parser.add_argument_group(
        "quantized values", "An integer q stands for (q - Z) * S. Repeat these for each layer."
    )
    group.add_argument("--scale", action="append", type=_setting, metavar="[LAYER=]S")
    group.add_argument("--zero-point", action="append", type=_setting, metavar="[LAYER=]Z")
    group = parser.add_argument_group(
        "thresholds", "Exit with 3 if any value of a layer fails one."
    )
    group.add_argument("--max-error", type=float, metavar="E", help="largest absolute error")
    group.add_argument("--min-snr", type=float, metavar="DB", help="least signal-to-noise ratio")
    group.add_argument("--min-cosine", type=float, metavar="C", help="least cosine similarity")
    add_trace_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..analysis.compare import compare
    from ..analysis.reference import read_arrays

    traces = [open_trace(arguments, arguments.trace)]
    arrays = read_arrays(arguments.reference)
    if arrays is None:
        changed = {**vars(arguments), "debug_buffer": arguments.reference_debug_buffer}
        traces.append(open_trace(argparse.Namespace(**changed), arguments.reference))
    thresholds = {name: getattr(arguments, name) for name in ("max_error", "min_snr", "min_cosine")}
    result = compare(
        traces[0],
        arrays or traces[1],
        scale=dict(arguments.scale or ()),
        zero_point=dict(arguments.zero_point or ()),
        start=arguments.start,
        **thresholds,
    )
    chosen = filter_from(arguments)
    wanted = [name for name in result.only_in_reference if chosen.decide_name(name).value_kept]
    result = replace(result, only_in_reference=wanted)

    for line in _unpaired(result):
        warn(line)
    first = result.first_departure
    if arguments.json:
        summary = {"first_departure": first and first.name, "is_complete": result.is_complete}
        print_json(summary | asdict(result))
    else:
        print_sections([_section(result)])
    is_checked = any(threshold is not None for threshold in thresholds.values())
    if (first and is_checked) or (arguments.strict and not result.is_complete):
        return CHECK_FAILED
    return exit_status(arguments, *traces)


def _unpaired(result: "Comparison") -> Iterator[str]:
    if result.only_in_trace:
        yield f"not compared, as the reference lacks them: {listing(result.only_in_trace)}"
    if result.only_in_reference:
        yield f"not compared, as the trace lacks them: {listing(result.only_in_reference)}"
    partial: dict[tuple[int, int, int], list[str]] = {}
    for layer in result.layers:
        counts = layer.paired, layer.values, layer.reference_values
        if len(set(counts)) > 1:
            partial.setdefault(counts, []).append(layer.name)
    for (paired, values, reference_values), names in partial.items():
        yield (
            f"compared {paired:,} of {counted(values, 'value')} in the trace and "
            f"{reference_values:,} in the reference: {listing(names)}"
        )


def _section(result: "Comparison") -> "Section":
    from ..report.layout import Heading, Row, Section

    headings = [
        *map(Heading, ("layer", "paired", "max error", "SNR dB", "cosine")),
        Heading("result", is_text=True),
    ]
    rows = [Row(layer.name, _cells(layer)) for layer in result.layers]
    notes = [f"{layer.name}: {layer.remark}" for layer in result.layers if layer.remark]
    if first := result.first_departure:
        notes.append(f"First departure: {first.name}, in its value {first.first_departure}.")
    elif result.is_complete:
        notes.append("No layer departs.")
    else:
        notes.append("No layer departs in the part that was compared.")
    title = "Layers paired by name and values in order; each figure is the worst pair's"
    return Section("compare", title, headings, rows, notes)


def _cells(layer: "LayerComparison") -> list[str]:
    figures = f"{layer.max_error:.4g}", f"{layer.snr_db:.1f}", f"{layer.cosine:.6f}"
    if layer.departures:
        outcome = f"departs in {layer.departures:,}"
    else:
        outcome = "not compared" if not layer.paired else "close" if layer.max_error else "equal"
    shown = ["-" if figure == "nan" else figure for figure in figures]
    return [f"{layer.paired:,}/{layer.values:,}", *shown, outcome]


def _setting(text: str) -> tuple[str | None, float]:
    layer, equals, number = text.rpartition("=")
    try:
        return layer if equals else None, float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor LAYER=NUMBER") from None
