"""The probes of one module: its functions', and those of its own statements."""

import ast

from .function_probes import FunctionProbes, add_catch_probes, drop_docstring, guard_with
from .layout import Layout
from .placement import NoPlace, Placer, Probe
from .survey import Function, Quietness, Survey
from .syntax import Compound, Def, Definition, With, blocks, is_docstring, statements

PROBES_MODULE = "_etwire_probes"


class ModuleProbes:
    def __init__(self, text: str, tree: ast.Module, index: int, survey: Survey) -> None:
        """The main script has index 0."""
        self._layout = Layout(text)
        self._placer = Placer(self._layout)
        self._tree, self._index, self._survey = tree, index, survey
        self._is_quiet = Quietness(tree)
        self._bind = Probe(f'__import__("{PROBES_MODULE}").bind', f"globals(), {index}", true=True)
        self._bound_by = 0  # the line by which the probes are surely in place
        self.unplaced: list[Function] = []

    def rewrite(self, functions: list[Function], ends_stream: bool) -> str:
        self._mark_movable_lines()
        covered_from = self._enclose_main() if ends_stream else None
        uncovered = self._tree.body[:covered_from]
        is_bound = covered_from is not None and all(map(self._is_quiet, uncovered))
        bound_at = 0 if is_bound else self._add_binding()
        probes = []
        for function in functions:
            drop_docstring(self._placer, function)
            setup = self._bind.then if function.node.lineno < bound_at else ""
            probes.append(FunctionProbes(function, self._placer, self._survey, setup))
        for each in probes:
            each.enclose_if_needed()
        for each in reversed(probes):
            try:
                each.finish()
            except NoPlace:
                self.unplaced.append(each.function)
        self._add_catch_probes()
        if ends_stream:
            self._guard_each(uncovered, "_etw_end_if_raised")
        if ends_stream and covered_from is None:
            self._layout.add_line(len(self._layout.lines) - 1, -1, "_etw_end()")
        return self._layout.render()

    def _mark_movable_lines(self) -> None:
        layout = self._layout
        for node in ast.walk(self._tree):
            if isinstance(node, Definition) and self._is_quiet(node):
                past = layout.index(layout.colon_before(node.body)) + 1
                if isinstance(node, ast.ClassDef) and is_docstring(node.body[0]):
                    past = layout.last_index(node.body[0]) + 1
                for line in layout.lines[layout.first_index(node) : past]:
                    line.can_move = isinstance(node, Def) or layout.begins_line(node.body[0])

    def _add_binding(self) -> int:
        """Gives the line before which a function may be called with no probes in place yet."""
        body = [each for each in self._tree.body if not self._is_preamble(each)]
        try:
            first = self._placer.at_start(body, self._bind)
        except NoPlace:
            self._layout.add_line(len(self._layout.lines) - 1, -1, str(self._bind))
            first = None
        self._bound_by = first.end_lineno or 0 if first else 0
        earlier = body[: body.index(first)] if first else body
        if all(map(self._is_quiet, earlier)):
            return 0
        return first.lineno if first else 1 << 30

    def _is_preamble(self, statement: ast.stmt) -> bool:
        is_first_docstring = statement is self._tree.body[0] and is_docstring(statement)
        return is_first_docstring or getattr(statement, "module", None) == "__future__"

    def _add_catch_probes(self) -> None:
        own = f"_etw_modules[{self._index}]"
        settle = Probe(f"{own}.resume")
        add_catch_probes(self._placer, self._tree.body, settle, settle)
        for statement in statements(self._tree.body):
            if isinstance(statement, ast.With) and self._survey.has_own_managers:
                guard_with(self._placer, statement, own)

    # The stream ends with the main script, however that ends.

    def _enclose_main(self) -> int | None:
        """Put the script in a `with` from its first spare line on. Gives that statement's index."""
        layout, body = self._layout, self._tree.body
        if any(getattr(each, "module", None) == "__future__" for each in body):
            return None
        for place, statement in enumerate(body):
            index = layout.first_index(statement)
            header = f"with {self._bind.then}_etw_main:"
            if layout.begins_line(statement) and layout.add_line(index, index, header, 1):
                layout.indent(index, len(layout.lines) - 1)
                return place
        return None

    def _guard_each(self, block: list[ast.stmt], manager: str) -> None:
        """Where no line is spare, each line of simple statements gets a `with` of its own."""
        layout = self._layout
        for statement in block:
            if isinstance(statement, Compound):
                for inner in blocks(statement):
                    goes_on = _may_run_more(statement, inner)
                    self._guard_each(inner, "_etw_flush_if_raised" if goes_on else manager)
            elif layout.begins_line(statement) and not self._is_preamble(statement):
                line = layout.lines[layout.first_index(statement)]
                is_alone = layout.end(statement) == line.end
                if not (is_alone and self._is_quiet(statement)):
                    setup = self._bind.then if statement.lineno <= self._bound_by else ""
                    layout.guard(line, f"with {setup}{manager}:")


def _may_run_more(statement: ast.stmt, block: list[ast.stmt]) -> bool:
    """Whether the statement has code that runs after an exception from this block of it."""
    if isinstance(statement, ast.Try):
        has_cleanup = bool(statement.finalbody) and block is not statement.finalbody
        return has_cleanup or block is statement.body
    return isinstance(statement, With)
