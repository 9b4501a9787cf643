"""An instrumented program behaves as it did, on real MicroPython."""

import cProfile
import subprocess
from collections import Counter

import pytest

from etwire_host import CallGraph, EtwireError, load
from etwire_host.program.instrument.build import instrument_program
from etwire_host.program.program import load_program
from support import REPO
from support.interpreters import CPYTHON, OLDEST, UNIX, WASM32
from support.profiled import PROGRAMS, counts, dense, instrumented, profiled, stacks

STYLES = {
    "spaced": lambda text: text,
    "dense": dense,
    "tabs": lambda text: text.replace("    ", "\t"),
}
CASES = [
    *((name, on) for name in ("calls", "generators") for on in (UNIX, OLDEST, WASM32, CPYTHON)),
    *(("tracebacks", on) for on in (UNIX, OLDEST, WASM32)),
    *(("emitters", on) for on in (UNIX, OLDEST)),
    ("tasks", UNIX),
]


def source(name):
    return (PROGRAMS / f"{name}.py").read_text("utf-8")


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name, interpreter", CASES, ids=lambda each: getattr(each, "name", each))
def test_prints_the_same_and_every_span_ends(name, interpreter, style):
    files = {"main.py": STYLES[style](source(name))}
    printed, trace = profiled(interpreter, files)
    assert printed == interpreter.run("", files)
    (boot,) = trace.boots
    assert boot.terminated and not (boot.loss or boot.errors or trace.incomplete)
    assert boot.facts["late_exits"] == 0
    assert len(trace.spans) and not len(CallGraph(trace).crossings)


@pytest.mark.parametrize("style", ["spaced", "dense"])
def test_counts_equal_cprofile(micropython, style, capsys):
    text = STYLES[style](source("calls"))
    profile = cProfile.Profile()
    code = compile(text, "main.py", "exec")
    profile.runcall(exec, code, {})
    expected = Counter()
    for entry in profile.getstats():
        if getattr(entry.code, "co_filename", "") == "main.py" and entry.code.co_flags & 1:
            name = entry.code.co_qualname.replace("<locals>.", "")
            expected[f"main.{name}"] += entry.callcount * ("<" not in name)
    assert expected["main.descend"] == 91  # deeper than the tracer has entries
    assert counts(profiled(micropython, {"main.py": text})[1]) == +expected


@pytest.mark.parametrize("style", ["spaced", "dense"])
def test_calls_nest_as_they_ran(style):
    text = STYLES[style](source("calls")).replace("log = []", "import time; log = []")
    text = text.replace("log.append(", "time.sleep_us(5); log.append(")
    text = text.replace("nothing(): pass", "nothing(): time.sleep_us(5)")
    found = stacks(CallGraph(profiled(UNIX, {"main.py": text})[1]))
    assert {each for each in found if each.endswith("Lock.__exit__")} == {
        "main locked Lock.__exit__",
        "main ends_locked Lock.__exit__",
    }
    assert {each for each in found if each.endswith("nothing") and "factory" not in each} == {
        "main tally nothing",
        "main total nothing",
        "main cleans_up nothing",
        *(f"main {'retry ' * depth}nothing" for depth in (1, 2, 3, 4)),
    }


def test_packages_star_imports_and_names(micropython):
    folder = PROGRAMS / "project"
    files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.py")}
    printed, trace = profiled(micropython, files)
    assert printed == b"18 ['celsius']\n"
    assert set(counts(trace)) == {
        "main.main",
        "units.celsius",
        "drivers.bus.Bus.transfer",
        "drivers.thermometer.register",
        "drivers.thermometer.Thermometer.__init__",
        "drivers.thermometer.Thermometer.read",
    }


def test_a_function_may_run_before_any_statement_of_the_script(micropython):
    text = "def tag(f):\n return f\n@tag\ndef g(): return 1\n"
    assert counts(profiled(micropython, text)[1]) == {"main.tag": 1}


def test_a_file_as_windows_saves_it(micropython):
    saved = 'def größe(a="é"):\r\n\treturn "ü" + a\r\nprint(größe())'.encode("utf-8-sig")
    printed, trace = profiled(micropython, {"main.py": saved})
    assert (printed.decode(), counts(trace)) == ("üé\n", {"main.größe": 1})


def test_functions_that_are_not_chosen_keep_their_text():
    text = source("calls")
    settings = {"functions": [r"main\.(fib|lookup|spin)"], "skip_functions": [".*spin"]}
    result = instrumented({"main.py": text}, standalone=False, **settings)
    assert sorted(result.names.values()) == ["main.fib", "main.lookup"]
    pairs = zip(text.splitlines(), result.program.sources["main.py"].splitlines(), strict=True)
    in_functions = [old for old, new in pairs if old != new and old.startswith("    ")]
    assert [line.split()[:2] for line in in_functions] == [
        ["from", "micropython"],
        ["const", "="],
        ["return", "n"],
        ["return", '{"a":'],
    ]


def test_an_exception_that_unprobed_code_catches_ends_its_span(micropython):
    _, trace = profiled(
        micropython,
        """
        import time
        def parse(text):
            time.sleep_ms(2)
            return int(text)
        def check(text):
            time.sleep_ms(2)
            raise ValueError(text)
        def pause():
            time.sleep_ms(2)
        def main():
            for action in (parse, check):
                try:
                    action("x")
                except ValueError:
                    pause()
        main()
        """,
        skip_functions=["main.main"],
    )
    assert stacks(CallGraph(trace)) == {"parse", "check", "pause"}


def test_an_exit_that_no_probe_can_see_is_reported(tmp_path, etwire_command):
    text = (
        "def f(x):\n for i in x:\n  1 // i\ndef g():\n try: f([0])\n except Exception: pass\ng()\n"
    )
    result = instrumented("import sys\n" + text, functions=["main.f"])
    (tmp_path / "log").write_bytes(UNIX.run("", result.program.sources))
    assert "1 span ended too late" in etwire_command("report", tmp_path / "log")[1]


@pytest.mark.parametrize("style", ["spaced", "dense"])
@pytest.mark.parametrize("ending", ["1 // 0", "raise SystemExit(3)"])
def test_the_stream_ends_however_the_script_does(tmp_path, style, ending):
    text = f"import sys\n\ndef f():\n    {ending}\n\nif True:\n    f()\n"
    (tmp_path / "main.py").write_text(STYLES[style](text))
    instrument_program(load_program(tmp_path / "main.py")).write(tmp_path / "out")
    plain, probed = (
        subprocess.run(
            UNIX.command(folder, ()),
            cwd=folder,
            env={"MICROPYPATH": f":{REPO / 'device'}"},
            capture_output=True,
        )
        for folder in (tmp_path, tmp_path / "out")
    )
    assert (probed.returncode, probed.stderr) == (plain.returncode, plain.stderr)
    (tmp_path / "log").write_bytes(probed.stdout)
    trace = load(tmp_path / "log")
    assert trace.boots[0].terminated and counts(trace) == {"main.f": 1}


def test_the_program_may_trace_by_hand_too(micropython):
    _, trace = profiled(
        micropython,
        """
        import etwire, time
        def work():
            time.sleep_ms(2)
        def main():
            with etwire.default_tracer().span("by hand"):
                work()
            with etwire.Tracer() as own, own.span("own"):
                work()
        main()
        """,
    )
    assert stacks(CallGraph(trace)) == {
        "main",
        "main by hand",
        "main by hand work",
        "main work",
        "own",
    }


def test_the_program_may_set_up_the_default_tracer(micropython):
    text = """
        import etwire
        def f():
            print(etwire.default_tracer(max_names=5) is etwire.default_tracer())
        f()
        """
    printed, trace = profiled(micropython, text)
    assert (printed, counts(trace)) == (b"True\n", {"main.f": 1})


def test_names_recur_for_a_host_that_misses_both_ends(tmp_path):
    text = "def f(): pass\nfor i in range(6000): f()\n"
    lines = UNIX.run("", instrumented(text).program.sources).splitlines(True)
    (tmp_path / "log").write_bytes(b"".join(lines[5:-5]))
    trace = load(tmp_path / "log")
    assert set(counts(trace)) == {"main.f"} and trace.boots[0].facts["probe_calls"]


class TestCommand:
    @pytest.fixture
    def script(self, tmp_path):
        path = tmp_path / "src" / "app.py"
        path.parent.mkdir()
        assembler = "@micropython.asm_thumb\ndef nop():\n    nop()\n"
        handler = "def on_edge(pin): pass\npin.irq(on_edge, hard=True)\n"
        path.write_text(source("emitters") + assembler + handler)
        return path

    @pytest.mark.parametrize("part", ["", ".."])
    def test_lists_what_it_leaves_alone(self, script, tmp_path, etwire_command, part):
        before = script.read_bytes()
        given = script.parent if part else script
        for _ in range(2):  # it may replace its own output
            status, _, told = etwire_command("instrument", given, "-o", tmp_path / "out")
            assert status == 0
        for line in (
            "app.add (viper)",
            "app.nop (assembler)",
            "app.on_edge (a hard",
            "3 functions",
        ):
            assert line in told
        assert sorted(p.name for p in (tmp_path / "out").iterdir()) == [
            "_etwire_probes.py",
            "app.py",
        ]
        assert script.read_bytes() == before and len(list(script.parent.iterdir())) == 1

    def test_never_replaces_the_users_files(self, script, tmp_path, etwire_command):
        status, _, told = etwire_command("instrument", script, "-o", script.parent, "--force")
        assert status == 1 and "own files" in told
        (tmp_path / "app.py").write_text("mine")
        assert etwire_command("instrument", script, "-o", tmp_path)[0] == 1
        assert (tmp_path / "app.py").read_text() == "mine"

    @pytest.mark.parametrize(
        "flags, status, message",
        [
            (("--functions", "triple"), 1, "whole name"),
            (("--skip-functions", "*x"), 2, "not a glob"),
            (("--max-tasks", "0"), 2, "give 1 to"),
        ],
    )
    def test_bad_flags(self, script, tmp_path, etwire_command, flags, status, message):
        result = etwire_command("instrument", script, "-o", tmp_path / "out", *flags)
        assert result[0] == status and message in result[2]
        assert not (tmp_path / "out").exists()

    def test_refuses_to_instrument_twice(self):
        with pytest.raises(EtwireError, match="instrumented already"):
            instrumented(instrumented("def f(): pass\n").program.sources)


@pytest.mark.parametrize(
    "flags, warning",
    [
        (["--skip-functions", "f"], "'f' matches no function"),
        (["--functions", "app.f", "--functions", "g"], "'g' matches no function"),
        (["--skip-functions", ".*"], "no function has probes"),
        (["--skip-functions", "app.f"], None),
    ],
)
def test_a_choice_that_does_nothing_warns(tmp_path, etwire_command, flags, warning):
    (tmp_path / "app.py").write_text("def f(): pass\ndef g(): pass\n")
    status, _, told = etwire_command(
        "instrument", tmp_path / "app.py", "-o", tmp_path / "o", *flags
    )
    assert status == 0 and (warning in told if warning else "warning" not in told)


@pytest.mark.parametrize("call, warns", [("Tracer", True), ("default_tracer", False)])
def test_a_second_tracer_warns(tmp_path, etwire_command, call, warns):
    (tmp_path / "app.py").write_text(f"import etwire\nt = etwire.{call}()\ndef f(): pass\n")
    status, _, told = etwire_command("instrument", tmp_path / "app.py", "-o", tmp_path / "o")
    assert status == 0 and ("app.py, line 2: this Tracer" in told) == warns
