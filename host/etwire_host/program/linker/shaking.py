"""Inlines constants, and drops the definitions and modules that nothing uses."""

import ast
import copy
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .merging import Unit
from .scopes import bare, bound_by, is_global, names_in, rename
from .simplifying import Function, emitter_of

_LITERAL = (ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Load)
_HARMLESS = (*_LITERAL, ast.Name, ast.List, ast.Dict)


def shake(units: list[Unit]) -> list[Unit]:
    _inline_constants(units)
    units = _without_the_unused(units)
    _drop_unread_globals(units)
    _export_directly(units)
    _delete_after_loading(units)
    return units


def references(node: ast.AST) -> list[str]:
    """The variables that this very node mentions, among them those of other units."""
    foreign = getattr(node, "attr", node.name if isinstance(node, ast.alias) else "")
    return names_in(node) + [foreign] * is_global(foreign)


def _nodes(units: list[Unit]) -> Iterator[ast.AST]:
    return (node for unit in units for node in ast.walk(ast.Module(unit.body, [])))


def _stores(units: list[Unit]) -> Counter[str]:
    """How many places set each variable."""
    stores: Counter[str] = Counter()
    for node in _nodes(units):
        is_store = isinstance(getattr(node, "ctx", None), ast.Store)
        stores.update(references(node) if is_store else bound_by(node))
    return stores


def _inline_constants(units: list[Unit]) -> None:
    """A constant has a name in capitals, and is set once, at the top level, to a literal."""
    stores = _stores(units)
    inliner = _Inliner()
    known = -1
    while known < len(inliner.values):  # One constant may be made of others.
        known = len(inliner.values)
        for statement in (each for unit in units for each in unit.body):
            for name, value in inliner.literals_of(statement):
                if bare(name).isupper() and stores[name] == 1:
                    inliner.values[name] = value
    for unit in units:
        unit.body = inliner.visit(ast.Module(unit.body, [])).body


class _Inliner(ast.NodeTransformer):
    def __init__(self) -> None:
        self.values: dict[str, object] = {}

    def literals_of(self, statement: ast.stmt) -> Iterator[tuple[str, object]]:
        match statement:
            case ast.ImportFrom(_, [ast.alias(name, str(variable))]) if name in self.values:
                yield variable, self.values[name]
            case ast.Assign([ast.Name(name)], value) if (
                bare(name).isupper() and name not in self.values
            ):
                with suppress(ValueError):
                    yield name, self._evaluated(value)
            case ast.Assign([ast.Tuple(targets)], value):
                with suppress(ValueError):
                    names = [getattr(each, "id", "") for each in targets]
                    yield from zip(names, self._evaluated(value), strict=True)

    def _evaluated(self, node: ast.expr) -> Any:
        match node:
            case ast.Call(ast.Name("range"), arguments):
                return tuple(range(*map(self._evaluated, arguments)))
        node = self.visit(copy.deepcopy(node))
        if not all(isinstance(each, _LITERAL) for each in ast.walk(node)):
            raise ValueError("not a literal")
        return eval(ast.unparse(node), {})

    def visit_Name(self, node: ast.Name | ast.Attribute) -> Any:
        name = node.id if isinstance(node, ast.Name) else node.attr
        if name in self.values and isinstance(node.ctx, ast.Load):
            return ast.parse(repr(self.values[name]), mode="eval").body
        return self.generic_visit(node)

    visit_Attribute = visit_Name


def _without_the_unused(units: list[Unit]) -> list[Unit]:
    by_name = {unit.name: unit for unit in units}
    definitions = defaultdict(list)
    for statement in (each for unit in units for each in unit.body):
        for name in _only_defines(statement):
            definitions[name].append(statement)
    used_units, used_names, kept = set(), set(), set()
    waiting: list[Unit | ast.stmt | str] = [units[0]]
    while waiting:
        match item := waiting.pop():
            case Unit() if item.name not in used_units:
                used_units.add(item.name)
                waiting += item.exposed
                waiting += (each for each in item.body if not _only_defines(each))
            case str() if item not in used_names:
                used_names.add(item)
                waiting += definitions[item]
            case ast.stmt() if id(item) not in kept:
                kept.add(id(item))
                for node in ast.walk(item):
                    waiting += references(node)
                    waiting += (by_name[name] for name in _imported(node) if name in by_name)
    for unit in units:
        unit.body = [statement for statement in unit.body if id(statement) in kept]
    return [unit for unit in units if unit.name in used_units]


def _drop_unread_globals(units: list[Unit]) -> None:
    """A global of the main unit that is only ever set, and to plain values, needs no place."""
    targets: dict[ast.AST, ast.AST] = {}
    for node in _nodes(units):
        match node:
            case ast.Assign([ast.Name() | ast.Attribute() as target], ast.Name() | ast.Constant()):
                targets[target] = node
    read = {name for node in _nodes(units) if node not in targets for name in references(node)}
    unread = units[0].variables - units[0].exposed - read
    dead = {node for target, node in targets.items() if unread & {*references(target)}}
    for body in [*(getattr(node, "body", None) for node in _nodes(units))]:
        if isinstance(body, list):  # Among these are the units' own lists.
            body[:] = [statement for statement in body if statement not in dead]


def _export_directly(units: list[Unit]) -> None:
    """Where `exported = variable` would make a second global, the variable takes that name."""
    main, stores = units[0], _stores(units)
    new: dict[str, str] = {}
    for statement in list(main.body):
        match statement:
            case ast.Assign([ast.Name(exported)], ast.Name(name)) if (
                exported in main.exposed
                and name in main.variables - main.exposed - new.keys()
                and stores[name] == stores[exported] == 1
            ):
                new[name] = exported
                main.body.remove(statement)
    for node in _nodes(units):
        rename(node, lambda name: new.get(name, name))
        if isinstance(node, ast.Attribute):
            node.attr = new.get(node.attr, node.attr)


def _delete_after_loading(units: list[Unit]) -> None:
    """What only the main unit's top level uses exists only from its first use to its last.

    That frees its code, and its place in the table of globals, which never shrinks.
    """
    main = units[0]
    needed = set(main.exposed)
    for node in _nodes(units[1:]):
        needed.update(references(node))
    for node in _nodes([main]):
        if isinstance(node, ast.Lambda | Function | ast.GeneratorExp | ast.ClassDef):
            inner = (each for each in ast.walk(node) if each is not node)
            needed.update(name for each in inner for name in references(each))
    users = defaultdict(list)
    for statement in main.body:
        for name in {name for node in ast.walk(statement) for name in references(node)} - needed:
            users[name].append(statement)
    for name, (definition, *uses) in sorted(users.items()):
        is_plain = isinstance(definition, ast.Import | ast.ImportFrom) or (
            isinstance(definition, Function) and not definition.args.defaults
        )
        if uses and is_plain and _only_defines(definition) == [name]:
            main.body.remove(definition)
            main.body.insert(main.body.index(uses[0]), definition)
            if not isinstance(uses[-1], ast.Delete):
                deletion = ast.Delete([ast.Name(name, ast.Del())])
                main.body.insert(main.body.index(uses[-1]) + 1, deletion)


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return [node.module or ""]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _only_defines(statement: ast.stmt) -> list[str]:
    """The globals that a statement sets, if it has no other effect."""
    if isinstance(statement, Function | ast.ClassDef):
        is_compiled = isinstance(statement, Function) and emitter_of(statement)
        return [statement.name] if is_compiled or not statement.decorator_list else []
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return names_in(statement.names[0])
    if isinstance(statement, ast.AnnAssign):
        return names_in(statement.target)
    if isinstance(statement, ast.Assign):
        targets = [each for t in statement.targets for each in getattr(t, "elts", [t])]
        names = [getattr(target, "id", "") for target in targets]
        is_numbering = ast.unparse(statement.value).startswith("range(")
        is_fact = names[0].startswith("facts:")
        is_harmless = all(isinstance(each, _HARMLESS) for each in ast.walk(statement.value))
        return names if all(names) and (is_harmless or is_numbering or is_fact) else []
    return []
