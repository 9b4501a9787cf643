"""Reads the arrays that a trace is compared with."""

import os
import zipfile
import zlib
from tokenize import TokenError

import numpy as np

from ..core.errors import EtwireError, FormatError
from ..core.files import StrPath
from ..model.columns import Column

_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_NPY_MAGIC = b"\x93NUM"
# What zipfile and NumPy raise between them on a damaged or unusual archive.
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    MemoryError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def read_arrays(path: StrPath) -> dict[str, Column] | None:
    """The arrays of an .npz, or None for another kind of file. Nothing is unpickled."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise EtwireError(f"cannot read {path}: {error.strerror}") from error
    remedy = "save it with numpy.savez(file, layer=array, ...)"
    if magic == _NPY_MAGIC:
        raise FormatError(f"{path} is one array without a name: {remedy}")
    if magic not in _ZIP_MAGIC:
        return None
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            members = {key: archive[key] for key in archive.files}
    except _UNREADABLE as error:
        cause = "it holds Python objects" if "pickle" in str(error) else str(error)
        raise FormatError(f"cannot read {path} as an .npz ({cause}): {remedy}") from error
    arrays = {key: array for key, array in members.items() if isinstance(array, np.ndarray)}
    if not arrays:  # such as the archive that torch.save writes
        raise FormatError(f"{path} holds no NumPy arrays: {remedy}")
    return arrays
