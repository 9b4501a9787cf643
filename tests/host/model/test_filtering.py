from dataclasses import replace

import pytest

from etwire_host import DelegateMappingBuilder, Filter, load
from etwire_host.core.errors import UsageError
from etwire_host.model.columns import Counters, Marks, Sends
from etwire_host.model.trace import IncompleteSpan
from support.etdumps import allocation, delegate, save, span, value

ALL_SPANS = "conv OPERATOR_CALL relu OPERATOR_CALL #5 #6 npu DELEGATE_CALL <unnamed> run"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Values: 1 of conv, 2 of relu, 3 of id 5, 4 of npu, 5 of the delegate; 6 and 7 of nothing."""
    in_delegate = {"chain": 0, "handle": 3}
    events = [
        *(span("conv", 1, 2, 0, 1), value(1, handle=1), span("OPERATOR_CALL", 0, 3, 0, 1)),
        *(span("relu", 4, 5, 0, 2), value(2, handle=2), span("OPERATOR_CALL", 4, 6, 0, 2)),
        *(delegate(each, 7, 8, **in_delegate) for each in (5, 6, "npu")),
        value(3, handle=3, delegate_debug_id_int=5),
        value(4, handle=3, delegate_debug_id_str="npu"),
        *(value(5, handle=3), span("DELEGATE_CALL", 7, 9, 0, 3)),
        *(span(None, 9, 10), allocation(8), span("run", 0, 11), value(6, chain=-1)),
    ]
    first = {"name": "Execute", "allocators": [{"name": "arena"}], "events": events}
    loaded = load(save(tmp_path_factory.mktemp("filter") / "a.etdp", first, [value(7, handle=1)]))
    return replace(
        loaded,
        names=[*loaded.names, "heap", "tick"],
        counters=Counters.of(name=[len(loaded.names)]),
        marks=Marks.of(name=[len(loaded.names) + 1]),
        sends=Sends.of(start=[1], end=[2]),
        incomplete=[IncompleteSpan(0, "run", 12), IncompleteSpan(0, "#5", 13)],
    )


def spans_of(trace):
    labels, index = trace.span_labels()
    return " ".join(labels[each] for each in index)


def without(*names):
    return " ".join(name for name in ALL_SPANS.split() if name not in names)


@pytest.mark.parametrize(
    "criteria, spans, values",
    [
        ({}, ALL_SPANS, "1234567"),
        ({"include": "conv"}, "conv", "1"),
        ({"include": ["con", "onv", "#5", "<unnamed>"]}, "", ""),
        ({"include": ["(?i)CONV", r"\pL{4}"]}, "conv relu", "12"),
        ({"include": "run"}, "run", ""),
        ({"include": ".*"}, without("#5", "#6", "<unnamed>"), "1245"),
        ({"include": "OPERATOR_CALL"}, "OPERATOR_CALL OPERATOR_CALL", "12"),
        ({"exclude": "conv"}, without("conv"), "234567"),
        ({"exclude": ".*_CALL"}, without("OPERATOR_CALL", "DELEGATE_CALL"), "1234567"),
        ({"exclude": ".*"}, "#5 #6 <unnamed>", "367"),
        ({"include": "conv|relu", "exclude": "relu"}, "conv", "1"),
        ({"include_ids": range(5, 6)}, "#5", "35"),
        ({"include_ids": range(-9, 0)}, "", ""),
        ({"include_ids": range(6, 2**40), "include": "relu"}, "relu #6", "25"),
        ({"exclude_ids": [range(0, 5), range(6, 7)]}, without("#6"), "123467"),
        ({"include_values": "conv|npu"}, ALL_SPANS, "145"),
        ({"exclude_values": "relu"}, ALL_SPANS, "134567"),
        ({"include_values": "OPERATOR_CALL", "exclude_values": "conv"}, ALL_SPANS, "2"),
        ({"include_values": "conv", "exclude": "conv"}, without("conv"), ""),
    ],
)
def test_rules(trace, criteria, spans, values):
    kept = Filter(**criteria).apply(trace)
    assert spans_of(kept) == spans
    assert "".join(str(each.data) for each in kept.values) == values
    assert (len(kept.blocks), kept.allocators, len(kept.sends)) == (2, {0: ["arena"]}, 1)


@pytest.mark.parametrize(
    "criteria, counts, incomplete",
    [
        ({"include": "heap|run|#5"}, (0, 1, 0), ["run"]),
        ({"exclude": "heap|run"}, (1, 0, 1), ["#5"]),
        ({"include_ids": range(9)}, (0, 0, 0), ["#5"]),
        ({"include_values": "conv", "exclude_values": ".*"}, (1, 1, 1), ["run", "#5"]),
    ],
)
def test_other_events(trace, criteria, counts, incomplete):
    kept = Filter(**criteria).apply(trace)
    assert (len(kept.allocations), len(kept.counters), len(kept.marks)) == counts
    assert [each.name for each in kept.incomplete] == incomplete


def test_patterns_match_the_labels_of_a_delegate_map(trace):
    mapping = DelegateMappingBuilder()
    mapping.insert_delegate_mapping_entry(handles=1, identifier=5, label="fused_conv")
    chosen = Filter(include="fused.*")
    kept = chosen.apply(mapping.apply(trace))
    assert (spans_of(kept), kept.value_labels()[0]) == ("fused_conv", "fused_conv")
    assert chosen.unmatched(mapping.apply(trace)) == []
    assert chosen.decide_id(5, "fused_conv").kept and not chosen.decide_id(5).kept


def test_decisions():
    chosen = Filter("a.", "ax", range(4), range(2), "ab|ac", "ac")
    assert chosen.decide_name("ab") == (True, False, True, False)
    assert chosen.decide_name("ac") == (True, False, True, True)
    assert chosen.decide_name("ax") == (False, True, False, False)
    assert chosen.decide_name(None) == (False, False, False, False)
    assert [chosen.decide_id(n)[:2] for n in (1, 2, 4)] == [
        (False, True),
        (True, False),
        (False,) * 2,
    ]
    assert [chosen.decide_name(name).value_kept for name in ("ab", "ac", "ad")] == [
        True,
        False,
        False,
    ]
    assert Filter().decide_name(None) == (True, False, True, False)


@pytest.mark.parametrize(
    "criteria, words",
    [
        ({"include": ["conv", "zzz"]}, "--include 'zzz' matches nothing"),
        ({"include": "con"}, "whole name, such as 'conv'"),
        ({"include_values": "value@1"}, "a value without a name"),
        ({"include": "Execute"}, "matches nothing"),
        ({"exclude": "#[56]"}, "use --exclude-ids 5:6"),
        ({"include_ids": range(7, 9)}, "--include-ids 7:9 matches nothing"),
        ({"exclude_values": ["npu", "relu", "run"]}, "'run' matches nothing: no value belongs"),
    ],
)
def test_a_criterion_that_matches_nothing_is_named(trace, criteria, words):
    (line,) = Filter(**criteria).unmatched(trace)
    assert words in line


@pytest.mark.parametrize(
    "pattern, column",
    [
        ("conv(1", 5),
        (r"(a)\([(]((b)", 9),
        ("a(b))c", 5),
        ("[a]x[bc", 5),
        ("*.out", 1),
        ("a*|b**", 5),
        ("a+|+", 4),
        (r"(a)\1", 4),
        ("a(?=b)", 2),
        ("x[z-a]", 3),
        ("é{2,1}", 2),
        ("a\\", 2),
    ],
)
def test_a_bad_pattern_says_where_and_re2_stays_quiet(pattern, column, capfd):
    with pytest.raises(UsageError, match=f"at column {column},") as raised:
        Filter(exclude_values=pattern)
    assert pattern in str(raised.value)
    assert capfd.readouterr() == ("", "")


def test_patterns_have_no_caps_and_do_not_backtrack():
    chosen = Filter([f"{'x' * 200}{n}" for n in range(100)], "(a*)*b")
    assert chosen.decide_name(f"{'x' * 200}99").kept
    assert not chosen.decide_name("a" * 100_000).excluded


@pytest.mark.parametrize("ids", [range(3, 3), range(0, 9, 2), [(1, 2)]])
def test_a_bad_range_is_refused(ids):
    with pytest.raises(UsageError, match="bad id range"):
        Filter(include_ids=ids)
