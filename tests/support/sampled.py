"""Runs programs under the sampler, and reads their profiles."""

import textwrap
from collections import Counter

from etwire_host.model.profile import RUNNING
from etwire_host.wire.attachments import encode_attachment
from etwire_host.wire.decoder import Decoder
from support import DATA

FILES = {path.name: path.read_text() for path in (DATA / "sampled").glob("*.py")}

# `spin` runs for a number of samples, not for a time, so that a loaded machine changes nothing.
PRELUDE = """\
import gc, sys, time
from etwire import profiler
from etwire.profiler import sampler
sends, drain = 0, sampler.core.drain
def counted(state, buffer, start, count):
    global sends
    sends += 1
    drain(state, buffer, start, count)
sampler.core.drain = counted
def spin(work, count=4):
    until = sends + count
    while sends < until:
        work()
"""


def faster(times):
    """Code that makes the running sampler take so many times as many samples."""
    return (
        "set_period = sampler.timer.set_period\n"
        f"sampler.timer.set_period = lambda period: set_period(period // {times})\n"
        "sampler.timer.set_period(4500)\n"
    )


def program(body, arguments=""):
    return f"{PRELUDE}sampler.start({arguments})\n{textwrap.dedent(body)}\nprofiler.close()\n"


def decoded(output, sources=None):
    """The text among the frames, and the trace. The program's files must be named as `sources`."""
    head = b""
    if sources:
        texts = {name: text for name, text in sources.items() if isinstance(text, str)}
        head = encode_attachment("sources", texts)
    decoder = Decoder()
    printed = bytes(decoder.feed(head + output))
    return printed, decoder.finish()


def sampled(interpreter, body, files=None, arguments=""):
    """The profile of a program, which must have lost nothing. It may import `files`."""
    files = {name: _dedented(content) for name, content in (files or {}).items()}
    # A relative entry in sys.path keeps the folder's name out of the modules' names.
    output = interpreter.run(
        program(f"sys.path[0] = ''\n{textwrap.dedent(body)}", arguments), files
    )
    _, trace = decoded(output, files)
    assert not trace.loss and not trace.boots[0].errors
    return trace.boots[0].profile


def _dedented(content):
    return textwrap.dedent(content).lstrip("\n") if isinstance(content, str) else content


def stacks(profile, state=RUNNING):
    """How many samples had each stack, which is a tuple of (name, line), innermost last."""
    samples = profile.samples
    found = Counter()
    for stack, count in Counter(samples.stack[samples.state == state].tolist()).items():
        found[tuple((function.name, line) for function, line in profile.frames(stack))] += count
    return found


def leaves(profile, state=RUNNING):
    """How many samples had each (name, line) as their innermost frame."""
    found = Counter()
    for stack, count in stacks(profile, state).items():
        found[stack[-1] if stack else None] += count
    return found


def commonest(counter):
    return counter.most_common(1)[0][0]
