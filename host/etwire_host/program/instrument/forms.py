"""The lines with which a site begins, ends, suspends and resumes.

The plain form calls the board's one probe function. The inline form is for CircuitPython, where
each call of a Python function is dear: it does most of the polled recorder's work in place.
"""

from dataclasses import dataclass, field

from ...model.sites import Probe
from .numbering import code_of, stand_in

POPPING = "del _etw_stack[-1]"
_TOKEN_STEP = 8  # between the tokens of two depths


@dataclass(frozen=True)
class Choice:
    """How one function, or a module's top level, is probed."""

    site: int
    probe: Probe
    times_statements: bool = False
    times_every_statement: bool = False  # the user asked for them
    is_native: bool = False  # each `try` slows machine code, so it gets just the one


@dataclass
class Scope:
    """The function or module whose statements are being written.

    In the plain form it keeps one token, from which those of its inner sites follow. In the inline
    form each depth keeps the time at which it began.
    """

    choice: Choice
    token: str
    is_inline: bool = False
    suspends: bool = False  # its suspensions need probes
    is_coroutine: bool = False
    is_delegate: bool = False  # another generator may hand over to it
    is_long: bool = False  # It has so many statements that probes on all would fill the heap.
    open_sites: list[int] = field(default_factory=list)
    timed_statements: int = 0
    loops: int = 0

    @property
    def is_leaf(self) -> bool:
        """It is timed off the stack, and has no sites inside it."""
        return self.is_inline and self.choice.probe == Probe.LEAF

    def entering(self, depth: int = 0) -> list[str]:
        """Depth 0 is the scope's own site, and the others are its open sites."""
        site = self._site(depth)
        if self.is_leaf:
            return [beginning_leaf(site, self.token)]
        outer = self._for_chain("_etw_resume(_etw_chain)", depth)
        if self.is_inline:
            return [*outer, f"{self._began(depth)} = _etw_enter({stand_in(site)}, _etw_now())"]
        if depth:
            return [f"_etw_probe({code_of(site)})"]
        return [*outer, f"{self.token} = _etw_probe({code_of(site)})"]

    def leaving(self, depth: int = 0) -> list[str]:
        if self.is_leaf:
            return [ending_leaf(self.choice.site, self.token)]
        if self.is_inline:
            outer = self._for_chain("_etw_pause(_etw_chain, 0)", depth)
            return [POPPING, ending_leaf(self._site(depth), self._began(depth)), *outer]
        if depth:
            return [f"_etw_probe({self.token} + {_TOKEN_STEP * depth})"]
        if self.is_delegate:
            return [f"_etw_pause(_etw_chain, {self.token})"]
        return [f"_etw_probe({self.token})"]

    def suspending(self) -> list[str]:
        depths = range(len(self.open_sites), -1, -1) if self.is_inline else [0]
        return [line for depth in depths for line in self.leaving(depth)]

    def resuming(self) -> list[str]:
        return [line for depth in range(len(self.open_sites) + 1) for line in self.entering(depth)]

    def for_import(self, site: int) -> "Scope":
        """An import gets the plain form, whose token also ends a module that has raised."""
        is_hidden = self.token.endswith("]")
        token = f"_etw_tokens[{stand_in(site)}]" if is_hidden else "_etw_began"
        return Scope(Choice(site, Probe.PLAIN), token)

    def _for_chain(self, call: str, depth: int) -> list[str]:
        """A generator that others may yield from moves their sites along with its own."""
        return [f"if _etw_chain: {call}"] if self.is_delegate and not depth else []

    def _site(self, depth: int) -> int:
        return self.open_sites[depth - 1] if depth else self.choice.site

    def _began(self, depth: int) -> str:
        if self.token.endswith("]"):  # The program must not find it among its globals.
            return f"_etw_tokens[-{stand_in(self._site(depth))}]"
        return f"{self.token}{depth or ''}"


def counting(site: int, is_inline: bool = False) -> str:
    return f"_etw_calls[{stand_in(site)}] += 1" if is_inline else f"_etw_probe({code_of(site)} + 1)"


def beginning_leaf(site: int, began: str) -> str:
    return f"{began} = _etw_now(); {counting(site, is_inline=True)}"


def ending_leaf(site: int, began: str) -> str:
    return f"if _etw_now() - {began}: _etw_end({stand_in(site)}, {began})"
