"""Keeps a generator on the stack beneath the one that it has handed over to with `yield from`.

The interpreter resumes the inner generator without running any of the outer one's code. So the
inner one learns at its start which sites are waiting for it. These are its *chain*, and it enters
them each time that it resumes.
"""

from . import probes

if False:
    from typing import Any

_heir: "Any" = ()  # the chain for the generator that starts next


def hand_over(chain: "Any", sites: "Any") -> None:
    global _heir
    try:
        _heir = chain + sites
    except MemoryError:
        _heir = ()


def inherit() -> "Any":
    global _heir
    chain, _heir = _heir, ()
    return chain


def resume(chain: "Any", site: int) -> int:
    for outer in chain:
        probes.program_recorder.enter(outer)
    return probes.program_recorder.enter(site)


def pause(chain: "Any", token: int) -> None:
    probes.program_recorder.leave(max(token - len(chain), 0) if token >= 0 else token)
