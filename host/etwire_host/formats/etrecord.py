"""Reads an ETRecord, the archive in which ExecuTorch keeps a model's graphs, without torch.

Only its JSON entries are opened. The others hold pickles, and nothing here needs them.
"""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from ..core.errors import FormatError
from ..core.files import StrPath
from ..core.text import byte_size
from ..model.tensors import MAX_RANK

MAX_JSON_BYTES = 256_000_000
# ExecuTorch compresses nothing, so this limit applies only to archives that were repacked.
MAX_INFLATED_BYTES = 32_000_000
MAX_DIRECTORY_BYTES = 1_000_000
MAX_NODES = 200_000
MAX_NESTING = 32  # The deepest nesting of branches within branches, and of modules within modules.

_MARKER = "ETRECORD_V0"
_GRAPH = "edge_dialect_exported_program"
_PICKLED = ("_state_dict", "_constants", "_example_inputs")
_MAPS = ("debug_handle_map", "delegate_map", "instruction_id_to_num_outs_map")
# A graph numbers its element types in another way than an ETDump does.
_ITEM_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 2, 7: 4, 8: 8, 12: 1, 13: 2, 14: 2, 15: 1, 16: 1}
_FRAME = re.compile(r'^ *File "(.{1,4096}?)", line (\d{1,9})', re.MULTILINE)
_IN_TORCH = re.compile(
    r"-packages/(torch|torchao|executorch)/|(^|/)torch/(_\w+|ao|export|fx|nn)[/.]|^<eval_with_key>"
)
# What zipfile raises on a damaged archive, and what a JSON document of another form causes here.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError)
_WRONG_FORM = (AttributeError, LookupError, TypeError, ValueError)
T = TypeVar("T")


class Call(NamedTuple):
    """One call of a module. A module that runs twice has two calls, with different keys."""

    key: str
    path: str


class TensorType(NamedTuple):
    shape: tuple[int, ...] | None  # None if a size is only known when the model runs
    item_size: int


@dataclass(frozen=True, eq=False)
class Node:
    operator: str  # such as "aten.convolution.default"
    handle: int | None
    inputs: tuple[str, ...]  # names of tensors, in the order of the arguments
    outputs: tuple[str, ...]
    numbers: dict[str, float]  # the arguments that are plain numbers, by name
    calls: tuple[Call, ...]  # the modules that it ran in, outermost first, without the model itself
    file: str | None
    line: int | None
    branches: tuple["Graph", ...] = ()


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: list[Node]
    tensors: dict[str, TensorType]
    outputs: tuple[str, ...]

    def all_graphs(self) -> Iterator["Graph"]:
        yield self
        for node in self.nodes:
            for branch in node.branches:
                yield from branch.all_graphs()


@dataclass(frozen=True, eq=False)
class Delegate:
    backend: str
    output_count: int | None  # older records lack it
    handles_by_id: dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class RecordedMethod:
    """A method's graph before delegation, and which of its nodes each instruction came from."""

    name: str
    graph: Graph
    weights: dict[str, str]  # maps a stored tensor's name in the graph to its path in the model
    handles: dict[int, tuple[int, ...]]  # by instruction
    delegates: dict[int, Delegate]


def read_etrecord(path: StrPath, source: str | None = None) -> list[RecordedMethod]:
    source = source or str(path)
    with _GuardedFile(path, source) as file:
        head = file.read(12)
        if not head.startswith(b"PK"):
            raise FormatError(f"{source} is not an ETRecord: {_hint(head)}")
        try:
            return _methods(_json_entries(file, source), source)
        except (*_DAMAGE, *_WRONG_FORM) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise FormatError(
                f"{source} is a damaged ETRecord ({cause[:80]}): copy or save it again"
            ) from None


class _GuardedFile(io.FileIO):
    """Limits the size of a read, as zipfile parses an archive's whole directory unchecked."""

    def __init__(self, path: StrPath, source: str) -> None:
        super().__init__(path)
        self.source = source
        self.largest_read = MAX_DIRECTORY_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > self.largest_read:
            raise _too_large(self.source, "its list of entries", MAX_DIRECTORY_BYTES)
        return super().read(size)


def _hint(head: bytes) -> str:
    if head[4:6] == b"ET":
        return "it is a program, so give it with --pte"
    return "give the file that get_etrecord().save() wrote"


def _too_large(source: str, what: str, limit: int) -> FormatError:
    return FormatError(f"{source} is refused: {what} is over the limit of {byte_size(limit)}")


def _json_entries(file: _GuardedFile, source: str) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if _MARKER not in archive.namelist():
            raise FormatError(f"{source} is an archive, but not an ETRecord: {_hint(b'')}")
        wanted = [entry for entry in archive.infolist() if _is_json(entry.filename)]
        packed = [entry for entry in wanted if entry.compress_type != zipfile.ZIP_STORED]
        if any(entry.compress_type != zipfile.ZIP_DEFLATED for entry in packed):
            raise FormatError(f"{source} is refused: only stored and deflated entries are read")
        if sum(entry.file_size for entry in packed) > MAX_INFLATED_BYTES:
            raise _too_large(source, "what it unpacks to", MAX_INFLATED_BYTES)
        if sum(entry.file_size for entry in wanted) > MAX_JSON_BYTES:
            raise _too_large(source, "the size of its graphs", MAX_JSON_BYTES)
        file.largest_read = MAX_JSON_BYTES
        documents = {}
        for entry in wanted:
            # The size given to `read` stops an entry that is larger than it claims.
            with archive.open(entry) as member:
                documents[entry.filename] = json.loads(member.read(entry.file_size))
        return documents


def _is_json(name: str) -> bool:
    return name in _MAPS or (name.partition("/")[0] == _GRAPH and not name.endswith(_PICKLED))


def _methods(documents: dict[str, Any], source: str) -> list[RecordedMethod]:
    handle_maps, delegate_maps, output_counts = (documents.pop(name, {}) for name in _MAPS)
    if not documents or not handle_maps:
        raise FormatError(
            f"{source} has no edge graph, or no map of instructions: "
            "save the ETRecord after to_executorch()"
        )
    reader, methods = _GraphReader(source), []
    for entry, document in documents.items():
        name = entry.partition("/")[2] or "forward"
        module = document["graph_module"]
        weights = _weights(module["signature"]["input_specs"])
        handles = {int(key): _handles(each) for key, each in handle_maps.get(name, {}).items()}
        counts = output_counts.get(name, {})
        delegates = {
            int(key): Delegate(
                _checked(delegate["name"], str),
                _checked(counts[key], int) if key in counts else None,
                {k: _handles(each) for k, each in (delegate.get("delegate_map") or {}).items()},
            )
            for key, delegate in delegate_maps.get(name, {}).items()
        }
        graph = reader.graph(module["graph"], weights)
        methods.append(RecordedMethod(name, graph, weights, handles, delegates))
    return methods


def _weights(input_specs: list[dict[str, Any]]) -> dict[str, str]:
    return {
        _checked(spec[kind]["arg"]["name"], str): _checked(spec[kind][f"{kind}_name"], str)
        for spec in input_specs
        for kind in ("parameter", "buffer", "tensor_constant")
        if kind in spec
    }


def _handles(given: Any) -> tuple[int, ...]:
    listed = given if isinstance(given, list) else [given]
    return tuple(_checked(handle, int) for handle in listed if handle is not None)


def _checked(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"{type(value).__name__} stands where {kind.__name__} belongs")
    return value


class _GraphReader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._nodes = 0

    def graph(self, graph: dict[str, Any], weights: dict[str, str], depth: int = 0) -> Graph:
        self._nodes += len(graph["nodes"])
        if self._nodes > MAX_NODES or depth > MAX_NESTING:
            raise FormatError(
                f"{self._source} is refused: the limits are {MAX_NODES:,} nodes, "
                f"and branches {MAX_NESTING} deep"
            )
        tensors = {name: _tensor_type(each) for name, each in graph["tensor_values"].items()}
        nodes = [self._node(node, weights, depth) for node in graph["nodes"]]
        if depth:
            nodes = _with_modules_of_weights(nodes, weights)
        return Graph(nodes, tensors, _tensor_names(graph["outputs"]))

    def _node(self, node: dict[str, Any], weights: dict[str, str], depth: int) -> Node:
        metadata = node.get("metadata") or {}
        named = [(_checked(each["name"], str), each["arg"]) for each in node["inputs"]]
        arguments = [argument for _, argument in named]
        handle = metadata.get("debug_handle")
        return Node(
            _checked(node["target"], str).rpartition("ops.")[2],
            None if handle in (None, "None") else int(handle),
            _tensor_names(arguments),
            _tensor_names(node["outputs"]),
            {
                name: float(argument[kind])
                for name, argument in named
                for kind in ("as_int", "as_float", "as_bool")
                if kind in argument
            },
            _calls(metadata.get("nn_module_stack") or ""),
            *_users_line(metadata.get("stack_trace") or ""),
            branches=tuple(
                self.graph(argument["as_graph"]["graph"], weights, depth + 1)
                for argument in arguments
                if "as_graph" in argument
            ),
        )


def _with_modules_of_weights(nodes: list[Node], weights: dict[str, str]) -> list[Node]:
    """The nodes of a branch name no module, so take it from the path of a weight that they read."""
    owners = {
        node.handle: weights[name].rpartition(".")[0]
        for node in nodes
        for name in node.inputs
        if name in weights and node.handle is not None and not node.branches
    }
    return [
        replace(node, calls=(Call(path, path),))
        if not node.calls and (path := owners.get(node.handle or 0))
        else node
        for node in nodes
    ]


def _tensor_names(arguments: list[dict[str, Any]]) -> tuple[str, ...]:
    found = []
    for argument in arguments:
        for each in (argument, *argument.get("as_optional_tensors", ())):
            tensor = each.get("as_tensor")
            found += [tensor["name"] if isinstance(tensor, dict) else tensor] if tensor else []
        found += [tensor["name"] for tensor in argument.get("as_tensors", ())]
    return tuple(_checked(name, str) for name in found)


def _tensor_type(described: dict[str, Any]) -> TensorType:
    sizes = [size.get("as_int") for size in described["sizes"]]
    is_known = len(sizes) <= MAX_RANK and all(type(n) is int and 0 <= n < 1 << 31 for n in sizes)
    return TensorType(tuple(sizes) if is_known else None, _ITEM_SIZES.get(described["dtype"], 0))


@lru_cache(maxsize=4096)
def _calls(stack: str) -> tuple[Call, ...]:
    entries = (entry.split(",") for entry in stack.split(";")[:MAX_NESTING])
    # An entry is a key, a path and a class, with commas between them. If a module's name has a
    # comma, that appears in both the key and the path.
    halves = ((parts[: len(parts) // 2], parts[len(parts) // 2 : -1]) for parts in entries)
    calls = (Call(",".join(key), ",".join(path)) for key, path in halves)
    return tuple(call for call in calls if call.path)


@lru_cache(maxsize=4096)
def _users_line(stack_trace: str) -> tuple[str | None, int | None]:
    for file, line in reversed(_FRAME.findall(stack_trace)):
        if not is_in_torch(file):
            return file, int(line)
    return None, None


def is_in_torch(file: str) -> bool:
    return _IN_TORCH.search(file.replace("\\", "/")) is not None
