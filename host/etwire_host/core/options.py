"""The host's settings. An argument overrides an ETWIRE_* variable, which overrides the default."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Generic, Literal, NamedTuple, TypeVar

from .errors import UsageError

T = TypeVar("T")
Source = Literal["argument", "environment", "default"]

MAX_FLATBUFFER_SIZE = (1 << 31) - 1
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}


def _text(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip():
        raise ValueError("a name")
    return os.fspath(value)


def _baud(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value)) or not int(str(value)):
        raise ValueError("a whole number of bits a second, such as 115200")
    return int(str(value))


def _seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1e6:
        raise ValueError("seconds, above 0 and up to a million")
    return seconds


def _flatbuffer_size(value: object) -> int:
    found = re.fullmatch(r"([0-9]{1,12}) ?([kmg]i?|)b?", str(value).lower())
    size = int(found[1]) * _UNITS[found[2]] if found else 0
    if not 0 < size <= MAX_FLATBUFFER_SIZE:
        raise ValueError("a size below 2 GiB, such as 500000 or 64MB")
    return size


class _Option(Generic[T]):
    """A field of Options. Assigning None gives it back to the environment or the default."""

    def __init__(self, default: T, parse: Callable[[object], T], meaning: str) -> None:
        self.default, self.parse, self.meaning = default, parse, meaning

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.variable = name, f"ETWIRE_{name.upper()}"

    def __get__(self, options: "Options | None", owner: type) -> T:
        # A dataclass asks the class for the argument's default.
        return vars(options)[self.name][0] if options else None  # type: ignore[return-value]

    def __set__(self, options: "Options", value: T | None) -> None:
        if value is not None:
            chosen = self._checked(value, self.name), "argument"
        elif text := os.environ.get(self.variable, "").strip():
            chosen = self._checked(text, self.variable), "environment"
        else:
            chosen = self.default, "default"
        vars(options)[self.name] = chosen

    def _checked(self, value: object, origin: str) -> T:
        try:
            return self.parse(value)
        except ValueError as wanted:
            raise UsageError(f"{origin} is {value!r}: give {wanted}") from None


class Setting(NamedTuple):
    name: str
    value: object
    source: Source
    variable: str
    meaning: str


@dataclass(kw_only=True)
class Options:
    """Settings, as in `Options(baud=921600)`. One that is not given comes from ETWIRE_BAUD etc."""

    port: _Option[str | None] = _Option(
        None, _text, "serial port or pyserial URL; unset: the one board attached"
    )
    baud: _Option[int | None] = _Option(None, _baud, "the port's baud rate; unset: the profile's")
    board: _Option[str | None] = _Option(
        None, _text, "a profile's name or file; unset: found from the board"
    )
    timeout: _Option[float] = _Option(10.0, _seconds, "seconds that a board may take to answer")
    max_etdump_size: _Option[int] = _Option(
        MAX_FLATBUFFER_SIZE, _flatbuffer_size, "bytes in an ETDump before it is split"
    )

    def settings(self) -> list[Setting]:
        """Each value, and where it came from."""
        options = (vars(Options)[field.name] for field in fields(self))
        return [
            Setting(each.name, *vars(self)[each.name], each.variable, each.meaning)  # type: ignore[call-arg]
            for each in options
        ]

    def unknown_variables(self) -> list[str]:
        """ETWIRE_* variables that set nothing, which are probably misspelled."""
        known = {setting.variable for setting in self.settings()}
        return sorted({name for name in os.environ if name.startswith("ETWIRE_")} - known)
