"""A table of every run, from which any one can be opened on the timeline."""

import numpy as np

from ...analysis.arrays import groups
from ...analysis.runs import RunIndex
from ...core.text import counted, duration
from ..layout import Heading, Row, Section
from ..model import Figures, of_rank
from ..sections import run_label, run_place

MAX_RUNS = 3000


def run_table(report: Figures, runs: RunIndex) -> Section:
    """In their order. Of too many, the slowest of each name are kept."""
    trace, blocks = runs.trace, np.flatnonzero(runs.filled)
    if len(blocks) < 2:
        return Section("all_runs", "")
    median, standing = np.zeros(len(blocks)), np.zeros(len(blocks), np.int64)
    for _, rows in groups(trace.blocks.name[blocks]):
        lengths = runs.duration[blocks[rows]]
        median[rows] = np.median(lengths)
        standing[rows[np.argsort(-lengths, kind="stable")]] = np.arange(len(rows))
    kept = np.sort(np.argsort(standing, kind="stable")[:MAX_RUNS])

    table = []
    for block, usual in zip(blocks[kept].tolist(), median[kept].tolist(), strict=True):
        length, name = int(runs.duration[block]), trace.name_at(trace.blocks.name[block])
        cells = (
            name,
            duration(length),
            f"{length / usual:.2f}x" if usual else "",
            "may have lost events"
            if trace.blocks.damaged[block]
            else "cut by the selection" * bool(trace.blocks.partial[block]),
        )
        run = runs.run(block)
        table.append(Row(run_label(report, run, runs.rank), cells, place=run_place(run, runs.rank)))
    headings = [
        Heading("run"),
        Heading("name", is_text=True),
        *map(Heading, ("time", "against its name's median")),
        Heading("note", is_text=True),
    ]
    notes = []
    if len(kept) < len(blocks):
        faster = counted(len(blocks) - len(kept), "run")
        notes.append(f"Left out: {faster} faster than these. Choose others with --runs.")
    return Section("all_runs", of_rank(report, runs.rank, "Runs"), headings, table, notes)
