"""The exported models in tests/data/models, and altered copies of their ETRecords."""

import json
import zipfile

from etwire_host import load
from support import DATA

MODELS, VALUES = DATA / "models", DATA / "values"
GRAPH = "edge_dialect_exported_program/forward"


def files(name, root=MODELS):
    return {"etrecord": root / name / "etrecord.bin", "pte": root / name / "model.pte"}


def linked(name, dump="run", root=MODELS, **settings):
    return load(root / name / f"{dump}.etdp", **files(name, root) | settings)


def documents(name):
    """The JSON entries of a model's ETRecord."""
    with zipfile.ZipFile(files(name)["etrecord"]) as archive:
        contents = {entry: archive.read(entry) for entry in archive.namelist()}
    return {entry: json.loads(data) for entry, data in contents.items() if data[:1] == b"{"}


def save_record(path, entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("ETRECORD_V0", "")
        for name, content in entries.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return path
