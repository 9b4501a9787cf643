"""Runs programs with and without probes on a real interpreter."""

import tempfile
import textwrap
from collections import Counter
from pathlib import Path

from etwire_host import instrument_program
from etwire_host.program.program import load_program
from etwire_host.wire.decoder import Decoder
from support import DATA

PROGRAMS = DATA / "programs"


def dense(text):
    """Without a line that the probes could borrow."""
    return "".join(line for line in text.splitlines(True) if line.strip()[:1] not in ("", "#"))


def instrumented(files, **settings):
    """`files` is the text of main.py, or maps paths to text or bytes."""
    files = {"main.py": textwrap.dedent(files)} if isinstance(files, str) else files
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return instrument_program(load_program(Path(folder, "main.py")), **settings)


def profiled(interpreter, files, **settings):
    """What the instrumented program prints, and its trace."""
    decoder = Decoder()
    printed = decoder.feed(interpreter.run("", instrumented(files, **settings).program.sources))
    return bytes(printed), decoder.finish()


def counts(trace):
    labels, index = trace.span_labels()
    return Counter(labels[at] for at in index.tolist())


def stacks(graph):
    """Each distinct call stack, without the module's name."""
    return {" ".join(graph.stack(row)).replace("main.", "") for row in range(len(graph))}
