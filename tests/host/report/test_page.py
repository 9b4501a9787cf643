"""The data in the HTML page. What a browser makes of it is in tests/oracles/test_html.py."""

import base64
import json
import re
import zlib

import numpy as np
import pytest

from etwire_host import Report
from etwire_host.model.columns import Counters
from etwire_host.report.page import timeline
from etwire_host.report.page.packing import pack
from support.made_traces import many_spans, trace_of


def data_of(trace):
    page = Report(trace).to_html()
    return json.loads(re.search(r'id="data">(.*?)</script>', page, re.S)[1])


def view(data, kind):
    return next(each for each in data["views"] if kind in (each["view"], each.get("key")))


def unpack(packed):
    planes = np.frombuffer(zlib.decompress(base64.b64decode(packed["data"])), np.uint8)
    whole = np.zeros((packed["count"], 8), np.uint8)
    whole[:, : packed["planes"]] = planes.reshape(packed["planes"], packed["count"]).T
    return whole.view("<f8" if packed["floats"] else "<i8").ravel() * packed["scale"]


@pytest.mark.parametrize(
    "values", [[], [0, 0], [3000, 0, 12000], [2**55, 1], [0.5, -1e308, 3.0]], ids=str
)
def test_a_column_is_packed_exactly(values):
    assert unpack(pack(np.array(values, None if values else np.int64))).tolist() == values


def test_a_million_spans_of_a_board_all_fit():
    page = Report(many_spans(1_000_000, tick=1000)).to_html()
    assert len(page.encode()) < 10_000_000
    assert "shortest of" not in page


def test_a_million_spans_that_do_not_compress_are_thinned_and_the_page_says_so():
    page = Report(many_spans(1_000_000, tick=1, longest=50_000_000)).to_html()
    assert len(page.encode()) < 10_000_000
    assert re.search(r"Left out, to keep the page small: the [\d,]+ shortest of 1,050,000", page)


def test_thinning_keeps_the_slowest_run_whole_and_the_time_of_what_it_leaves_out(monkeypatch):
    monkeypatch.setattr(timeline, "MAX_BARS", 2000)
    trace = many_spans(20_000, tick=1000)
    data = data_of(trace)
    drawn = view(data, "timeline")
    ((first, past),) = drawn["boots"][0]["lanes"][1]["rows"]
    step, length, name, fill = (
        unpack(drawn["columns"][key])[first:past] for key in ("step", "length", "name", "fill")
    )
    assert past - first < 2000
    assert (length * fill / 255).sum() == pytest.approx(
        (trace.spans.end - trace.spans.start).sum(), rel=0.01
    )
    slowest = view(data, "runs")["rows"][0]["place"]
    inside = (step.cumsum() >= slowest["start"]) & (step.cumsum() < slowest["end"])
    assert inside.sum() == 20
    assert data["names"].index(timeline.LEFT_OUT) not in name[inside]


def test_a_long_counter_keeps_its_one_spike():
    values = np.zeros(500_000)
    values[123_457] = 9
    counters = Counters.of(name=0, time=np.arange(len(values)) * 10, value=values)
    drawn = view(data_of(trace_of(names=["level (mV)"], counters=counters)), "timeline")
    times, kept = (unpack(drawn["columns"][key]) for key in ("sample_step", "value"))
    assert len(kept) <= timeline.MAX_SAMPLES + 2
    assert times.cumsum()[kept == 9].tolist() == [1_234_570]
    assert drawn["boots"][0]["lanes"][0]["unit"] == "mV"
    assert "Each peak and dip is kept" in drawn["notes"][0]


def test_too_many_names_for_the_tables_are_counted():
    spans = [(f"{'long_' * 40}{n}", 10 * n, 10 * n + 5) for n in range(12_000)]
    table = view(data_of(trace_of(*spans)), "spans")
    assert table["notes"] == [{"text": f"... and {12_000 - len(table['rows']):,} more"}]
