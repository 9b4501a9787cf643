"""Gives variables names that the firmware has in ROM, and writes each unit's text."""

import ast
import itertools
import re
from collections.abc import Iterator, Set
from typing import Any

from ...boards.package import is_native
from .merging import Unit
from .scopes import all_names, bare, is_global, is_local, rename
from .shaking import references

# Every build has the first five lines, and nearly every build the rest. A name that one lacks
# still works there, and takes a few bytes. None of these is a built-in or a keyword.
_IN_ROM = """
    end get key pop sep args copy find join keys main read self send sort step stop clear close
    count index items lower split start strip throw upper value write append extend insert little
    lstrip remove rfind rindex rsplit rstrip update values isalpha isdigit islower isspace isupper
    popitem replace reverse builtins bytecode endswith readinto readline to_bytes from_bytes
    setdefault startswith
    e gc io os pi add cos exp log sin sys tan acos argv asin atan ceil fabs file fmod math modf
    name pack path seek sqrt stat tell time array atan2 chdir errno floor flush frexp isinf isnan
    ldexp mkdir mount rmdir sleep stdin trunc union buffer decode enable encode getcwd getter
    module rename setter stderr stdout struct umount unpack BytesIO closure collect default
    degrees deleter disable discard listdir maxsize modules radians statvfs version StringIO
    calcsize copysign function getvalue ilistdir isfinite issubset iterator mem_free platform
    byteorder dict_view generator isenabled mem_alloc pack_into difference isdisjoint issuperset
    namedtuple unpack_from OrderedDict collections intersection version_info implementation
    EIO EBADF EPERM EACCES EAGAIN EEXIST EINVAL EISDIR ENODEV ENOENT ENOMEM ENOBUFS EALREADY
    ENOTCONN ETIMEDOUT errorcode re sub group search json dump load dumps loads real imag seed
    choice random randint uniform randrange deque popleft center partition rpartition splitlines
    binascii hexlify unhexlify a2b_base64 b2a_base64 cosh sinh tanh acosh asinh atanh erf erfc
    log2 log10 expm1 gamma poll ipoll modify register unregister select ioctl readlines
"""
_SHORT_BLOCK = re.compile(r"(?m)^( *)(\S.*:)\n \1(\S.*[^:\n])$(?!\n \1)")


def write(units: list[Unit]) -> dict[str, str]:
    trees = [_Tidier().visit(ast.Module(unit.body, [])) for unit in units]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    # An argument keeps its name if any call passes one by that name.
    new = {n.arg: bare(n.arg) for n in nodes if isinstance(n, ast.arg) and bare(n.arg) in keywords}
    kept_arguments = set(new.values())
    mentioned = dict.fromkeys(name for node in nodes for name in references(node))
    for unit, tree in zip(units, trees, strict=True):
        new |= {name: bare(name) for name in unit.exposed}
        taken = {name for name in all_names(tree) if not (is_global(name) or is_local(name))}
        free = _names(taken | kept_arguments | set(map(bare, unit.exposed)))
        new |= {name: next(free) for name in mentioned if name in unit.variables - unit.exposed}
    for tree in trees:
        for part in _outermost(tree):
            names = dict.fromkeys(all_names(part))
            free = _names({new.get(name, name) for name in names})
            new |= {name: next(free) for name in names if is_local(name) and name not in new}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            node.attr = new[node.attr] if is_global(node.attr) else node.attr
        elif isinstance(node, ast.alias) and is_global(node.name):
            node.name = new[node.name]
        rename(node, lambda name: new.get(name, name))
    return {unit.name: _text(tree) for unit, tree in zip(units, trees, strict=True)}


def _names(taken: Set[str]) -> Iterator[str]:
    made_up = (f"v{number}" for number in itertools.count())
    return (name for name in itertools.chain(_IN_ROM.split(), made_up) if name not in taken)


def _outermost(scope: ast.Module | ast.ClassDef) -> Iterator[ast.stmt]:
    """Statements that share no local variables."""
    for statement in scope.body:
        if isinstance(statement, ast.ClassDef):
            yield from _outermost(statement)
        else:
            yield statement


class _Tidier(ast.NodeTransformer):
    """Drops bare annotations, and fills the blocks that have become empty."""

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        return None

    def generic_visit(self, node: ast.AST) -> Any:
        super().generic_visit(node)
        if isinstance(node, ast.stmt | ast.ExceptHandler) and getattr(node, "body", None) == []:
            node.body = [ast.Pass()]  # type: ignore[union-attr]
        return node


def _text(tree: ast.Module) -> str:
    """A board that compiles the text itself keeps a table of its lines, so they are few."""
    for node in ast.walk(tree):
        # MicroPython builds a tuple for `a, b = (c, d)`, but not without the parentheses.
        match node:
            case ast.Assign([ast.Tuple([_, _, *_]) as left], ast.Tuple([_, _, *_]) as right):
                node.targets = [ast.Name(ast.unparse(left)[1:-1])]
                node.value = ast.Name(ast.unparse(right)[1:-1])
    text = ast.unparse(ast.fix_missing_locations(tree))
    text = re.sub(r"(?m)^(?:    )+", lambda margin: " " * (len(margin[0]) // 4), text)
    lines = [line for line in text.split("\n") if line]
    if is_native(text):  # Assembly takes one instruction to a line.
        return "\n".join(lines) + "\n"
    joined = []
    for margin, group in itertools.groupby(lines, _margin_if_simple):
        run = list(group)
        joined += [margin + ";".join(map(str.lstrip, run))] if margin else run
    # A block that is now one line goes on the line of its header.
    return _SHORT_BLOCK.sub(r"\1\2\3", "\n".join(joined)) + "\n"


def _margin_if_simple(line: str) -> str:
    statement = line.lstrip()
    return "" if line.endswith(":") or statement[0] == "@" else line.removesuffix(statement)
