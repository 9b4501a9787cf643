"""Small charts of a fixed size: a distribution of times, and a counter over time."""

import numpy as np

from ..core.text import counted, duration
from ..model.columns import Column
from .markup import Markup, tag
from .sections import number

_WIDTH, _HEIGHT = 240, 60
_BINS = 40
_STEPS = 120


def distribution(name: str, lengths: Column, colour: str) -> Markup:
    """A histogram, on a logarithmic axis if the times are far apart."""
    low, high = float(lengths.min()), float(lengths.max())
    p50, p99 = np.percentile(lengths, (50, 99)).tolist()
    is_log = low > 0 and high > 10 * low

    def across(times: Column) -> Column:
        if is_log:
            return np.log(times / low) / np.log(high / low)
        return (times - low) / (high - low) if high > low else np.full(len(times), 0.5)

    counts = np.histogram(np.clip(across(lengths), 0, 1), _BINS, (0, 1))[0]
    heights = np.ceil(counts / counts.max() * (_HEIGHT - 4)) + 1  # one outlier still shows
    step = _WIDTH // _BINS
    bars = "".join(
        f"M{place * step} {_HEIGHT}v-{heights[place]:.0f}h{step - 1}V{_HEIGHT}z"
        for place in np.flatnonzero(counts).tolist()
    )
    marks = "".join(
        f"M{x:.0f} 0V{_HEIGHT}" for x in 1 + across(np.array([p50, p99])) * (_WIDTH - 2)
    )
    return _card(
        name,
        f"p50 {duration(p50)}, p99 {duration(p99)}, n = {len(lengths):,}",
        [tag("path", d=bars, class_=f"bars {colour}"), tag("path", d=marks, class_="marks")],
        [duration(low), "log scale" if is_log else "", duration(high)],
        "distribution",
    )


def counter_plot(name: str, times: Column, values: Column) -> Markup:
    """The least and the greatest sample of each step of time, so that no spike is lost."""
    by_time = np.argsort(times, kind="stable")
    times, values = times[by_time] - times.min(), values[by_time]
    low, high = float(values.min()), float(values.max())
    steps = np.round(times / max(times[-1], 1) * _STEPS).astype(np.int64)
    firsts = np.flatnonzero(np.diff(steps, prepend=-1))
    # Halves, because the difference of two doubles may overflow.
    share = (values / 2 - low / 2) / (high / 2 - low / 2 or 1) + (0.5 if high == low else 0)
    heights = np.round(_HEIGHT - 3 - share * (_HEIGHT - 6)).astype(np.int64)
    corners = [steps[firsts] * (_WIDTH // _STEPS)]
    corners += [extreme.reduceat(heights, firsts) for extreme in (np.minimum, np.maximum)]
    line = "L".join(f"{x} {top}V{bottom}" for x, top, bottom in np.stack(corners, 1).tolist())
    return _card(
        name,
        f"{number(low)} to {number(high)}, {counted(len(values), 'sample')}",
        [tag("path", d=f"M{line}", class_="line")],
        ["0", "", duration(times[-1])],
        "counter",
    )


def _card(name: str, summary: str, shapes: list[Markup], axis: list[str], kind: str) -> Markup:
    picture = tag(
        "svg",
        shapes,
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        aria_label=summary,
    )
    caption = tag("figcaption", tag("b", name, title=name), summary)
    ends = tag("div", (tag("span", label) for label in axis), class_="axis")
    return tag("figure", caption, picture, ends, class_=kind)
