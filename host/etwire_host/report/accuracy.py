"""Words a comparison with a reference as sentences and a table, for `compare` and reports."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

from ..core.text import counted, listing
from .layout import Heading, Row, Section
from .model import Figures, Topic

if TYPE_CHECKING:
    from ..analysis.compare import Comparison, LayerComparison


def accuracy_section(result: "Comparison") -> Section:
    headings = [
        *map(Heading, ("layer", "paired", "max error", "SNR dB")),
        Heading("adds dB", spare=1),
        Heading("cosine"),
        Heading("result", is_text=True),
    ]
    rows = [Row(layer.name, _cells(layer)) for layer in result.layers]
    remarked = defaultdict(list)
    for layer in result.layers:
        remarked[layer.remark].append(layer.name)
    notes = [f"{listing(names)}: {remark}" for remark, names in remarked.items() if remark]
    title = "Layers paired by name and values in order; each figure is the worst pair's"
    return Section("compare", title, headings, rows, [*notes, *_verdicts(result)])


def _verdicts(result: "Comparison") -> Iterator[str]:
    if (share := result.top1_agreement) is not None:
        layer = next(layer for layer in result.layers if layer.top1_samples)
        yield (
            f"Top-1 agreement of {layer.name}: {share:.1%} "
            f"({round(share * layer.top1_samples):,} of {counted(layer.top1_samples, 'sample')})."
        )
    if (worst := result.adds_most_error) and len(result.layers) > 1:
        where = f" (in {worst.layer})" if worst.layer not in (None, worst.name) else ""
        yield (
            f"{worst.name}{where} adds the most error: it takes {worst.added_error_db:.1f} dB "
            f"off the SNR, which leaves {worst.snr_db:.1f} dB."
        )
        compared = {layer.name for layer in result.layers}
        earlier = takewhile(lambda path: path != worst.name, worst.modules)
        hidden = [path for path in earlier if path not in compared]
        if hidden and len(worst.modules) > 1:
            yield (
                f"It may come from {listing(hidden)} instead, which ran in the same delegate. "
                "To tell, export the model with a delegate for each operator, or with none."
            )
    if first := result.first_departure:
        yield f"First departure: {first.name}, in its value {first.first_departure}."
    elif result.is_complete:
        yield "No layer departs."
    else:
        yield "No layer departs in the part that was compared."


def _cells(layer: "LayerComparison") -> list[str]:
    added = f"{layer.added_error_db:.1f}" if layer.added_error_db >= 0.05 else ""
    figures = f"{layer.max_error:.4g}", f"{layer.snr_db:.1f}", added, f"{layer.cosine:.6f}"
    if layer.departures:
        outcome = f"departs in {layer.departures:,}"
    else:
        outcome = "not compared" if not layer.paired else "close" if layer.max_error else "equal"
    shown = ["-" if figure == "nan" else figure for figure in figures]
    return [f"{layer.paired:,}/{layer.values:,}", *shown, outcome]


def _sections(report: Figures, top: int | None) -> Iterator[Section]:
    if report.accuracy:
        yield accuracy_section(report.accuracy)


TOPIC = Topic(
    headlines=lambda report: _verdicts(report.accuracy) if report.accuracy else (),
    sections=_sections,
)
