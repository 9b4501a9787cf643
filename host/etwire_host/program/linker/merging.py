"""Chooses the modules to merge, and turns the references between modules into globals.

A module is merged if imports at the top level lead to it, and its object is never needed. Any
other module stays separate, and reaches the merged ones through an import of the whole.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .scopes import bare, bound_by, is_global, names_in, qualify, rename
from .simplifying import simplified

PUBLIC = "_etw"  # A global whose name starts so is for the program, and keeps that name.
_PACKAGE = "etwire.profiler"
_CAUSE = "etwire._cause"  # It is linked too, so that the package itself need not be loaded.
_SPINE = "__init__"
_ENTRY = "<entry>"


@dataclass
class Unit:
    """A module as the board gets it."""

    name: str
    body: list[ast.stmt] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)  # its globals
    exposed: set[str] = field(default_factory=set)  # those that are reached by their names


class _Target(NamedTuple):
    module: str
    name: str | None  # None for the module itself


class _Import(ast.stmt):
    """An import from the profiler, of one thing."""

    _fields = ("alias",)

    def __init__(self, variable: str, target: _Target) -> None:
        self.alias, self.target = ast.alias("", variable), target
        self.variable = variable


def merge(name: str, entry: str, facts: Mapping[str, object], folder: Path) -> list[Unit]:
    """The first unit is the merged one. In `a.b` and `from a import b`, `b` may be a global."""
    return _Merger(name, entry, facts, folder).units()


class _Merger:
    def __init__(self, name: str, entry: str, facts: Mapping[str, object], folder: Path) -> None:
        self._facts, self._folder = facts, folder
        self._trees: dict[str, ast.Module] = {}
        self._nodes_of: dict[str, list[ast.AST]] = {}
        self._read(_ENTRY, entry)
        self._nodes = [node for nodes in self._nodes_of.values() for node in nodes]
        self._bindings = Counter(name for node in self._nodes for name in bound_by(node))
        self.aliases = self._static_aliases()
        self._exposed = self._exposed_modules()
        self.merged = self._merged_modules()
        self.main = Unit(name)
        self.unit_of = dict.fromkeys(self.merged, self.main)
        for number, module in enumerate(sorted(self._trees.keys() - self.merged)):
            suffix = f"_{module}" if module in self._exposed else number
            self.unit_of[module] = Unit(f"{PUBLIC}{suffix}")

    def _read(self, module: str, text: str) -> None:
        self._trees[module] = tree = simplified(text, self._facts)
        qualify(tree, module)
        _ImportFinder(self._folder).visit(tree)
        self._nodes_of[module] = list(ast.walk(tree))
        for node in self._nodes_of[module]:
            if isinstance(node, _Import) and (wanted := node.target.module) not in self._trees:
                self._read(wanted, (self._folder / f"{wanted}.py").read_text("utf-8"))

    def _static_aliases(self) -> dict[str, _Target]:
        """The variables that always stand for one thing from another module."""
        targets = defaultdict(list)
        for node in self._nodes:
            if isinstance(node, _Import) and not bare(node.variable).startswith(PUBLIC):
                targets[node.variable].append(node.target)
        return {
            variable: found[0]
            for variable, found in targets.items()
            if len(set(found)) == 1 and len(found) == self._bindings[variable]
        }

    def _exposed_modules(self) -> set[str]:
        """Those whose names may be looked up in ways that cannot be followed."""
        exposed = set()
        owners = {id(node.value) for node in self._nodes if isinstance(node, ast.Attribute)}
        for node in self._nodes:
            if isinstance(node, _Import) and node.variable not in self.aliases:
                exposed |= set() if node.target.name else {node.target.module}
            elif isinstance(node, ast.Name) and id(node) not in owners:
                exposed |= set(filter(None, [self.module_named(node.id)]))
        for module, nodes in self._nodes_of.items():
            if module != _ENTRY and any(map(_exposes_its_module, nodes)):
                exposed.add(module)
        return exposed

    def _merged_modules(self) -> list[str]:
        named = {
            self.module_named(getattr(node.value, "id", ""))
            for node in self._nodes
            if isinstance(node, ast.Attribute) and node.attr == "__name__"
        }
        merged, separate = [_ENTRY], named | self._exposed
        for module in merged:
            for wanted in self._imported_by(module):
                if wanted in merged or wanted in separate:
                    continue
                if any(getattr(node, "id", "") == "__name__" for node in self._nodes_of[wanted]):
                    separate.add(wanted)
                else:
                    merged.append(wanted)
        return merged

    def _imported_by(self, module: str) -> list[str]:
        body = self._trees[module].body
        return [node.target.module for node in body if isinstance(node, _Import)]

    def module_named(self, variable: str) -> str | None:
        target = self.aliases.get(variable)
        return target.module if target and not target.name else None

    def units(self) -> list[Unit]:
        # What the entry starts may need any merged module, so they are all loaded first.
        seen = {_ENTRY}
        for module in self._imported_by(_ENTRY):
            self.main.body += self._spliced(module, seen)
        self.main.body += self._trees[_ENTRY].body
        others = [module for module in self._trees if module not in self.merged]
        for module in others:
            unit = self.unit_of[module]
            whole = ast.Import([ast.alias(self.main.name, f"{module}:<main>")])
            unit.body = [whole, *self._trees[module].body]
        units = [self.main, *(self.unit_of[module] for module in others)]
        for unit, module in zip(units, [_ENTRY, *others], strict=True):
            unit.body = _Resolver(self, module).visit(ast.Module(unit.body, [])).body
            self._share_imports(unit)
        self._list_variables(units)
        return units

    def _spliced(self, module: str, seen: set[str]) -> Iterator[ast.stmt]:
        """A merged module's statements, with those of each import where it would have run."""
        if module in seen:
            return
        seen.add(module)
        for node in self._trees[module].body:
            if isinstance(node, _Import):
                yield from self._spliced(node.target.module, seen)
            if module in self.merged:
                yield node

    def _share_imports(self, unit: Unit) -> None:
        """Modules that import the same thing from the firmware get one global for it."""
        first: dict[tuple[str | None, str], str] = {}
        same = {}
        body: list[ast.stmt] = []
        for node in unit.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                (alias,) = node.names  # `_ImportFinder` has split each import.
                variable, key = alias.asname or "", (getattr(node, "module", None), alias.name)
                is_fixed = self._bindings[variable] == 1 and not bare(variable).startswith(PUBLIC)
                if is_fixed and first.setdefault(key, variable) != variable:
                    same[variable] = first[key]
                    continue
            body.append(node)
        unit.body = body
        for inner in ast.walk(ast.Module(body * bool(same), [])):
            rename(inner, lambda name: same.get(name, name))

    def _list_variables(self, units: list[Unit]) -> None:
        nodes = [node for unit in units for node in ast.walk(ast.Module(unit.body, []))]
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        names = {name for node in nodes for name in names_in(node)}
        for variable in filter(is_global, names | attributes):
            module, _, name = variable.partition(":")
            unit = self.unit_of[module]
            unit.variables.add(variable)
            is_reachable = module in self._exposed and (name[0] not in "_<" or name in attributes)
            if is_reachable or name.startswith((PUBLIC, "__")):
                unit.exposed.add(variable)


def _exposes_its_module(node: ast.AST) -> bool:
    match node:
        case ast.Name("globals") | ast.alias("*"):
            return True
        case ast.Subscript(_, ast.Name("__name__"), ast.Load()):
            return True
    return False


class _ImportFinder(ast.NodeTransformer):
    """Replaces each import from the profiler with `_Import` nodes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def visit_Import(self, node: ast.Import) -> Any:
        if any(a.name.startswith(_PACKAGE) and not a.asname for a in node.names):
            raise ValueError(f"the linker needs `from` or `as` in: import {node.names[0].name}")
        return [self._one(alias.name, alias) or ast.Import([alias]) for alias in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        above = _PACKAGE.split(".")[: 3 - node.level] if node.level else []
        module = ".".join(filter(None, [*above, node.module]))
        return [
            self._one(f"{module}.{alias.name}", alias) or ast.ImportFrom(module, [alias], 0)
            for alias in node.names
        ]

    def _one(self, path: str, alias: ast.alias) -> _Import | None:
        if path.startswith(f"{_CAUSE}."):
            return _Import(alias.asname or "", _Target("../_cause", alias.name))
        if not f"{path}.".startswith(f"{_PACKAGE}."):
            return None
        parts = path.split(".")[2:]
        if not parts or not (self._folder / f"{parts[0]}.py").exists():
            parts.insert(0, _SPINE)
        return _Import(alias.asname or "", _Target(parts[0], parts[1] if parts[1:] else None))


class _Resolver(ast.NodeTransformer):
    """Rewrites one unit's references to other modules."""

    def __init__(self, merger: _Merger, module: str) -> None:
        self._merger, self._module = merger, module
        self._stored: list[set[str]] = []  # for each open function, the globals that it now sets

    def _global(self, module: str, name: str, context: ast.expr_context) -> ast.expr:
        """A global of a merged module."""
        variable = f"{module}:{name}"
        if self._module != _ENTRY:
            return ast.Attribute(ast.Name(f"{self._module}:<main>", ast.Load()), variable, context)
        if self._stored and not isinstance(context, ast.Load):
            self._stored[-1].add(variable)
        return ast.Name(variable, context)

    def _followed(self, target: _Target) -> _Target:
        """A name that a module has itself imported may have no variable there."""
        further = self._merger.aliases.get(f"{target.module}:{target.name}")
        is_gone = further and further.name and further.module in self._merger.merged
        return self._followed(further) if further and is_gone else target

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Any:
        self._stored.append(set())
        self.generic_visit(node)
        stored = self._stored.pop()
        stored -= {name for n in node.body if isinstance(n, ast.Global) for name in n.names}
        node.body[:0] = [ast.Global(sorted(stored))] * bool(stored)
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Name(self, node: ast.Name) -> Any:
        target = self._merger.aliases.get(node.id)
        if target and target.module in self._merger.merged:
            module, name = self._followed(target)
            return self._global(module, str(name), node.ctx)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self._merger.module_named(getattr(node.value, "id", ""))
        if not owner or node.attr.startswith("__"):
            return self.generic_visit(node)
        module, name = self._followed(_Target(owner, node.attr))
        if module in self._merger.merged:
            return self._global(module, str(name), node.ctx)
        return ast.Attribute(node.value, f"{module}:{name}", node.ctx)

    def visit__Import(self, node: _Import) -> Any:
        module, name = self._followed(node.target)
        if module not in self._merger.merged:
            unit = self._merger.unit_of[module].name
            if name:
                return ast.ImportFrom(unit, [ast.alias(f"{module}:{name}", node.variable)], 0)
            return ast.Import([ast.alias(unit, node.variable)])
        if node.variable in self._merger.aliases:
            return None
        value = self._global(module, str(name), ast.Load())
        return ast.Assign([ast.Name(node.variable, ast.Store())], value, lineno=0)
