"""Writes the code around each rewritten module's body, and the module that starts the probes."""

import ast
import re
import zlib
from collections.abc import Iterable

from ...model.sites import Site
from ..watching import with_watched_probes
from .forms import Choice
from .rewriter import Plan, Rewriter
from .syntax import is_docstring
from .text import NewText

PROBES_MODULE = "_etwire_probes"
PROBES_PATH = f"{PROBES_MODULE}.py"
# What the board's module probe_start offers, and the fact that has it load each optional one.
_OFFERED = {
    **dict.fromkeys(("probe", "send", "before_sleep", "enter", "end", "now", "stack", "calls"), ""),
    **dict.fromkeys(("hand_over", "inherit", "pause", "resume"), "HAS_DELEGATION"),
    **dict.fromkeys(("watch_loop", "end_loop"), "HAS_TASKS"),
    **dict.fromkeys(("begin_script", "end_script"), ""),
    **dict.fromkeys(("watched", "enter_watched", "leaf_watched", "end_watched"), ""),
    "weigh": "HAS_IMPORTS",
    "before_reset": "HAS_RESETS",
}
_OFFERED_NAME = re.compile(rf"\b_etw_({'|'.join(_OFFERED)})\b")
# A program that looks at its own globals, or hooks its imports, finds the probes in `builtins`.
_HIDING = """\
_etw_tokens = {{}}
_etw_unhidden = {{{probes}}}
try:
    import builtins
    for name in _etw_unhidden:
        setattr(builtins, name, _etw_unhidden[name])
    _etw_unhidden = {{}}
except AttributeError:  # This firmware's builtins are fixed.
    pass
"""
_PROBES_HERE = "\0probes\0"
_LONGEST_NAME = 96  # bytes: what the board's tracer sends of a name


def rewrite_module(
    text: str,
    tree: ast.Module,
    package: str,
    plan: Plan,
    top_level: Choice,
    standalone: bool,
    memory: bool,
) -> tuple[str, list[int]] | None:
    """The new text and each line's origin, or None if the module needs no probes."""
    output = NewText(marks_lines=standalone)
    rewriter = Rewriter(text, tree, package, plan, output)
    opening = _opening(tree.body)
    for statement in opening:
        output.copy(ast.get_source_segment(text, statement) or "", statement.lineno)
    body = tree.body[len(opening) :]
    if plan.survey.is_introspective:
        output.add("try: _etw_tokens", 1)
        imported = f"__import__({PROBES_MODULE!r}, None, None, (), 0)"
        output.add(f"except NameError: globals().update({imported}._etw_unhidden)", 1)
    else:
        output.add(f"from {PROBES_MODULE} import {_PROBES_HERE}", 1)
    if standalone and top_level.site == 0:
        _write_script(rewriter, output, body, top_level, plan)
    else:
        rewriter.write_top_level(body, top_level)
    new = with_watched_probes(str(output)) if memory else str(output)
    used = [f"_etw_{name}" for name in used_names(new)]
    return (new.replace(_PROBES_HERE, ", ".join(used)), output.origins) if used else None


def used_names(text: str) -> list[str]:
    """The names of probe_start that a rewritten text calls."""
    return sorted(set(_OFFERED_NAME.findall(text)))


def facts_of_use(used: list[str]) -> dict[str, object]:
    needed = {_OFFERED[name] for name in used}
    return {fact: fact in needed for fact in _OFFERED.values() if fact}


def _opening(body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements that must stay first."""
    count = int(bool(body) and is_docstring(body[0]))
    while count < len(body) and getattr(body[count], "module", None) == "__future__":
        count += 1
    return body[:count]


def _write_script(
    rewriter: Rewriter, output: NewText, body: list[ast.stmt], top_level: Choice, plan: Plan
) -> None:
    """With no host to do it, the main script tells the profiler how it ended."""
    last = body[-1].end_lineno or 1 if body else 1
    lingers = plan.survey.has_callbacks or plan.survey.has_threads
    output.add("try:", 1)
    output.depth += 1
    output.add("_etw_begin_script()", 1)
    rewriter.write_top_level(body, top_level)
    output.depth -= 1
    output.add("except BaseException as _etw_error:", last)
    output.add("    _etw_end_script(_etw_error, False)", last)
    output.add("    raise", last)
    output.add(f"_etw_end_script(None, {lingers})", last)


def linked_entry(used: list[str], is_hidden: bool) -> str:
    """The module that starts the probes, for the linker."""
    imports = (f"from etwire.profiler.probe_start import {name} as _etw_{name}\n" for name in used)
    return f"from etwire.profiler import probe_start\n{''.join(imports)}{_hiding(used, is_hidden)}"


def copy_entry(used: list[str], is_hidden: bool, facts: dict[str, object]) -> str:
    """The module that starts the probes from the package on the board."""
    arguments = "".join(f"    {name}={value!r},\n" for name, value in facts.items())
    return (
        "# Written by etwire: this starts the profiler for the program beside it.\n"
        "from etwire.profiler.probe_copy import start\n\n"
        f"start(\n    globals(),\n    {tuple(used)!r},\n{arguments})\ndel start\n"
        f"{_hiding(used, is_hidden)}"
    )


def _hiding(used: list[str], is_hidden: bool) -> str:
    probes = ", ".join(f"'_etw_{name}': _etw_{name}" for name in (*used, "tokens"))
    return _HIDING.format(probes=probes) * is_hidden


def site_names(sites: Iterable[Site]) -> bytes:
    """For a board that must name the sites itself."""
    shortened = (site._replace(name=_shortened(site.name)) for site in sites)
    return "".join(f"{site.encode()}\n" for site in shortened).encode()


def _shortened(name: str) -> str:
    data = name.encode()
    if len(data) <= _LONGEST_NAME:
        return name
    head = f"{zlib.crc32(data) & 0xFFFF:04x}..."  # keeps two long names apart
    return head + data[len(head) - _LONGEST_NAME :].decode(errors="ignore")
