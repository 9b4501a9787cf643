"""Names, notes and facts that the host adds to a capture, so that it decodes on its own."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from .frames import host_frame

_NAMES_A_FRAME = 8  # This many fit in a frame, even if they are as long as a name can be.


def encode_names(names: Mapping[int, str]) -> bytes:
    """Encodes the names that probes refer to by number. They apply to the boots that follow."""
    items = list(names.items())
    return b"".join(
        host_frame(json.dumps({"names": dict(items[at : at + _NAMES_A_FRAME])}).encode())
        for at in range(0, len(items), _NAMES_A_FRAME)
    )


def encode_note(line: str) -> bytes:
    """A line for everyone who reads the capture."""
    return host_frame(json.dumps({"note": line[:900]}).encode())


def encode_boot_facts(boot_id: int, facts: Mapping[str, int]) -> bytes:
    """Encodes what only the host knows of a boot. It may be placed anywhere in the capture."""
    return host_frame(json.dumps({"boot": boot_id, "facts": facts}).encode())


@lru_cache(maxsize=16)  # A board sends the same ones with every boot.
def decode_note(payload: bytes) -> Any:
    """What a host frame holds, or None if that is not JSON."""
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return None


@dataclass
class HostNotes:
    names: dict[int, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    boot_facts: dict[int, dict[str, int]] = field(default_factory=dict)  # by the boot's id
    are_names_used: bool = False  # A board's frame has arrived since the last names were added.

    def add(self, note: Any) -> None:
        """Keys that a later release adds are skipped."""
        try:
            if names := {int(k): str(name) for k, name in note.get("names", {}).items()}:
                if self.names and self.are_names_used:  # Another capture was joined on.
                    self.names = {}
                self.names.update(names)
                self.are_names_used = False
            if "note" in note and str(note["note"]) not in self.lines:
                self.lines.append(str(note["note"]))
            if facts := {str(k): int(value) for k, value in note.get("facts", {}).items()}:
                self.boot_facts[int(note.get("boot"))] = facts
        except (ValueError, TypeError, OverflowError, AttributeError, RecursionError):
            return
