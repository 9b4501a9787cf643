"""The timeline's data: every lane of every boot, packed into columns that fit the page."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...analysis.arrays import groups
from ...core.text import counted, printable
from ...model.columns import Column
from ...model.trace import Trace
from ..layout import Place
from .lanes import MAX_LEVELS, BarLane, Bars, BootLanes, Names, PlotLane
from .packing import Packed, pack
from .thinning import extremes, most_wanted, pooled

MAX_BAR_BYTES = 5_500_000  # of the page, which is to stay under 10 MB
MAX_BARS = 1_200_000
MAX_SAMPLES = 100_000
MAX_PLOTS = 48  # in each boot
MAX_BOOTS = 500
MAX_GAPS = 200  # in each boot
LEFT_OUT = "(short spans left out)"
_FAVOURED_BARS = 2000  # of each row, around a place that the report names


class Timeline:
    """Times in the page count from the first event of their boot, as those of `--time` do."""

    def __init__(
        self, traces: Sequence[Trace], lanes: Iterable[tuple[int, int, BarLane | PlotLane]]
    ) -> None:
        """`lanes` has the rank and the boot of each lane, in the order in which to show them."""
        self._traces = traces
        self.notes: list[str] = []
        boots: dict[tuple[int, int], BootLanes] = {}
        for rank, boot, lane in lanes:
            own = boots.setdefault((rank, boot), BootLanes())
            own.bars.append(lane) if isinstance(lane, BarLane) else own.plots.append(lane)
        keys = sorted(boots)
        if len(keys) > MAX_BOOTS:
            between = counted(len(keys) - MAX_BOOTS, "boot")
            self.notes.append(f"Left out: {between} in the middle. Choose one with --boot.")
            keys = keys[: MAX_BOOTS // 2] + keys[-MAX_BOOTS // 2 :]
        self._boots = {key: boots[key] for key in keys}
        self._numbers = {key: number for number, key in enumerate(keys)}
        self._extents = {key: _extent(boots[key]) for key in keys}
        self._origins = {key: self._origin(*key) for key in keys}

    def __bool__(self) -> bool:
        return bool(self._boots)

    def moment(self, place: Place) -> dict[str, int]:
        """A place's time as the script counts it; nothing if it has none on this timeline."""
        key = place.rank, place.boot
        if place.start_ns is None or key not in self._boots:
            return {}
        end = place.start_ns if place.end_ns is None else place.end_ns
        start, end = (int(time) - self._origins[key] for time in (place.start_ns, end))
        return {"timeline": self._numbers[key], "start": start, "end": end}

    def data(self, names: Names, favoured: Sequence[Place]) -> dict[str, Any]:
        """The bars around the `favoured` places are the last to be left out."""
        rows = {key: [self._rows(lane) for lane in own.bars] for key, own in self._boots.items()}
        if deeper := sum(
            int((lane.bars.level >= MAX_LEVELS).sum())
            for own in self._boots.values()
            for lane in own.bars
        ):
            self.notes.append(f"Left out: {counted(deeper, 'span')} over {MAX_LEVELS} levels deep.")
        flat = [(key, row) for key, lanes in rows.items() for lane in lanes for row in lane]
        sizes, columns = self._fitted(flat, names, favoured)
        ends = np.cumsum([0, *sizes]).tolist()
        bounds = iter(zip(ends, ends[1:], strict=False))
        plots, sample_columns = self._plots()

        boots = []
        for key, own in self._boots.items():
            lanes = [
                {
                    "title": printable(lane.title),
                    "kind": lane.kind,
                    "rows": [next(bounds) for _ in lane_rows],
                }
                for lane, lane_rows in zip(own.bars, rows[key], strict=True)
            ]
            first, last = (time - self._origins[key] for time in self._extents[key])
            title, gaps = self._title(*key), self._gaps(key, first, last)
            lanes += plots[key]
            boots.append(dict(title=title, first=first, last=last, lanes=lanes, gaps=gaps))
        return dict(
            view="timeline", boots=boots, columns=columns | sample_columns, notes=self.notes
        )

    def _origin(self, rank: int, boot: int) -> int:
        """In a selection, times still count from the start of the whole boot."""
        first, shown = self._traces[rank].boots[boot].first_time, self._extents[rank, boot][0]
        return shown if first is None else min(first, shown)

    def _title(self, rank: int, boot: int) -> str:
        title = f"boot {self._traces[rank].first_boot + boot}"
        return f"rank {rank}, {title}" if len(self._traces) > 1 else title

    @staticmethod
    def _rows(lane: BarLane) -> list[Bars]:
        bars = lane.bars
        return [
            bars.take(rows[np.argsort(bars.start[rows], kind="stable")])
            for level, rows in groups(bars.level)
            if level < MAX_LEVELS
        ]

    def _fitted(
        self, rows: list[tuple[tuple[int, int], Bars]], names: Names, favoured: Sequence[Place]
    ) -> tuple[list[int], dict[str, Packed]]:
        """Packs all the bars if they fit, and otherwise fewer and fewer until they do."""
        whole = [row for _, row in rows]
        total = sum(map(len, whole))
        shown, count = whole, total if total <= MAX_BARS else MAX_BARS // 4
        while True:
            if count < total:
                wishes = [_near(row, key, favoured) for key, row in rows]
                steps = max(min(count // len(rows), 4000), 1)
                shown = [
                    pooled(row, is_kept, self._length(key) // steps + 1, names[LEFT_OUT])
                    for (key, row), is_kept in zip(
                        rows, most_wanted(whole, wishes, count), strict=True
                    )
                ]
            columns = _pack_bars(shown, [self._origins[key] for key, _ in rows])
            size = sum(len(packed["data"]) for packed in columns.values())
            if size <= MAX_BAR_BYTES or not count:
                break
            count //= 3
        if count < total:
            self.notes.append(
                f"Left out, to keep the page small: the {total - count:,} shortest of {total:,} "
                "spans, apart from those at the moments that the report names. Grey bars show how "
                "much time they took. The tables count them all. To see them, report a part with "
                "--time or --runs, or export to Perfetto."
            )
        return [len(row) for row in shown], columns

    def _length(self, key: tuple[int, int]) -> int:
        first, last = self._extents[key]
        return last - first

    def _plots(self) -> tuple[dict[tuple[int, int], list[dict[str, Any]]], dict[str, Packed]]:
        count = sum(min(len(own.plots), MAX_PLOTS) for own in self._boots.values())
        each = max(MAX_SAMPLES // max(count, 1), 8)
        described: dict[tuple[int, int], list[dict[str, Any]]] = {key: [] for key in self._boots}
        steps, values, used, thinned = [np.zeros(0, np.int64)], [np.zeros(0)], 0, 0
        for key, own in self._boots.items():
            for plot in own.plots[:MAX_PLOTS]:
                rows = np.argsort(plot.time, kind="stable")
                rows = rows[extremes(plot.value[rows], each)]
                thinned += len(plot.time) - len(rows)
                steps.append(np.diff(plot.time[rows], prepend=self._origins[key]))
                values.append(plot.value[rows].astype(np.float64))
                low, high = float(values[-1].min()), float(values[-1].max())
                title, samples = printable(plot.title), (used, used := used + len(rows))
                unit = printable(plot.unit)
                described[key].append(
                    dict(title=title, unit=unit, samples=samples, low=low, high=high)
                    | {"bottom": 0 if plot.is_from_zero else low}
                )
        if thinned:
            self.notes.append(
                f"Left out: {counted(thinned, 'sample')} of the plots. Each peak and dip is kept."
            )
        if more := sum(len(own.plots) for own in self._boots.values()) - count:
            self.notes.append(f"Left out: {counted(more, 'plot')}. Choose some with --include.")
        joined = {"sample_step": np.concatenate(steps), "value": np.concatenate(values)}
        return described, {name: pack(column) for name, column in joined.items()}

    def _gaps(self, key: tuple[int, int], first: int, last: int) -> list[dict[str, Any]]:
        gaps, origin = self._traces[key[0]].boots[key[1]].gaps, self._origins[key]
        if len(gaps) > MAX_GAPS:
            unmarked = counted(len(gaps) - MAX_GAPS, "gap")
            self.notes.append(f"Left out: the marks of the last {unmarked} in {self._title(*key)}.")
        return [
            {
                "start": first if gap.start is None else gap.start - origin,
                "end": last if gap.end is None else gap.end - origin,
                "title": f"{counted(gap.frames, 'frame')} lost",
            }
            for gap in gaps[:MAX_GAPS]
        ]


def _extent(boot: BootLanes) -> tuple[int, int]:
    starts = [lane.bars.start for lane in boot.bars] + [plot.time for plot in boot.plots]
    ends = [lane.bars.end for lane in boot.bars] + starts
    return min(int(each.min()) for each in starts), max(int(each.max()) for each in ends)


def _near(row: Bars, key: tuple[int, int], places: Sequence[Place]) -> Column:
    is_near = np.zeros(len(row), np.bool_)
    for place in places:
        if (place.rank, place.boot) == key and place.start_ns is not None:
            last = place.start_ns if place.end_ns is None else place.end_ns
            first, past = np.searchsorted(row.start, [place.start_ns, last + 1]).tolist()
            is_near[max(first - 1, 0) : min(past, first + _FAVOURED_BARS)] = True
    return is_near


def _pack_bars(rows: list[Bars], origins: list[int]) -> dict[str, Packed]:
    steps = [np.diff(row.start, prepend=origin) for row, origin in zip(rows, origins, strict=True)]
    bars = Bars.concatenate(rows)
    return {
        "step": pack(np.concatenate([np.zeros(0, np.int64), *steps])),
        "length": pack(np.maximum(bars.end - bars.start, 0)),
        "name": pack(bars.name),
        "fill": pack(bars.fill),
    }
