"""Turns a filter on the host into the commands that make a board apply it."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from itertools import groupby

from etwire import control, gate

from ..core.errors import UsageError
from ..model.filtering import Decision, Filter
from ..model.instructions import WRAPPERS
from ..wire.commands import Command

_KEEP_ALL = gate.KEPT | gate.VALUE_INCLUDED  # what a board assumes until it is told
_NAMES_A_COMMAND = 6
_LOWEST_ID, _HIGHEST_ID = -(1 << 31), (1 << 31) - 1


def name_commands(chosen: Filter, track: int, names: Mapping[int, str | None]) -> Iterator[Command]:
    """Verdicts on a track's names, by number. Number 0, None, stands for events without one."""
    verdicts = {number: _name_verdict(chosen, name) for number, name in names.items()}
    for _, places in groupby(enumerate(sorted(verdicts)), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in places]
        for at in range(0, len(run), _NAMES_A_COMMAND):
            own = [verdicts[number] for number in run[at : at + _NAMES_A_COMMAND]]
            if any(verdict != _KEEP_ALL for verdict in own):
                packed = sum(verdict << 4 * place for place, verdict in enumerate(own))
                yield Command(control.VERDICTS, len(own), track << 12 | run[at], packed)


def id_commands(chosen: Filter) -> list[Command]:
    """A table of verdicts on integer ids. Each applies from its bound up to the next bound."""
    edges = {edge for ids in (*chosen.include_ids, *chosen.exclude_ids) for edge in _ends(ids)}
    table: list[tuple[int, int]] = []
    for bound in (_LOWEST_ID, *sorted(e for e in edges if _LOWEST_ID < e <= _HIGHEST_ID)):
        verdict = _verdict(chosen.decide_id(0 if bound == -1 else bound))  # -1 is "no id"
        if not table or verdict != table[-1][1]:
            table.append((bound if table else 0, verdict))  # the first holds for all below, too
    if len(table) > control.MAX_ID_VERDICTS:
        raise UsageError(
            f"a board holds {(control.MAX_ID_VERDICTS - 1) // 2} separate id ranges: "
            "give fewer with --on-device, and the rest when the capture is read"
        )
    if table == [(0, _KEEP_ALL)]:
        return []
    entries = [
        Command(control.ID_VERDICT, index, bound & 0xFFFFFF, (bound >> 24 & 255) << 4 | verdict)
        for index, (bound, verdict) in enumerate(table)
    ]
    return [*entries, Command(control.USE_ID_VERDICTS, len(table))]


def as_flags(chosen: Filter) -> str:
    words = []
    for each in fields(chosen):
        for criterion in getattr(chosen, each.name):
            is_ids = isinstance(criterion, range)
            value = f"{criterion.start}:{criterion.stop}" if is_ids else f"'{criterion}'"
            words.append(f"--{each.name.replace('_', '-')} {value}")
    return " ".join(words)


def _ends(ids: range) -> tuple[int, int]:
    return ids.start, ids.stop


def _name_verdict(chosen: Filter, name: str | None) -> int:
    verdict = _verdict(chosen.decide_name(name))
    # Every instruction has a span such as OPERATOR_CALL around it. Dropping those spans must not
    # drop the instruction's values.
    return verdict & ~gate.EXCLUDED if name in WRAPPERS else verdict


def _verdict(decision: Decision) -> int:
    return (
        gate.KEPT * decision.kept
        | gate.EXCLUDED * decision.excluded
        | gate.VALUE_INCLUDED * decision.value_included
        | gate.VALUE_EXCLUDED * decision.value_excluded
    )
