"""A copy of a program that samples itself wherever it is deployed.

No line of the program changes. A launcher takes the main script's place, and runs it from there.
"""

from dataclasses import replace

from ...core.errors import EtwireError
from ...wire.attachments import encode_attachment
from ..profile_facts import sources_to_keep, starts_callbacks, starts_threads
from ..program import Program
from ..sampling import sampler_settings
from .build import Instrumented
from .modules import PROBES_MODULE, PROBES_PATH

_SCRIPT, HEAD_PATH = "_etwire_script.py", "_etwire_head.txt"
_LAUNCHER = f"""\
# Written by `etwire instrument --mode sample`. The program itself is in {_SCRIPT}.
__import__("{PROBES_MODULE}").run(globals())
"""
_SETTINGS = """\
# Written by `etwire instrument --mode sample`.
from etwire.profiler.sampler_deployed import prepare

_FOLDER = __file__[: __file__.rfind("/") + 1]
run = prepare(_FOLDER + {script!r}, {main!r}, _FOLDER + {head!r}, {settings}, {lingers})
"""


def sampled_program(program: Program, memory: bool = False) -> Instrumented:
    if PROBES_MODULE in program.sources[program.main]:
        raise EtwireError(
            f"{program.root / program.main} is instrumented already: give the original"
        )
    run = {
        "script": program.main,
        "has_launcher": True,
        "modules": {path: program.module_name(path) for path in program.sources},
    }
    head = encode_attachment("run", run) + encode_attachment("sources", sources_to_keep(program))
    settings = _SETTINGS.format(
        script=_SCRIPT,
        main=program.main,
        head=HEAD_PATH,
        settings=sampler_settings(program, memory),
        lingers=starts_callbacks(program),
    )
    added = {
        _SCRIPT: program.sources[program.main],
        PROBES_PATH: settings,
        HEAD_PATH: head.decode(),
    }
    sources = program.sources | added | {program.main: _LAUNCHER}
    warnings = ["sampling sees only the main thread: use --mode totals"] * starts_threads(program)
    return Instrumented(replace(program, sources=sources), {}, {}, warnings)
