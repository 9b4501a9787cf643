"""Keeps a generator on the stack beneath the one that it has handed over to with `yield from`.

The interpreter resumes the inner generator without running any of the outer one's code. So the
inner one learns at its start which sites are waiting for it. These are its *chain*, and it enters
them each time that it resumes.
"""

from . import const, facts, probes

if facts.IS_INLINE:
    from . import totals_polled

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


def resume(chain: "Any") -> None:
    for outer in chain:
        if facts.IS_INLINE:
            totals_polled.enter(outer >> 2, totals_polled.now())
        else:
            probes.program_probe(outer)


def pause(chain: "Any", token: int) -> None:
    """Inline probes have ended the generator's own site already, and have no token."""
    if facts.IS_INLINE:
        for _ in chain:
            del totals_polled.stack[-1]
    else:
        probes.program_probe(max(token - 8 * len(chain), _LEAVE_ALL))
