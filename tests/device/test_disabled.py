"""The build of `etwire flash --disabled`, against names that are read from the real package."""

import inspect
import json
import re
from importlib import import_module

import pytest

import etwire
from etwire_host.boards.package import package_sources
from etwire_host.core.resources import DEVICE_PACKAGE
from support import DATA, REPO, replay
from support.interpreters import CPYTHON, UNIX

FILES = {f"etwire/{name}": path.read_bytes() for name, path in package_sources(True).items()}


def public_modules():
    """Those that the package's __init__ imports from, and those that a doc or an example names."""
    named = set(
        re.findall(r"from \.(?: import )?(\w+)", (DEVICE_PACKAGE / "__init__.py").read_text())
    )
    for path in (*REPO.glob("docs/*.md"), *REPO.glob("device/examples/*.py")):
        named.update(re.findall(r"\betwire\.(?!probe)([a-z]\w*)", path.read_text()))
    return sorted(name for name in named if (DEVICE_PACKAGE / f"{name}.py").is_file())


def parameters(thing):
    found = inspect.signature(thing).parameters.values()
    return [
        [each.name, repr(each.default)] for each in found if each.kind == each.POSITIONAL_OR_KEYWORD
    ]


def public_names():
    """Each dotted name, with its parameters if it can be called."""
    exported = re.findall(r"import (\w+) as \1", (DEVICE_PACKAGE / "__init__.py").read_text())
    things = {f"etwire.{name}": getattr(etwire, name) for name in (*exported, "default_tracer")}
    for module in map(import_module, (f"etwire.{name}" for name in public_modules())):
        for name, thing in vars(module).items():
            home = getattr(thing, "__module__", "")
            is_assigned = re.search(rf"^{name} = ", inspect.getsource(module), re.MULTILINE)
            if name[0] != "_" and (home == module.__name__ or is_assigned):
                things[f"{module.__name__}.{name}"] = thing
    for path, kind in list(things.items()):
        if inspect.isclass(kind) and not issubclass(kind, Exception):
            things |= {
                f"{path}.{name}": getattr(kind, name) for name in dir(kind) if name[0] != "_"
            }
    return {
        path: parameters(thing) if inspect.isfunction(thing) or _is_made_by_users(thing) else None
        for path, thing in things.items()
    }


def _is_made_by_users(thing):
    made_for_them = ("Match", "Pattern", "Span", "Track")
    return (
        inspect.isclass(thing)
        and inspect.isfunction(thing.__init__)
        and thing.__name__ not in made_for_them
    )


def test_every_public_name_exists(any_python):
    names = public_names()
    assert {"etwire.Tracer.span", "etwire.hooks.event_tracer_enabled"} <= set(names)
    program = f"""
        import etwire, json
        missing = []
        for name in {sorted(names)!r}:
            try:
                eval(name)
            except AttributeError:
                missing.append(name)
        print(json.dumps([missing, etwire.__version__, etwire.hooks.event_tracer_enabled()]))
    """
    assert any_python.result(program, FILES, libraries=()) == [[], etwire.__version__, False]


@pytest.mark.parametrize("module", public_modules())
def test_every_public_module_imports_first(module, micropython):
    program = f"from etwire.{module} import *\nimport etwire.{module}\nprint(1)"
    assert micropython.result(program, FILES, libraries=()) == 1


def test_arguments_keep_their_names_and_defaults():
    wanted = {name: names for name, names in public_names().items() if names is not None}
    program = f"import etwire, inspect, json\n{inspect.getsource(parameters)}\n"
    program += f"print(json.dumps({{name: parameters(eval(name)) for name in {list(wanted)!r}}}))"
    assert CPYTHON.result(program, FILES, libraries=()) == wanted


def test_the_golden_calls_send_nothing(micropython):
    ((stream, results),) = replay.split(micropython.run(replay.golden_program(), FILES, ()))
    assert stream == b"" and len(results) == len(replay.golden_calls())
    assert "error" not in json.dumps(results)


def test_it_keeps_results_and_exceptions_and_allocates_nothing():
    program = """
        import etwire, micropython
        tracer = etwire.default_tracer(buffer_size=128)
        span, double = tracer.span("a"), tracer.profile("b")(lambda x: 2 * x)
        def work():
            with span:
                tracer.log_profiling_delegate("c", -1, tracer.clock.read(), 1)
                return double(21)
        before = allocated = 0
        before = micropython.mem_total()
        work()
        allocated = micropython.mem_total() - before
        try:
            with tracer, span:
                1 / 0
        except ZeroDivisionError:
            print([work(), allocated])
    """
    assert UNIX.result(program, FILES, libraries=()) == [42, 0]


@pytest.mark.parametrize("name", ["calls", "generators", "tasks"])
def test_instrumented_code_runs_as_if_it_were_plain(name, etwire_command, tmp_path):
    plain = (DATA / "programs" / f"{name}.py").read_text("utf-8")
    (tmp_path / "main.py").write_text(plain, "utf-8")
    assert etwire_command("instrument", tmp_path / "main.py", "-o", tmp_path / "out")[0] == 0
    probed = {path.name: path.read_bytes() for path in (tmp_path / "out").glob("*.py")}
    assert b"_etw_" in probed["main.py"]
    printed = UNIX.run("", FILES | probed, libraries=()), UNIX.run("", {"main.py": plain})
    assert len({re.sub(rb"line \d+", b"", each) for each in printed}) == 1


@pytest.mark.parametrize("flags", [[], ["--memory"]], ids=["time", "memory"])
def test_inline_probes_run_as_if_they_were_plain(flags, etwire_command, tmp_path):
    plain = (DATA / "programs" / "generators.py").read_text("utf-8")
    (tmp_path / "code.py").write_text(plain, "utf-8")
    arguments = tmp_path / "code.py", "-o", tmp_path / "out", "--mode", "totals", *flags
    assert etwire_command("instrument", *arguments)[0] == 0
    probed = {path.name: path.read_bytes() for path in (tmp_path / "out").glob("*.py")}
    probed["main.py"] = probed.pop("code.py")
    assert b"_etw_enter" in probed["main.py"]
    assert UNIX.run("", FILES | probed, libraries=()) == UNIX.run("", {"main.py": plain})


def test_a_copy_of_version_0_1_runs_as_if_it_were_plain():
    copy = DATA / "instrumented-0.1" / "copy"
    probed = {path.name: path.read_bytes() for path in copy.glob("*.py")}
    assert UNIX.run("", FILES | probed, libraries=()) == b"15 caught\n"
