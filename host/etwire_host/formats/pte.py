"""Reads a .pte file, the program that ExecuTorch runs. Its weights are counted, never loaded."""

import math
import os
import struct
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ..core.errors import FormatError
from ..core.files import StrPath
from ..core.text import byte_size
from ..model.tensors import MAX_RANK, Tensor
from .etdump.tables import Buffer, Damaged, Tables
from .etrecord import is_in_torch

MAX_PROGRAM_BYTES = 512_000_000  # without the segments after it, which hold the weights
MAX_ITEMS = 2_000_000  # values, instructions, their arguments and stack frames together
MAX_METHODS = 1_000

_IDENTIFIER = b"ET12"
_EXTENDED_HEADER = struct.Struct("<8x4s4xQQ")  # its mark, the program's size, the segments' start


# The slots of the fields that are read, from ExecuTorch's program.fbs.
class _Program(IntEnum):
    PLANS = 1
    SEGMENTS = 4


class _Plan(IntEnum):
    NAME = 0
    VALUES = 2
    INPUTS = 3
    OUTPUTS = 4
    CHAINS = 5
    OPERATORS = 6
    DELEGATES = 7
    ARENAS = 8


class _Tensor(IntEnum):
    TYPE = 0
    SIZES = 2
    CONSTANT = 5
    ALLOCATION = 6
    DYNAMISM = 8
    EXTRA = 9


class _ValueKind(IntEnum):
    INT = 2
    BOOL = 3
    DOUBLE = 4
    TENSOR = 5
    TENSOR_LIST = 10
    OPTIONAL_TENSOR_LIST = 11


class Kind(IntEnum):
    KERNEL = 1
    DELEGATE = 2
    MOVE = 3
    JUMP = 4
    FREE = 5


_KIND, _BODY = 0, 1  # the two slots of a union
_INSTRUCTIONS, _STACK_TRACES = 2, 3
_EVENT_NAMES = {Kind.MOVE: "MOVE_CALL", Kind.JUMP: "JF_CALL", Kind.FREE: "FREE_CALL"}


@dataclass(frozen=True, slots=True)
class PlannedTensor:
    shape: tuple[int, ...]  # the upper bounds, if it is dynamic
    byte_count: int
    is_weight: bool
    is_dynamic: bool
    place: tuple[int, int] | None  # its arena and offset, if the memory plan holds it


@dataclass(frozen=True, slots=True)
class Instruction:
    kind: Kind
    operator: str  # as an ETDump names it, without native_call_
    arguments: tuple[int, ...] = ()  # indexes of values, with the result last
    backend: str | None = None
    destination: int | None = None  # of a jump
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, eq=False)
class ProgramMethod:
    """The dictionaries hold the method's values of each kind, by index."""

    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    arenas: tuple[int, ...]  # their sizes; arena 0 is never used
    instructions: list[Instruction] = field(default_factory=list)
    tensors: dict[int, PlannedTensor] = field(default_factory=dict)
    lists: dict[int, tuple[int, ...]] = field(default_factory=dict)  # of tensors
    numbers: dict[int, float] = field(default_factory=dict)

    def tensors_in(self, values: tuple[int, ...]) -> list[int]:
        """The tensors among these values, with those inside lists."""
        spread = (each for value in values for each in self.lists.get(value, (value,)))
        return [value for value in spread if value in self.tensors]


@dataclass(frozen=True, eq=False)
class Program:
    methods: list[ProgramMethod]
    segment_bytes: int  # all weights and delegates' data that follow the program in its file


def read_pte(path: StrPath, source: str | None = None) -> Program:
    source = source or str(path)
    with open(path, "rb") as file:
        head = file.read(_EXTENDED_HEADER.size).ljust(_EXTENDED_HEADER.size, b"\0")
        if head[4:8] != _IDENTIFIER:
            raise FormatError(f"{source} {_what_it_is(head)}")
        mark, size, _ = _EXTENDED_HEADER.unpack(head)
        file_size = os.fstat(file.fileno()).st_size
        size = min(size, file_size) if mark == b"eh00" else file_size
        if size > MAX_PROGRAM_BYTES:
            limit = byte_size(MAX_PROGRAM_BYTES)
            raise FormatError(f"{source} is refused: its program is over the limit of {limit}")
        file.seek(0)
        buffer = Buffer(file.read(size))
    try:
        return _Reader(source).program(Tables(buffer, buffer.follow(np.array([0]))))
    except Damaged as error:
        raise FormatError(
            f"{source} is a damaged .pte file ({error}): copy it again, in binary mode"
        ) from None


def _what_it_is(head: bytes) -> str:
    if head.startswith(b"PK"):
        return "is an archive, not a .pte file: if it is an ETRecord, give it with --etrecord"
    if head[4:6] == b"ET" and head[6:8].isdigit():
        return f"is a program of format {head[4:8].decode()}, and etwire reads ET12"
    return "is not a .pte file: give the program that to_executorch() made"


class _Reader:
    """Reads a program, and counts all that it unpacks in order to limit it.

    A small file could otherwise take a lot of memory, by referring to one long list many times.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._items = 0

    def program(self, root: Tables) -> Program:
        plans = self._list(root, _Program.PLANS)
        if not 0 < len(plans) <= MAX_METHODS:
            raise Damaged(f"it has {len(plans):,} methods, and 1 to {MAX_METHODS:,} are read")
        methods = [self._method(_subset(plans, [row])) for row in range(len(plans))]
        sizes = self._list(root, _Program.SEGMENTS).scalars(1, "<u8")
        return Program(methods, sum(sizes.tolist()))

    def _count(self, items: int) -> None:
        self._items += items
        if self._items > MAX_ITEMS:
            raise FormatError(
                f"{self._source} is refused: it has over {MAX_ITEMS:,} values, "
                "instructions and arguments"
            )

    def _list(self, tables: Tables, slot: int) -> Tables:
        *_, elements = tables.lists(slot)
        self._count(len(elements))
        return elements

    def _vectors(self, tables: Tables, slot: int, dtype: str = "<i4") -> list[tuple[int, ...]]:
        known: dict[bytes, int] = {}
        item_size = np.dtype(dtype).itemsize
        numbers = tables.interned(slot, known, item_size)
        self._count(int(np.array([*map(len, known), 0])[numbers].sum()) // item_size)
        vectors = [*(tuple(np.frombuffer(raw, dtype).tolist()) for raw in known), ()]
        return [vectors[number] for number in numbers.tolist()]

    def _method(self, plan: Tables) -> ProgramMethod:
        method = ProgramMethod(
            plan.strings(_Plan.NAME)[0] or "",
            self._vectors(plan, _Plan.INPUTS)[0],
            self._vectors(plan, _Plan.OUTPUTS)[0],
            self._vectors(plan, _Plan.ARENAS, "<i8")[0],
        )
        values = self._list(plan, _Plan.VALUES)
        for kind, dtype in (("INT", "<i8"), ("BOOL", "u1"), ("DOUBLE", "<f8")):
            rows, bodies = _of_kind(values, _ValueKind[kind])
            method.numbers.update(zip(rows, bodies.scalars(0, dtype).tolist(), strict=True))
        for kind in ("TENSOR_LIST", "OPTIONAL_TENSOR_LIST"):
            rows, bodies = _of_kind(values, _ValueKind[kind])
            method.lists.update(zip(rows, self._vectors(bodies, 0), strict=True))
        rows, bodies = _of_kind(values, _ValueKind.TENSOR)
        method.tensors.update(zip(rows, self._tensors(bodies), strict=True))
        chains = self._list(plan, _Plan.CHAINS)
        method.instructions.extend(self._instructions(plan, _subset(chains, slice(1))))
        arguments = (value for each in method.instructions for value in each.arguments)
        self._count(sum(len(method.lists.get(value, ())) for value in arguments))
        self._count(sum(len(method.lists.get(v, ())) for v in method.inputs + method.outputs))
        return method

    def _tensors(self, tensors: Tables) -> list[PlannedTensor]:
        is_planned, allocations = tensors.children(_Tensor.ALLOCATION)
        arena, low, high = (allocations.scalars(slot, "<u4").tolist() for slot in range(3))
        places = ((each, lo | hi << 32) for each, lo, hi in zip(arena, low, high, strict=True))
        has_extra, extras = tensors.children(_Tensor.EXTRA)
        is_stored = tensors.scalars(_Tensor.CONSTANT, "<u4") > 0
        is_stored[has_extra] |= extras.scalars(2, "i1") == 1  # in a file of weights of its own
        found = []
        for scalar_type, shape, stored, dynamism, planned in zip(
            tensors.scalars(_Tensor.TYPE, "i1").tolist(),
            self._vectors(tensors, _Tensor.SIZES),
            is_stored.tolist(),
            tensors.scalars(_Tensor.DYNAMISM, "i1").tolist(),
            is_planned.tolist(),
            strict=True,
        ):
            if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(shape) >> 62:
                raise Damaged("a tensor has an impossible shape")
            size = Tensor(scalar_type, shape, (), None).byte_count
            place = next(places) if planned else None
            found.append(PlannedTensor(shape, size, stored and not planned, dynamism != 0, place))
        return found

    def _instructions(self, plan: Tables, chain: Tables) -> list[Instruction]:
        table = self._list(plan, _Plan.OPERATORS)
        operators = [
            ".".join(filter(None, ((name or "").rpartition("::")[2][:256], (overload or "")[:256])))
            for name, overload in zip(table.strings(0), table.strings(1), strict=True)
        ]
        backends = [name or "" for name in self._list(plan, _Plan.DELEGATES).strings(0)]
        instructions = self._list(chain, _INSTRUCTIONS)
        lines = self._lines(chain)
        found: dict[int, Instruction] = {}
        for kind in Kind:
            rows, bodies = _of_kind(instructions, kind)
            firsts = bodies.scalars(0, "<i4").tolist()
            if kind in _EVENT_NAMES:
                seconds = bodies.scalars(1, "<i4").tolist()
                for row, first, second in zip(rows, firsts, seconds, strict=True):
                    values: tuple[int, ...] = (first, second) if kind == Kind.MOVE else (first,)
                    destination = second if kind == Kind.JUMP else None
                    found[row] = Instruction(kind, _EVENT_NAMES[kind], values, None, destination)
                continue
            names = operators if kind == Kind.KERNEL else backends
            for row, index, values in zip(rows, firsts, self._vectors(bodies, 1), strict=True):
                if not 0 <= index < len(names):
                    raise Damaged("an instruction calls what the program does not list")
                operator = names[index] if kind == Kind.KERNEL else "DELEGATE_CALL"
                backend = None if kind == Kind.KERNEL else names[index]
                file, line = lines.get(row, (None, None))
                found[row] = Instruction(kind, operator, values, backend, None, file, line)
        if len(found) < len(instructions):
            raise Damaged("an instruction is of no known kind")
        return [found[row] for row in range(len(found))]

    def _lines(self, chain: Tables) -> dict[int, tuple[str, int]]:
        """The user's source line for each instruction, if exported with emit_stacktrace=True."""
        _, counts, frames = self._list(chain, _STACK_TRACES).lists(0)
        self._count(len(frames))
        owners = np.repeat(np.arange(len(counts)), counts).tolist()
        files = frames.strings(0)
        users = {file for file in set(files) if file and not is_in_torch(file)}
        return {  # The innermost frame comes last, and so replaces the others.
            row: (file, line)
            for row, file, line in zip(
                owners, files, frames.scalars(1, "<i4").tolist(), strict=True
            )
            if file in users and file
        }


def _subset(tables: Tables, rows: "list[int] | slice | np.ndarray") -> Tables:
    return Tables(tables.buffer, tables.positions[rows])


def _of_kind(unions: Tables, kind: int) -> tuple[list[int], Tables]:
    """The rows whose union is of this kind, and their bodies."""
    rows = np.flatnonzero(unions.scalars(_KIND, "u1") == kind)
    present, bodies = _subset(unions, rows).children(_BODY)
    return rows[present].tolist(), bodies
