"""Writes the code around each rewritten module's body, and the module that starts the probes."""

import ast
import re
import zlib

from ...model.sites import Site
from .forms import Choice
from .rewriter import Plan, Rewriter
from .syntax import is_docstring
from .text import NewText

PROBES_MODULE = "_etwire_probes"
PROBES_PATH = f"{PROBES_MODULE}.py"
_PROBE_NAMES = re.compile(
    r"\b_etw(?:_(?:probe|enter|end|now|pop|calls|imports|resets|tasks|delegation|deployed|tokens))?\b"
)
_PROBES_HERE = "\0probes\0"
_LONGEST_NAME = 96  # bytes: what the board's tracer sends of a name


def rewrite_module(
    text: str, tree: ast.Module, package: str, plan: Plan, top_level: Choice, standalone: bool
) -> tuple[str, list[int]] | None:
    """The new text and each line's origin, or None if the module needs no probes."""
    output = NewText(marks_lines=standalone)
    rewriter = Rewriter(text, tree, package, plan, output)
    opening = _opening(tree.body)
    for statement in opening:
        output.copy(ast.get_source_segment(text, statement) or "", statement.lineno)
    body = tree.body[len(opening) :]
    if plan.survey.is_introspective:
        output.add("try: _etw", 1)
        imported = f"__import__({PROBES_MODULE!r}, None, None, (), 0)"
        output.add(f"except NameError: globals().update({imported}.not_in_builtins)", 1)
    else:
        output.add(f"from {PROBES_MODULE} import {_PROBES_HERE}", 1)
    if standalone and top_level.site == 0:
        _write_script(rewriter, output, body, top_level, plan)
    else:
        rewriter.write_top_level(body, top_level)
    new = str(output)
    used = sorted(set(_PROBE_NAMES.findall(new.replace("try: _etw\n", ""))))
    return (new.replace(_PROBES_HERE, ", ".join(used)), output.origins) if used else None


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
    output.add("_etw_deployed.begin_script()", 1)
    rewriter.write_top_level(body, top_level)
    output.depth -= 1
    output.add("except BaseException as _etw_error:", last)
    output.add("    _etw_deployed.end_script(_etw_error, False)", last)
    output.add("    raise", last)
    output.add(f"_etw_deployed.end_script(None, {lingers})", last)


def probes_module(sites: list[Site], **settings: object) -> str:
    """`sites` is empty unless the board must name them itself."""
    if sites:
        shortened = (site._replace(name=_shortened(site.name)) for site in sites)
        settings["names"] = "".join(f"{site.encode()}\n" for site in shortened).encode()
    arguments = "".join(f"    {name}={value!r},\n" for name, value in settings.items())
    return (
        "# Written by etwire: this starts the profiler for the program beside it.\n"
        "from etwire.profiler.probe_setup import start\n\n"
        f"start(\n    globals(),\n{arguments})\ndel start\n"
    )


def _shortened(name: str) -> str:
    data = name.encode()
    if len(data) <= _LONGEST_NAME:
        return name
    head = f"{zlib.crc32(data) & 0xFFFF:04x}..."  # keeps two long names apart
    return head + data[len(head) - _LONGEST_NAME :].decode(errors="ignore")
