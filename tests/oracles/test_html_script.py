"""The functions of the page's script, called one at a time in a browser."""

import json

import numpy as np

from etwire_host import Trace
from etwire_host.core.text import byte_size, duration
from etwire_host.report.page.packing import pack


def test_figures_read_as_they_do_in_the_text_report(show):
    values = [0, 7, 999, 1000, 9994, 9996, 123_456, 999_499, 999_600, 70 * 10**9]
    shown = show(Trace()).module("format.js", f"{values}.map(n => [m.duration(n), m.byteSize(n)])")
    assert shown == [[duration(n), byte_size(n)] for n in values]


def test_cells_sort_by_what_they_stand_for(show):
    cells = {"1.20 us": 1200, "3 s": 3e9, "+2.5 ms": 2.5e6, "1,234": 1234, "-3.5 dB": -3.5}
    cells |= {"4.00 kB": 4000, "12.5%": 12.5, "<0.1%": 0.05, "1e-05": 1e-5, "2.1M": 2.1e6}
    page = show(Trace())
    assert page.module("format.js", f"{[*cells]}.map(m.figureIn)") == [*cells.values()]
    rows = [{"cells": [cell]} for cell in ("", "2 ms", "-", "900 us", "inf", "1 s")]
    for direction, order in (
        (1, ["900 us", "2 ms", "1 s", "inf"]),
        (-1, ["inf", "1 s", "2 ms", "900 us"]),
    ):
        found = page.module("tables.js", f"m.sorted({rows}, 0, false, {direction})")
        assert [row["cells"][0] for row in found] == [*order, "", "-"]


def test_times_on_the_axis_are_round_and_differ(show):
    script = """{
        const { step, times } = m.ticks(61_000_001_200, 61_000_010_000, 5);
        return times.map(time => m.moment(time, step));
    }"""
    assert show(Trace()).module("format.js", script) == [
        f"61.0000{n:02} s" for n in (2, 4, 6, 8, 10)
    ]


def test_a_long_name_keeps_its_distinctive_part(show):
    names = ["sensor_loop.MovingAverage.update", "sensor_loop.Median.update", "sensor_loop.main"]
    names += ["aten.convolution.out", "features_block_number_11", "features_block_number_12"]
    script = f"{names}.map(name => m.shortener({names})(name, text => text.length <= ROOM))"
    page = show(Trace())
    assert page.module("format.js", script.replace("ROOM", "20")) == [
        "MovingAverage.update",
        "Median.update",
        "sensor_loop.main",
        "aten.convolution.out",
        "features_…_number_11",
        "features_…_number_12",
    ]
    assert page.module("format.js", script.replace("ROOM", "15"))[2:4] == [
        "main",
        "convolution.out",
    ]


def test_the_script_unpacks_what_the_host_packs(show):
    page = show(Trace())
    for values in ([0, 0], [3000, 0, 12_000], [2**52 + 1, 1], [0.5, -1e308, 3.0]):
        packed = json.dumps(pack(np.array(values)))
        assert page.module("columns.js", f"m.unpack({packed}).then(all => [...all])") == values
