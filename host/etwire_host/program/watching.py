"""With --memory, lets the board measure a call that has inline probes.

Each probe first looks whether its site is watched, and if so goes through garbage_sparing.
"""

import re

_SITE = r"(\0\d+\0)"  # the stand-in for a site's number
_CALL = re.compile(rf"_etw_(enter|end)(?=\({_SITE})")
_LEAF = re.compile(rf"_etw_now\(\); _etw_calls\[{_SITE}\] \+= 1")


def with_watched_probes(text: str) -> str:
    text = _CALL.sub(r"(_etw_\1_watched if _etw_watched[\2] else _etw_\1)", text)
    return _LEAF.sub(r"\g<0>; _etw_watched[\1] and _etw_leaf_watched(\1)", text)
