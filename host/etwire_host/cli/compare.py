"""`etwire compare`: the first layer whose values depart from a reference."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from ..core.text import counted, listing
from .console import CHECK_FAILED, warn
from .output import print_json, print_sections
from .second_model import add_second_model_arguments, open_second_trace
from .trace_input import add_trace_arguments, exit_status, filter_from, open_trace

if TYPE_CHECKING:
    from ..analysis.compare import Comparison
    from ..model.filtering import Filter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Layers pair by name, as `etwire report` lists their values, or with --etrecord by the "
        "path of their module. A layer's values pair in order. An array is one value, or one for "
        "each index of an extra first axis. Whatever stays unpaired is a warning, and with "
        "--strict a failure."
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
    add_second_model_arguments(parser, "--reference-{}", "REFERENCE")
    parser.add_argument(
        "--layout",
        type=str.lower,
        choices=("nhwc", "nchw"),
        help="the order of axes in TRACE's images, if REFERENCE has the other",
    )
    group = parser.add_argument_group(
        "quantized values",
        "An integer q stands for (q - Z) * S. These override what the tensors or the ETRecord "
        "say, and may be repeated for each layer.",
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
    from ..report.accuracy import accuracy_section
    from ..report.layout import Section

    traces = [open_trace(arguments, arguments.trace)]
    arrays = read_arrays(arguments.reference)
    if arrays is None:
        buffer = arguments.reference_debug_buffer
        traces.append(open_second_trace(arguments, arguments.reference, debug_buffer=buffer))
    thresholds = {name: getattr(arguments, name) for name in ("max_error", "min_snr", "min_cosine")}
    result = compare(
        traces[0],
        arrays or traces[1],
        scale=dict(arguments.scale or ()),
        zero_point=dict(arguments.zero_point or ()),
        start=arguments.start,
        layout=arguments.layout,
        **thresholds,
    )
    chosen = filter_from(arguments)
    by_module = arguments.etrecord is not None
    wanted = [name for name in result.only_in_reference if _is_kept(chosen, name, by_module)]
    result = replace(result, only_in_reference=wanted)

    for line in _unpaired(result):
        warn(line)
    first = result.first_departure
    if arguments.json:
        worst = result.adds_most_error
        summary = {
            "first_departure": first and first.name,
            "adds_most_error": worst and worst.name,
            "top1_agreement": result.top1_agreement,
            "is_complete": result.is_complete,
            "scope": traces[0].scope,
        }
        print_json(summary | asdict(result))
    else:
        scope = [Section("scope", "", notes=list(traces[0].scope))] if traces[0].scope else []
        print_sections([*scope, accuracy_section(result)])
    is_checked = any(threshold is not None for threshold in thresholds.values())
    if (first and is_checked) or (arguments.strict and not result.is_complete):
        return CHECK_FAILED
    return exit_status(arguments, *traces)


def _is_kept(chosen: "Filter", name: str, by_module: bool) -> bool:
    """Whether the filter keeps a name. Excluding a module also excludes those inside it."""
    from ..model.layers import enclosing_modules

    around = map(chosen.decide_name, enclosing_modules(name) if by_module else ())
    is_excluded = any(each.excluded or each.value_excluded for each in around)
    return chosen.decide_name(name).value_kept and not is_excluded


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


def _setting(text: str) -> tuple[str | None, float]:
    layer, equals, number = text.rpartition("=")
    try:
        return layer if equals else None, float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor LAYER=NUMBER") from None
