"""An interpreter with one of the tracer's two paths, which test programs run on."""

import json
import os
import textwrap
from dataclasses import dataclass

from etwire_host.wire.decoder import Decoder
from support.interpreters import CPYTHON, OLDEST, UNIX, WASM32, Interpreter

_PRELUDE = (
    "import array, json, rig, sys\n{}import etwire\nfrom etwire import Error, Tensor, Tracer\n"
)


@dataclass(frozen=True)
class Board:
    interpreter: Interpreter
    fast: bool = False

    @property
    def name(self):
        return self.interpreter.name + ("-fast" if self.fast else "")

    def output(self, program, files=None):
        prelude = _PRELUDE.format("" if self.fast else "rig.use_portable_path()\n")
        check = f"assert rig.has_viper() == {self.fast}\n"
        return self.interpreter.run(prelude + check + textwrap.dedent(program), files)

    def trace(self, program, files=None):
        """The trace that a program streams, and the JSON on the last line that it prints."""
        decoder = Decoder()
        printed = decoder.feed(self.output(program, files)).splitlines()
        return decoder.finish(), json.loads(printed[-1]) if printed else None

    def result(self, program, files=None):
        return self.trace(program, files)[1]


FAST = Board(UNIX, fast=True)
PORTABLE = Board(UNIX)
NARROW = Board(WASM32)
MICROPYTHON_BOARDS = [FAST, PORTABLE, Board(OLDEST, fast=True), Board(OLDEST), NARROW]
if extra := os.environ.get("EXTRA_MICROPYTHON"):  # such as a 32-bit unix build with viper
    MICROPYTHON_BOARDS += [Board(Interpreter("extra", extra), fast) for fast in (True, False)]
ALL_BOARDS = [*MICROPYTHON_BOARDS, Board(CPYTHON)]


def spans_of(trace):
    """(label, start, end) in microseconds."""
    labels, index = trace.span_labels()
    times = zip(index.tolist(), trace.spans.start.tolist(), trace.spans.end.tolist(), strict=True)
    return [(labels[at], start // 1000, end // 1000) for at, start, end in times]


def names_of(trace):
    return [label for label, _, _ in spans_of(trace)]
