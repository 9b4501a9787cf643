"""An instrumented program behaves as it did, on real MicroPython."""

import cProfile
from collections import Counter

import pytest

from etwire_host import CallGraph, EtwireError, Report, load
from etwire_host.program.instrument.build import instrument_program
from etwire_host.program.program import load_program
from support import DATA, REPO
from support.interpreters import CPYTHON, OLDEST, UNIX, WASM32
from support.profiled import (
    PROBING_MODES,
    PROGRAMS,
    calls,
    counts,
    decoded,
    functions,
    instrumented,
    profiled,
    stacks,
)
from support.wine.bridge import run_linux_program

CASES = [
    *((name, on) for name in ("calls", "generators") for on in (UNIX, OLDEST, WASM32, CPYTHON)),
    *(("tracebacks", on) for on in (UNIX, OLDEST, WASM32)),
    *(("emitters", on) for on in (UNIX, OLDEST)),
    ("tasks", UNIX),
]


def source(name):
    return (PROGRAMS / f"{name}.py").read_text("utf-8")


@pytest.fixture(params=PROBING_MODES)
def mode(request):
    return request.param


@pytest.mark.parametrize("lines", [[], [".*"]], ids=["functions", "lines"])
@pytest.mark.parametrize("name, interpreter", CASES, ids=lambda each: getattr(each, "name", each))
def test_prints_the_same_and_every_span_ends(name, interpreter, mode, lines):
    files = {"main.py": source(name)}
    printed, trace = profiled(interpreter, files, mode=mode, lines=lines)
    assert printed == interpreter.run("", files)
    (boot,) = trace.boots
    assert boot.terminated and not (boot.loss or boot.errors or trace.incomplete)
    assert calls(trace) and bool(len(trace.spans)) == (mode == "trace")
    assert not len(CallGraph(trace).crossings)


@pytest.mark.parametrize("lines", [[], [".*"]], ids=["functions", "lines"])
@pytest.mark.parametrize("name", ["calls", "generators", "tracebacks", "tasks"])
def test_inline_probes_print_and_count_the_same(name, lines):
    files = {"main.py": source(name)}
    printed, trace = profiled(UNIX, files, mode="totals", lines=lines, for_circuitpython=True)
    assert printed == UNIX.run("", files) and not trace.boots[0].errors
    plain = calls(profiled(UNIX, files, mode="totals", lines=lines)[1])
    assert calls(trace) == plain or name == "tasks"  # whose counts depend on timing


def test_counts_equal_cprofile(micropython, mode, capsys):
    text = source("calls")
    profile = cProfile.Profile()
    code = compile(text, "main.py", "exec")
    profile.runcall(exec, code, {})
    expected = Counter()
    for entry in profile.getstats():
        if getattr(entry.code, "co_filename", "") == "main.py" and entry.code.co_flags & 1:
            name = entry.code.co_qualname.replace("<locals>.", "")
            expected[name] += entry.callcount * ("<" not in name)
    assert expected["descend"] == 91  # deeper than the tracer and the totals have room for
    trace = profiled(micropython, {"main.py": text}, mode=mode)[1]
    assert calls(trace) == {**+expected, "<module>": 1}
    if mode == "trace":
        assert counts(trace) == {f"main.{name}": count for name, count in (+expected).items()}


def test_calls_nest_as_they_ran():
    text = source("calls").replace("log = []", "import time; log = []")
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


def test_500_elifs(mode):
    branches = "".join(f"    elif x == {n}:\n        return str({n})\n" for n in range(1, 500))
    text = f"def pick(x):\n    if x == 0:\n        return ''\n{branches}print(pick(499))\n"
    printed, trace = profiled(UNIX, {"main.py": text}, mode=mode, lines=[".*"])
    assert printed == b"499\n" and calls(trace)["pick"] == 1


def test_any_layout_is_copied_and_its_lines_are_mapped(mode):
    text = (
        "import sys\n"
        "def f(a: int = {1: 2}[1],  # a colon: here\n      *b) -> 'x: y': a += 1; return (\n"
        "    '''two\n  lines''',\n    a,\n    1 // len(b))\n"
        "if (f  # why: not\n): x = 1; y = \\\n  2\n"
        "else:\n\tif x: pass\n"
        "print(f(1, 2), y)\n"
        "try: f()\nexcept (ZeroDivisionError) as error: sys.print_exception(error)\n"
    )
    expected = UNIX.run("", {"main.py": text})
    assert b"line 7" in expected
    assert profiled(UNIX, {"main.py": text}, mode=mode, lines=[".*"])[0] == expected


def test_a_program_that_lists_its_globals_finds_no_probes(micropython, mode):
    files = {
        "main.py": "import other\ndef f(): pass\nf()\nprint(sorted(dir(other)), sorted(dir()))\n",
        "other.py": "def g(x): return str(x)\nvalue = g(1)\n",
    }
    assert profiled(micropython, files, mode=mode)[0] == micropython.run("", files)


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


def test_functions_that_are_not_chosen_have_no_probes():
    settings = {"functions": [r"main\.(fib|lookup|spin)"], "skip_functions": [".*spin"]}
    result = instrumented({"main.py": source("calls")}, standalone=False, **settings)
    assert sorted(result.names.values()) == ["main.fib", "main.lookup"]
    assert result.program.sources["main.py"].count("= _etw_probe(") == 2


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


@pytest.mark.parametrize("ending", ["1 // 0", "raise SystemExit(3)"])
def test_the_stream_ends_however_the_script_does(tmp_path, mode, ending):
    text = f"import sys\n\ndef f():\n    {ending}\n\nif True:\n    f()\n"
    (tmp_path / "main.py").write_text(text)
    instrument_program(load_program(tmp_path / "main.py"), mode=mode).write(tmp_path / "out")
    plain, probed = (
        run_linux_program(
            UNIX.command(folder, ()),
            cwd=folder,
            env={"MICROPYPATH": f":{REPO / 'device'}", "PYTHONPATH": str(REPO / "device")},
        )
        for folder in (tmp_path, tmp_path / "out")
    )
    assert probed.returncode == plain.returncode
    assert probed.stderr.splitlines()[-1:] == plain.stderr.splitlines()[-1:]
    (tmp_path / "log").write_bytes(probed.stdout)
    trace = load(tmp_path / "log")
    assert trace.boots[0].terminated and calls(trace) == {"<module>": 1, "f": 1}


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


def test_names_recur_for_a_host_that_misses_both_ends(tmp_path, mode):
    text = "import time\ndef f(): time.sleep_ms(100)\nfor i in range(12): f()\n"
    lines = UNIX.run("", instrumented(text, mode=mode).program.sources).splitlines(True)
    (tmp_path / "log").write_bytes(b"".join(lines[len(lines) // 3 : -5]))
    trace = load(tmp_path / "log")
    assert "f" in calls(trace) and set(counts(trace)) <= {"main.f"}


@pytest.mark.parametrize("marker", [b"~P", b"~E"])
def test_a_late_host_loses_nothing_whichever_stream_it_hears_first(marker):
    text = "import time\ndef f(): time.sleep_ms(100)\nfor i in range(8): f()\n"
    output = UNIX.run("", instrumented(text, mode="trace").program.sources)
    (boot,) = decoded(output[output.index(marker, len(output) // 2) :])[1].boots
    assert boot.frames_before_capture == boot.loss.frames > 0


class TestVersion01:
    FOLDER = DATA / "instrumented-0.1"
    SPANS = {"main.total": 1, "main.careful": 1, "main.readings": 6, "sensor.read": 6}

    def test_its_copy_still_runs(self):
        files = {path.name: path.read_bytes() for path in (self.FOLDER / "copy").glob("*.py")}
        printed, trace = decoded(UNIX.run("", files))
        assert printed == b"15 caught\n" and trace.boots[0].terminated and not trace.loss
        assert counts(trace) == counts(load(self.FOLDER / "capture.etw"))
        assert "total readings sensor.read" in stacks(CallGraph(trace))
        assert "main.block" in [row.name for row in Report(trace).blockers]

    def test_its_capture_still_gives_corrected_times(self):
        trace = load(self.FOLDER / "capture.etw")
        assert counts(trace).items() >= self.SPANS.items()
        assert functions(trace)["block"].total_ns > 39e6 and Report(trace).probe_cost.call_ns > 0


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
            "app.steps (a native generator)",
            "2 functions",
        ):
            assert line in told
        assert sorted(p.name for p in (tmp_path / "out").iterdir()) == [
            "_etwire_probes.py",
            "app.py",
        ]
        assert script.read_bytes() == before and len(list(script.parent.iterdir())) == 1

    def test_a_folder_is_copied_with_its_data(self, script, tmp_path, etwire_command):
        (script.parent / "table.bin").write_bytes(b"\0\1")
        arguments = script.parent, "-o", tmp_path / "out", "--mode", "totals"
        assert etwire_command("instrument", *arguments)[0] == 0
        assert (tmp_path / "out" / "table.bin").read_bytes() == b"\0\1"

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
