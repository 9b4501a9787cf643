"""Does the host's part in a copy that `etwire instrument --mode sample` has written."""

import sys

from etwire import profiler

from . import failure

if False:
    from typing import Any


def prepare(script: str, name: str, head: str, settings: "Any", lingers: bool) -> "Any":
    """Gives a function that runs the file `script` as `name`, among the globals that it is given.

    The file `head` holds the frames that the host would have put at the start of a capture.
    `settings` are the arguments of `sampler.start`.
    """

    def run(namespace: "dict[str, Any]") -> None:
        with open(script) as file:
            code = compile(file.read(), name, "exec")
        is_ours = not profiler.buffer and _start(head, *settings)  # A module may import the script.
        try:
            exec(code, namespace)
        except BaseException as error:
            if is_ours:
                failure.raised(error)
                profiler.send(3, error)  # the event RAISED
                profiler.close()
            raise
        if is_ours:
            profiler.send(2)  # RETURNED
            if not lingers:
                profiler.close()

    return run


def _start(head: str, memory: bool, sleeps: bool, used: "Any") -> bool:
    with open(head) as file:
        while text := file.read(256):
            sys.stdout.write(text)
    try:
        from . import sampler

        sampler.start(memory, sleeps, used)
    except Exception as error:
        if not isinstance(error, ValueError):  # The import has failed.
            error = ValueError("this firmware cannot load the sampler: %r" % error)
        print("etwire: the program runs without the profiler, as", error)
        return False
    if memory:
        from . import heap, sampler_pairs

        heap.start(sampler_pairs.hurry)
    from . import heap_setup

    heap_setup.start()
    return True
