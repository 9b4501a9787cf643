"""Runs programs with and without probes on a real interpreter."""

import re
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

from etwire_host import Report, instrument_program
from etwire_host.program.program import load_program
from etwire_host.wire.decoder import Decoder
from support import DATA

PROGRAMS = DATA / "programs"
PROBING_MODES = ("totals", "trace")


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


def decoded(output):
    """What the program printed, and its trace."""
    decoder = Decoder()
    printed = decoder.feed(output)
    return bytes(printed), decoder.finish()


def profiled(interpreter, files, **settings):
    """What the instrumented program prints, with the user's line numbers, and its trace."""
    result = instrumented(files, **settings)
    printed, trace = decoded(interpreter.run("", result.program.sources))

    def mapped(found):
        line = result.real_line(found[2].decode().replace("<stdin>", "main.py"), int(found[3]))
        return b'File "%b%b", line %d' % (found[1], found[2], line)

    return re.sub(rb'File "([^"]*?)(\w+\.py|<stdin>)", line (\d+)', mapped, printed), trace


def functions(trace):
    """The report's rows, by name without the main module's."""
    return {row.name.removeprefix("main."): row for row in Report(trace).functions}


def calls(trace):
    return {name: row.calls for name, row in functions(trace).items() if row.calls}


def counts(trace):
    """Of spans."""
    labels, index = trace.span_labels()
    return Counter(labels[at] for at in index.tolist())


def stacks(graph):
    """Each distinct call stack, without the module's name."""
    return {" ".join(graph.stack(row)).replace("main.", "") for row in range(len(graph))}
