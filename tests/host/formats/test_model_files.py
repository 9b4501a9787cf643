"""The readers of ETRecords and .pte files, on damaged and hostile input.

FUZZ_TRIALS sets the number of damaged copies for each reader and model.
"""

import contextlib
import json
import os
import pickle
import random
import struct
import tracemalloc
import zipfile

import pytest

from etwire_host import EtwireError, Report, compare, load
from etwire_host.formats import etrecord, pte
from etwire_host.formats.etrecord import read_etrecord
from etwire_host.formats.linking import placing
from support.models import GRAPH, MODELS, documents, files, linked, save_record

TRIALS = int(os.environ.get("FUZZ_TRIALS", "60"))
FUZZED = ["branching", "dscnn_int8_xnnpack", "shared_xnnpack", "two_methods"]
ODD_VALUES = [None, True, -1, 0, 2**70, 1e999, "", "7", "x", [], {}, [[]], [None], {"as_int": -5}]


def use(name, **changed):
    """All that the commands do with a model's files. It says whether they were accepted."""
    try:
        trace = linked(name, **changed)
    except EtwireError as error:
        assert len(str(error)) < 1000
        return False
    report = Report(trace)
    assert json.loads(report.to_json())["layers"] and report.to_text()
    with contextlib.suppress(EtwireError):
        compare(trace, MODELS / name / "reference.npz")
    return True


def damaged(data, chance):
    data = bytearray(data)
    if chance.random() < 0.1:
        return data[: chance.randrange(len(data))]
    for _ in range(chance.choice((1, 1, 2, 8))):
        at = chance.randrange(len(data) - 4)
        word = struct.pack("<i", chance.choice((0, -1, 1, 4, 2**31 - 1, -(2**31), at)))
        patch = word if chance.random() < 0.5 else bytes([chance.randrange(256)])
        data[at : at + len(patch)] = patch
    return data


@pytest.mark.parametrize("name", FUZZED)
@pytest.mark.parametrize("kind", ["pte", "etrecord"])
def test_damaged_bytes_are_read_or_refused(name, kind, tmp_path):
    chance, original, accepted = random.Random(name), files(name)[kind].read_bytes(), set()
    for _ in range(TRIALS):
        (tmp_path / "file").write_bytes(damaged(original, chance))
        accepted.add(use(name, **{kind: tmp_path / "file"}))
    assert accepted == {False, True}


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("name", FUZZED)
def test_odd_json_is_read_or_refused(name, tmp_path):
    """A checksum stops nearly all damaged bytes, so this damage is done inside the archive."""
    chance, accepted = random.Random(name), set()
    entries = {key: each for key, each in documents(name).items() if key != "exported_program"}
    everywhere = [list(places(each)) for each in entries.values() if each]
    for _ in range(TRIALS):
        own = chance.choice(everywhere + [max(everywhere, key=len)] * 4)
        holder, key = chance.choice(own)
        before = holder[key]
        others = [h[k] for h, k in own if k == key and isinstance(h[k], str | int)]
        holder[key] = chance.choice(others if others and chance.random() < 0.5 else ODD_VALUES)
        accepted.add(use(name, etrecord=save_record(tmp_path / "record", entries)))
        holder[key] = before
    assert accepted == {False, True}


def refusal(read, path):
    """The message, and the most memory that was in use until it came."""
    tracemalloc.start()
    try:
        with pytest.raises(EtwireError) as caught:
            read(path)
        return str(caught.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def bomb(tmp_path_factory):
    path = tmp_path_factory.mktemp("bomb") / "record"
    return save_record(path, {GRAPH: b" " * 40_000_000}, zipfile.ZIP_DEFLATED)


def test_a_bomb_is_refused_unopened(bomb):
    message, peak = refusal(read_etrecord, bomb)
    assert "what it unpacks to is over the limit of 32.0 MB" in message and peak < 1e6


def test_a_bomb_that_lies_about_its_size_does_not_grow(bomb, tmp_path):
    data = bomb.read_bytes().replace(struct.pack("<I", 40_000_000), struct.pack("<I", 100))
    (tmp_path / "record").write_bytes(data)
    message, peak = refusal(read_etrecord, tmp_path / "record")
    assert "damaged" in message and peak < 1e6


@pytest.mark.parametrize(
    "entries, compression, words",
    [
        ({GRAPH: b"{}"}, zipfile.ZIP_BZIP2, "only stored and deflated"),
        ({f"{n:0200}": b"" for n in range(5000)}, 0, "its list of entries"),
        ({GRAPH: b"[" * 100_000}, 0, "damaged"),
        ({}, 0, "after to_executorch"),
    ],
    ids=["bzip2", "entries", "nesting", "empty"],
)
def test_other_archives_are_refused(entries, compression, words, tmp_path):
    message, peak = refusal(read_etrecord, save_record(tmp_path / "r", entries, compression))
    assert words in message and peak < 2e6


@pytest.mark.parametrize(
    "module, limit, kind",
    [(etrecord, limit, "etrecord") for limit in ("MAX_JSON_BYTES", "MAX_NODES")]
    + [(placing, "MAX_CHOICES", "etrecord")]
    + [(pte, limit, "pte") for limit in ("MAX_PROGRAM_BYTES", "MAX_ITEMS")],
)
def test_each_limit_holds(module, limit, kind, monkeypatch):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(EtwireError, match="is refused"):
        load(MODELS / "dscnn/run.etdp", **{kind: files("dscnn")[kind]})


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    names = "representative_inputs", "reference_outputs", f"{GRAPH}_state_dict"
    entries = documents("dscnn") | dict.fromkeys(names, pickle.dumps(Trap()))
    assert use("dscnn", etrecord=save_record(tmp_path / "record", entries))
    assert not use("dscnn", etrecord=save_record(tmp_path / "r", {GRAPH: pickle.dumps(Trap())}))
    assert not (tmp_path / "sprung").exists()


def test_an_older_record_without_a_methods_name_is_read(tmp_path):
    entries = documents("dscnn_int8_xnnpack")
    entries[GRAPH.partition("/")[0]] = entries.pop(GRAPH)
    del entries["instruction_id_to_num_outs_map"]
    older = linked("dscnn_int8_xnnpack", etrecord=save_record(tmp_path / "r", entries), pte=None)
    assert older.layers == linked("dscnn_int8_xnnpack", pte=None).layers


def test_a_file_in_the_wrong_place_is_told_where_it_goes():
    dump, (record, program) = MODELS / "dscnn/run.etdp", files("dscnn").values()
    for path, settings, words in [
        (record, {}, "give it with --etrecord"),
        (program, {}, "with --pte"),
        (dump, {"etrecord": program}, "give it with --pte"),
        (dump, {"pte": record}, "give it with --etrecord"),
        (dump, {"pte": dump}, "is not a .pte file"),
        (dump, {"etrecord": MODELS / "dscnn/reference.npz"}, "not an ETRecord"),
        (dump, {"etrecord": MODELS / "absent"}, "cannot read"),
    ]:
        with pytest.raises(EtwireError, match=words):
            load(path, **settings)
