"""The lines with which a function begins, ends, suspends and resumes."""

from dataclasses import dataclass, field

from ...model.sites import Probe
from .numbering import stand_in


@dataclass(frozen=True)
class Choice:
    """How one function, or a module's top level, is probed."""

    site: int
    probe: Probe
    times_statements: bool = False
    times_every_statement: bool = False  # the user asked for them
    is_native: bool = False  # each `try` slows machine code, so it gets just the one
    may_skip: bool = False  # the board may have its calls counted and not timed


@dataclass
class Scope:
    """The function or module whose statements are being written."""

    choice: Choice
    token: str
    suspends: bool = False  # its suspensions need probes
    is_coroutine: bool = False
    is_delegate: bool = False  # another generator may hand over to it
    open_sites: list[int] = field(default_factory=list)
    timed_statements: int = 0
    loops: int = 0


def skippable(choice: Choice, probe: str) -> list[str]:
    if not choice.may_skip:
        return [probe]
    skips = f"_etw_skips[{stand_in(choice.site)}]"
    no_token = "; _etw_t = None" * (choice.probe != Probe.COUNT)
    return [f"if {skips}: {skips} -= 1{no_token}", f"else: {probe}"]


def if_timed(choice: Choice, probe: str) -> str:
    return f"if _etw_t is not None: {probe}" if choice.may_skip else probe


def entry(scope: Scope) -> list[str]:
    site = stand_in(scope.choice.site)
    if scope.is_delegate:
        return [f"_etw_t = _etw_delegation.resume(_etw_chain, {site})"]
    return skippable(scope.choice, f"_etw_t = _etw_in({site}, -1)")


def resumption(scope: Scope) -> list[str]:
    return [*entry(scope), *(f"_etw_in({stand_in(site)}, -1)" for site in scope.open_sites)]


def leaving(scope: Scope) -> str:
    if scope.is_delegate:
        return "_etw_delegation.pause(_etw_chain, _etw_t)"
    return if_timed(scope.choice, "_etw_out(_etw_t, -2)")
