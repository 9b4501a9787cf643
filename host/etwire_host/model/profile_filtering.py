"""Leaves functions out of a profile. As with spans, their time goes to their callers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .columns import NONE, Column, Table
from .profile import TOP_LEVEL, Imports, Loops, Profile, Totals


def keeping(profile: Profile, is_kept: Callable[[str], bool]) -> Profile:
    """The profile with only the functions that `is_kept` accepts. Stacks keep their numbers.

    If none of a dropped function's callers is kept, its time belongs to no function.
    """
    stacks = profile.stacks
    stays = np.array([is_kept(each.name) for each in profile.functions], np.bool_)[stacks.function]
    nearest = np.full(len(stacks) + 1, NONE, np.int32)  # The last entry is for NONE.
    for stack, parent in enumerate(stacks.parent.tolist()):
        nearest[stack] = stack if stays[stack] else nearest[parent]
    tables = {kind: _moved(table, nearest, is_kept) for kind, table in profile.tables.items()}
    return replace(profile, stacks=replace(stacks, parent=nearest[stacks.parent]), tables=tables)


def _moved(table: Any, nearest: Column, is_kept: Callable[[str], bool]) -> Table:
    if isinstance(table, Imports):
        kept = [is_kept(name) or is_kept(f"{name}.{TOP_LEVEL}") for name in table.name]
        return table.take(np.array(kept, np.bool_))
    if not hasattr(table, "stack"):
        return table
    stays = nearest[table.stack] == table.stack
    if isinstance(table, Loops):
        return table.take(stays)
    changed = {"stack": nearest[table.stack]}
    if isinstance(table, Totals):  # The caller's own row already has its calls and its total.
        for name in ("calls", "total_ns", "max_ns"):
            changed[name] = np.where(stays, getattr(table, name), NONE)
    return replace(table, **changed)
