"""ETDump's field numbers, and the form in which ETDumpGen stores a value."""

from enum import IntEnum
from pathlib import Path

from ...core.files import StrPath, beside
from ...model.columns import NONE
from ...model.tensors import Tensor
from ...model.trace import StoredValue, Value

IDENTIFIER = b"ED00"
TENSOR_ALIGNMENT = 64
UNBOUNDED_HINT = "a dynamic dimension was probably left without an upper bound"


class Root:
    VERSION, RUN_DATA = range(2)


class RunData:
    NAME, BUNDLED_INDEX, ALLOCATORS, EVENTS = range(4)


class Event:
    PROFILE, ALLOCATION, DEBUG = range(3)


class ProfileEvent:
    NAME, CHAIN, HANDLE, DELEGATE_ID, DELEGATE_NAME, METADATA, START, END = range(8)


class AllocationEvent:
    ALLOCATOR, SIZE = range(2)


class DebugEvent:
    CHAIN, HANDLE, ENTRY, DELEGATE_ID, DELEGATE_NAME, NAME = range(6)


class ValueTable:
    KIND, TENSOR, TENSOR_LIST, INT, FLOAT, DOUBLE, BOOL, OUTPUT = range(8)


class TensorTable:
    SCALAR_TYPE, SIZES, STRIDES, OFFSET = range(4)


ONLY_FIELD = 0  # The slot of the only field of Allocator, TensorList, Int, Float, Double and Bool.


class Kind(IntEnum):
    NO_ENTRY = -129  # This is not in the schema. It means that the DebugEvent has no Value table.
    NULL = 0
    INT = 1
    BOOL = 2
    FLOAT = 3
    DOUBLE = 4
    TENSOR = 5
    TENSOR_LIST = 6


def debug_buffer_beside(etdump: StrPath) -> Path:
    path = etdump if isinstance(etdump, Path) else Path(etdump)
    return beside(path, path.stem, ".debug.bin")


def event_of(value: Value) -> str:
    """How a message names the event that logged a value."""
    if value.delegate_id != NONE:
        return f"#{value.delegate_id}"
    unnamed = "a program output" if value.is_output else f"instruction {value.handle}"
    return value.delegate_name or value.name or unnamed


def stored_form(value: Value) -> StoredValue:
    if value.stored is not None:
        return value.stored
    data, output = value.data, value.is_output or None
    if isinstance(data, Tensor):
        return StoredValue(Kind.TENSOR, tensor=data, output=output)
    if isinstance(data, list):
        return StoredValue(Kind.TENSOR_LIST, tensor_list=tuple(data), output=output)
    # ETDumpGen flags only tensors as outputs.
    if isinstance(data, bool):
        return StoredValue(Kind.BOOL, bool_value=data)
    if isinstance(data, int):
        return StoredValue(Kind.INT, int_value=data)
    if isinstance(data, float):
        return StoredValue(Kind.DOUBLE, double_value=data)
    return StoredValue(Kind.NULL)
