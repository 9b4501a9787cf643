"""What a delegate's debug ids stand for: debug handles and, optionally, a label."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..core.errors import FormatError, UsageError
from ..core.files import StrPath, replacing

if TYPE_CHECKING:
    from ..model.trace import Trace

_VERSION = 1


class DelegateMappingBuilder:
    """ExecuTorch's builder of the same name, without torch and with labels.

    Ids are either all generated, counting from 0, or all given by the caller.
    """

    def __init__(self, generated_identifiers: bool = False) -> None:
        self._generated = generated_identifiers
        self._handles: dict[int | str, tuple[int, ...]] = {}
        self._labels: dict[int | str, str] = {}

    def insert_delegate_mapping_entry(
        self,
        nodes: Any = None,
        handles: int | Iterable[int | None] | None = None,
        identifier: int | str | None = None,
        label: str | None = None,
    ) -> int | str:
        """Add an id, and return it. A node is any object with `meta["debug_handle"]`."""
        if self._generated and identifier is not None:
            raise UsageError(f"this builder generates its ids: leave out {identifier!r}")
        if not self._generated and identifier is None:
            raise UsageError("an entry has no id: give one, or set generated_identifiers")
        if (nodes is None) == (handles is None):
            raise UsageError("give either nodes or handles")
        key = len(self._handles) if identifier is None else _checked_id(identifier)
        if key in self._handles:
            raise UsageError(f"the id {key!r} is already in the map")
        if label is not None and not (isinstance(label, str) and label):
            raise UsageError(f"the label of id {key!r} must be text, not {label!r}")
        if nodes is not None:
            handles = [node.meta.get("debug_handle") for node in _listed(nodes)]
        given = [handle for handle in _listed(handles) if handle is not None]
        if not given or not all(map(_is_integer, given)):
            raise UsageError(f"the id {key!r} needs one or more integer debug handles")
        self._handles[key] = tuple(sorted(set(map(int, given))))
        if label is not None:
            self._labels[key] = label
        return key

    def get_delegate_mapping(self) -> dict[int | str, tuple[int, ...]]:
        return dict(self._handles)

    def save(self, path: StrPath) -> None:
        entries = [
            {"id": key, "handles": handles}
            | ({"label": self._labels[key]} if key in self._labels else {})
            for key, handles in self._handles.items()
        ]
        with replacing(path) as file:
            file.write(json.dumps({"version": _VERSION, "entries": entries}, indent=1).encode())

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read what `save` wrote, or `json.dump` of ExecuTorch's `get_delegate_mapping()`."""
        builder = cls()
        try:
            for entry in _entries(json.loads(Path(path).read_bytes())):
                builder.insert_delegate_mapping_entry(
                    None, entry.get("handles", ()), entry.get("id"), entry.get("label")
                )
        except (ValueError, RecursionError) as error:
            raise FormatError(
                f"{path} is not a delegate map ({error}): write it with DelegateMappingBuilder.save"
            ) from None
        return builder

    def apply(self, trace: "Trace") -> "Trace":
        """The trace with each integer id named by its label, or by its handles if it has none."""
        handles = {key: each for key, each in self._handles.items() if isinstance(key, int)}
        uses = Counter(handles.values())

        def described(key: int) -> str:
            noun = "handle" if len(handles[key]) == 1 else "handles"
            distinction = f" (#{key})" if uses[handles[key]] > 1 else ""
            return f"{noun} {','.join(map(str, handles[key]))}{distinction}"

        labels = {key: self._labels.get(key) or described(key) for key in handles}
        return replace(trace, delegate_labels=labels, delegate_handles=handles)


def _entries(document: Any) -> list[dict[str, Any]]:
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    if "entries" not in document:
        return [
            {"id": int(key) if key.isdecimal() else key, "handles": handles}
            for key, handles in document.items()
        ]
    if document.get("version", _VERSION) != _VERSION:
        raise ValueError(f"it has version {document['version']!r}, and this reads {_VERSION}")
    entries = document["entries"]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError("`entries` is not a list of objects")
    return entries


def _is_integer(number: object) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)


def _checked_id(identifier: int | str) -> int | str:
    if isinstance(identifier, str):
        return identifier
    if _is_integer(identifier) and 0 <= identifier < 1 << 31:
        return int(identifier)
    raise UsageError(f"the id {identifier!r} is neither text nor an integer from 0 to 2**31 - 1")


def _listed(one_or_many: Any) -> list[Any]:
    return list(one_or_many) if isinstance(one_or_many, Iterable) else [one_or_many]
