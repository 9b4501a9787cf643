"""Keeps a generator on the stack beneath the one that it has handed over to with `yield from`.

The interpreter resumes the inner generator without running any of the outer one's code. So the
inner one learns at its start which sites are waiting for it. These are its *chain*, and it enters
them each time that it resumes.
"""

from . import const, probes

if False:
    from typing import Any

_LEAVE_ALL = const(2)  # the token of an empty stack

_heir: "Any" = ()  # the chain for the generator that starts next


def hand_over(chain: "Any", codes: "Any") -> None:
    global _heir
    try:
        _heir = chain + codes
    except MemoryError:
        _heir = ()


def inherit() -> "Any":
    global _heir
    chain, _heir = _heir, ()
    return chain


def resume(chain: "Any", code: int) -> int:
    for outer in chain:
        probes.program_probe(outer)
    return probes.program_probe(code)


def pause(chain: "Any", token: int) -> None:
    probes.program_probe(max(token - 8 * len(chain), _LEAVE_ALL))
