"""The core's state and its shared numbers each have one definition."""

import ast
import re
from collections import defaultdict

import pytest

import etwire
from etwire import scalar_type, tensor, wire
from etwire.state import State, TracerState
from support import REPO

PACKAGE = REPO / "device" / "etwire"
CORE = [path for path in PACKAGE.glob("*.py") if not re.match(r"probe|ure|_regex|_file", path.name)]


def constants(path):
    found = re.findall(r"(?m)^_?([A-Z]\w*) = const\((-?\w+)\)", path.read_text("utf-8"))
    return {name: int(value, 0) for name, value in found}


def test_a_number_that_modules_share_is_the_one_in_wire():
    users = defaultdict(list)
    for path in CORE:
        for name, value in constants(path).items():
            users[name].append(path.name)
            assert getattr(wire, name, value) == value, f"{name} in {path.name}"
    assert len(users["BIAS"]) > 3
    assert [name for name, files in users.items() if files[1:] and not hasattr(wire, name)] == []


def test_tensors_have_the_scalar_types_sizes():
    assert tensor._ITEM_SIZES == scalar_type.ITEM_SIZES


def test_no_two_of_vipers_words_overlap():
    source = (PACKAGE / "_fast.py").read_text("utf-8")
    words = source[source.index("_MODE = ") : source.index("# An open span on the stack")]
    places = [int(place) for place in re.findall(r"(?m)^_\w+ = const\((\d+)\)", words)]
    assert places == list(range(len(places))) and len(places) > 10


@pytest.mark.parametrize("may_allocate", [False, True])
def test_every_attribute_of_a_log_is_declared(may_allocate):
    class Discard:
        def write(self, data):
            pass

    with etwire.Tracer(Discard(), may_allocate=may_allocate) as tracer:
        track = tracer.track("other")
        tracer.set_event_filter(exclude="b")
        for each in (tracer, track):
            each.end_profiling(each.start_profiling("a", 0, 1))
            each.log_evalue(etwire.Tensor(bytes(200), 0, (200,)))
    small = etwire.SpanTracer(Discard(), may_allocate=may_allocate)
    assert {*vars(small._log), "delegate_id"} == set(State.__annotations__)
    assert {*vars(tracer._log), *vars(track._log), "delegate_id"} == {
        *State.__annotations__,
        *TracerState.__annotations__,
    }


@pytest.mark.parametrize(
    "module",
    [
        *("spans", "tracer", "track", "outlet", "extension", "hooks", "ure", "filter", "tensor"),
        *("recorder", "sinks", "clock", "control"),
    ],
)
def test_every_public_function_has_a_docstring(module):
    tree = ast.parse((PACKAGE / f"{module}.py").read_text("utf-8"))
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    public = [node for node in functions if not node.name.startswith("_")]
    assert public and [node.name for node in public if not ast.get_docstring(node)] == []
