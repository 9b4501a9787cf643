from types import SimpleNamespace

import pytest

from etwire_host import DelegateMappingBuilder, load
from etwire_host.core.errors import FormatError, UsageError
from support import GOLDEN


def test_generated_ids_count_from_zero_and_handles_are_sorted_and_unique():
    builder = DelegateMappingBuilder(generated_identifiers=True)
    nodes = [SimpleNamespace(meta={"debug_handle": 8}), SimpleNamespace(meta={})]
    assert builder.insert_delegate_mapping_entry(handles=[3, None, 1, 3]) == 0
    assert builder.insert_delegate_mapping_entry(nodes) == 1
    assert builder.insert_delegate_mapping_entry(handles=0) == 2
    assert builder.get_delegate_mapping() == {0: (1, 3), 1: (8,), 2: (0,)}
    with pytest.raises(UsageError, match="generates its ids"):
        builder.insert_delegate_mapping_entry(handles=1, identifier=9)


@pytest.mark.parametrize(
    "entry",
    [
        {"handles": 1},
        {"handles": 1, "identifier": 5},
        {"handles": [None], "identifier": 6},
        {"handles": "12", "identifier": 6},
        {"identifier": 6},
        {"handles": 1, "nodes": [], "identifier": 6},
        {"handles": 1, "identifier": -1},
        {"handles": 1, "identifier": 6, "label": 3},
    ],
)
def test_a_bad_entry_is_refused_and_changes_nothing(entry):
    builder = DelegateMappingBuilder()
    builder.insert_delegate_mapping_entry(handles=2, identifier=5)
    with pytest.raises(UsageError):
        builder.insert_delegate_mapping_entry(**entry)
    assert builder.get_delegate_mapping() == {5: (2,)}


def test_a_saved_map_labels_a_trace(tmp_path):
    builder = DelegateMappingBuilder()
    builder.insert_delegate_mapping_entry(handles=[1, 2], identifier=5, label="conv+relu")
    builder.insert_delegate_mapping_entry(handles=[4, 3], identifier=6)
    builder.insert_delegate_mapping_entry(handles=9, identifier=0)
    builder.insert_delegate_mapping_entry(handles=9, identifier=7)
    builder.insert_delegate_mapping_entry(handles=9, identifier="5")
    builder.save(tmp_path / "map.json")
    read_back = DelegateMappingBuilder.load(tmp_path / "map.json")
    assert read_back.get_delegate_mapping() == builder.get_delegate_mapping()
    trace = load(GOLDEN / "no_alloc.etdp", delegate_map=tmp_path / "map.json")
    assert {"conv+relu", "handles 3,4", "handle 9 (#0)", "#1"} <= set(trace.span_labels()[0])
    assert {"conv+relu", "handle 9 (#7)"} <= set(trace.value_labels())
    assert trace.delegate_handles[5] == (1, 2)


def test_executorchs_own_mapping_loads(tmp_path):
    (tmp_path / "map.json").write_text('{"0": [2, 1], "npu": [3]}')
    loaded = DelegateMappingBuilder.load(tmp_path / "map.json")
    assert loaded.get_delegate_mapping() == {0: (1, 2), "npu": (3,)}


@pytest.mark.parametrize(
    "text",
    ["", "[]", "[" * 99_999, '{"0": "conv"}', '{"entries": [1]}', '{"version": 2, "entries": []}'],
    ids=range(6),
)
def test_a_foreign_file_is_refused(tmp_path, text):
    (tmp_path / "map.json").write_text(text)
    with pytest.raises(FormatError, match="map.json is not a delegate map"):
        DelegateMappingBuilder.load(tmp_path / "map.json")


def test_the_report_shows_the_layer_and_the_handles_of_an_id(tmp_path, etwire_command):
    builder = DelegateMappingBuilder()
    builder.insert_delegate_mapping_entry(handles=[12, 11], identifier=5, label="conv+relu")
    builder.save(tmp_path / "map.json")
    dump = GOLDEN / "no_alloc.etdp"
    status, text, _ = etwire_command("report", dump, "--delegate-map", tmp_path / "map.json")
    assert status == 0 and text.splitlines()[-1].split() == ["conv+relu", "5", "11,", "12"]
