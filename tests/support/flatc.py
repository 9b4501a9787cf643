"""ETDumps as ExecuTorch's own flatc reads and writes them."""

import copy
import json
import math
import tempfile
from pathlib import Path

from etwire.scalar_type import ITEM_SIZES, ScalarType
from support import tool
from support.wine.bridge import run_linux_program


def _flatc(folder, *arguments):
    schema = tool("flatc/etdump_schema_flatcc.fbs")
    command = [tool("flatc/flatc"), "--size-prefixed", "-o", folder, schema, *arguments]
    done = run_linux_program(command)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return next(Path(folder).glob("*.json" if "--json" in arguments else "*.etdp")).read_bytes()


def decode(path):
    with tempfile.TemporaryDirectory() as folder:
        text = _flatc(folder, "--json", "--defaults-json", "--strict-json", "--", path)
    for spelling, number in ((b"nan", b"NaN"), (b"inf", b"Infinity"), (b"-inf", b"-Infinity")):
        text = text.replace(b'_val": ' + spelling, b'_val": ' + number)
    return json.loads(text)


def encode(dump):
    """The bytes of the ETDump that a dict in `decode`'s form describes."""
    with tempfile.TemporaryDirectory() as folder:
        text = json.dumps(dump).replace('_val": NaN', '_val": nan')
        Path(folder, "dump.json").write_text(text)
        return _flatc(folder, "--binary", Path(folder, "dump.json"))


def tensors_of(dump):
    for run in dump.get("run_data", ()):
        for event in run.get("events", ()):
            entry = event.get("debug_event", {}).get("debug_entry", {})
            if "tensor" in entry:
                yield entry["tensor"]
            yield from entry.get("tensor_list", {}).get("tensors", ())


def with_tensor_bytes(dump, debug_buffer):
    """A copy of a decoded dump in which each tensor has `data`, in hex, in place of `offset`."""
    dump = copy.deepcopy(dump)
    for tensor in tensors_of(dump):
        offset = tensor.pop("offset")
        item_size = ITEM_SIZES[getattr(ScalarType, tensor["scalar_type"])]
        size = math.prod(tensor.get("sizes", ())) * item_size
        assert offset + size <= len(debug_buffer) or offset == -1, "a tensor is outside the buffer"
        tensor["data"] = None if offset == -1 else debug_buffer[offset : offset + size].hex()
    return dump


def decode_with_tensors(path):
    """`decode`, with the bytes from the debug buffer beside the file."""
    buffer = Path(path).with_suffix(".debug.bin")
    return with_tensor_bytes(decode(path), buffer.read_bytes() if buffer.exists() else b"")
