"""The host side of etwire: capture, decode, filter and analyse traces.

Names load on first use, so that `etwire --help` does not wait for NumPy.
"""

import _signal  # Unlike `signal`, it is loaded already.
import sys

# These are the command's first lines. Until it has set up its own handler, and once it is done,
# Ctrl-C ends it without a traceback. A program that imports the library keeps its handler.
_script = "".join(sys.argv[:1]).replace("\\", "/").rpartition("/")[2]
if _script == "-m":
    _script = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
_is_command = _script in ("etwire", "etwire.exe", __name__)
if _is_command and _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)

TYPE_CHECKING = False  # Type checkers go by the name, so `typing` need not be imported.
if TYPE_CHECKING:
    from .analysis.call_graph import CallGraph as CallGraph
    from .analysis.compare import compare as compare
    from .analysis.diff import diff as diff
    from .boards.discovery import find_boards as find_boards
    from .boards.flashing import flash as flash
    from .core.errors import EtwireError as EtwireError
    from .core.options import Options as Options
    from .export.writing import export_trace as export_trace
    from .formats.delegate_map import DelegateMappingBuilder as DelegateMappingBuilder
    from .formats.etdump.writer import write_etdump as write_etdump
    from .formats.loading import load as load
    from .link.capture import capture as capture
    from .link.control import Control as Control
    from .link.demo import run_demo as run_demo
    from .link.deployment import deploy as deploy
    from .link.deployment import fetch_log as fetch_log
    from .link.deployment import restore as restore
    from .link.profile import profile_program as profile_program
    from .link.run import run_program as run_program
    from .link.watcher import Watcher as Watcher
    from .model.filtering import Filter as Filter
    from .model.selection import Selection as Selection
    from .model.trace import Trace as Trace
    from .program.instrument.build import instrument_program as instrument_program
    from .program.program import load_program as load_program
    from .report.forms import Report as Report
    from .wire.decoder import Decoder as Decoder

_HOME_OF = {
    "CallGraph": "analysis.call_graph",
    "capture": "link.capture",
    "compare": "analysis.compare",
    "Control": "link.control",
    "Decoder": "wire.decoder",
    "DelegateMappingBuilder": "formats.delegate_map",
    "deploy": "link.deployment",
    "diff": "analysis.diff",
    "EtwireError": "core.errors",
    "export_trace": "export.writing",
    "fetch_log": "link.deployment",
    "Filter": "model.filtering",
    "find_boards": "boards.discovery",
    "flash": "boards.flashing",
    "instrument_program": "program.instrument.build",
    "load": "formats.loading",
    "load_program": "program.program",
    "Options": "core.options",
    "profile_program": "link.profile",
    "Report": "report.forms",
    "restore": "link.deployment",
    "run_demo": "link.demo",
    "run_program": "link.run",
    "Selection": "model.selection",
    "Trace": "model.trace",
    "Watcher": "link.watcher",
    "write_etdump": "formats.etdump.writer",
}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOME_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
