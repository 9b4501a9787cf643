"""Running totals of a profile that is still arriving, in memory that does not grow with it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..model.columns import NONE, Column
from ..model.profile import RUNNING, WAITING, Function, Profile
from .attached_program import AttachedProgram
from .ledger import BootAccount
from .profile_stream import ProfileDecoder


@dataclass(frozen=True)
class LiveFigures:
    mode: str
    running_ns: int
    waiting_ns: int
    idle_ns: int  # since the script returned or its callbacks last ran; 0 while it runs
    functions: list[tuple[Function, int, int | None]]  # self time and calls, the busiest first


class LiveProfile:
    """Adds up all boots together. A frame that arrives late counts only in the final report."""

    def __init__(self) -> None:
        # It is given each new piece of a boot's profile, and None when another boot begins.
        self.listener: Callable[[Profile | None], None] = lambda piece: None
        self._account: BootAccount | None = None
        self._decoder = ProfileDecoder(AttachedProgram({}))
        self._latest = -1
        self._self_ns: Counter[Function] = Counter()
        self._calls: Counter[Function] = Counter()
        self._waiting_ns = self._active_at = 0
        self._figures: LiveFigures | None = None
        self._is_stale = False

    def add(self, account: BootAccount, number: int, payload: bytes) -> None:
        if account is not self._account:
            self.figures()
            self.listener(None)
            self._account, self._decoder = account, ProfileDecoder(account.program)
            self._latest, self._active_at = -1, 0
        if number > self._latest:
            self._latest, self._is_stale = number, True
            self._decoder.add(number, payload)
            account.dropped_samples = self._decoder.builder.dropped if self._decoder.builder else 0

    @property
    def open_boot(self) -> int | None:
        """The id of the latest boot, unless it has ended."""
        return self._account.id if self._account and not self._account.ended else None

    def figures(self) -> LiveFigures | None:
        """The figures so far, or None until a frame has arrived."""
        if self._is_stale and (builder := self._decoder.builder):
            self._is_stale = False
            profile = builder.build()
            builder.forget_rows()
            for reader in builder.readers.values():
                reader.forget()
            self._add_rows(profile)
            self.listener(profile)
            returned = profile.facts.get("returned", profile.end)
            ranked = sorted(self._self_ns.keys() | self._calls.keys(), key=self._rank)
            self._figures = LiveFigures(
                mode=profile.mode,
                running_ns=self._self_ns.total(),
                waiting_ns=self._waiting_ns,
                idle_ns=profile.end - max(returned, self._active_at),
                functions=[(f, self._self_ns[f], self._calls.get(f)) for f in ranked],
            )
        return self._figures

    def _rank(self, function: Function) -> tuple[int, int, str]:
        return -self._self_ns[function], -self._calls[function], function.name

    def _add_rows(self, profile: Profile) -> None:
        samples, totals = profile.samples, profile.totals
        self._waiting_ns += int(samples.duration[samples.state == WAITING].sum())
        self._waiting_ns += int(totals.waiting_ns[totals.thread == 0].sum())
        self._active_at = max(self._active_at, profile.last_activity())

        def add(sums: Counter[Function], stack: Column, amounts: Column) -> None:
            is_known = (stack != NONE) & (amounts != NONE)
            by_function = np.bincount(profile.stacks.function[stack[is_known]], amounts[is_known])
            for function in np.flatnonzero(by_function).tolist():
                sums[profile.functions[function]] += int(by_function[function])

        add(self._self_ns, samples.stack, samples.duration * (samples.state == RUNNING))
        add(self._self_ns, totals.stack, totals.self_ns)
        is_function = np.append(profile.stacks.line, 0)[totals.stack] == NONE
        add(self._calls, totals.stack[is_function], totals.calls[is_function])
