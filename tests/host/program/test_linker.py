"""A linked program does what its readable source does, on each real MicroPython."""

import re
import textwrap

import pytest

from etwire_host.program.linker import link
from support.interpreters import UNIX

_SPINE = """
    LIMIT = 3
    count = 0
    def note(text):
        global count
        count += 1
        print(count, text)
    def never_called():
        print("dead code")
"""
_IMPORT = "from etwire import profiler\n"


@pytest.fixture
def linked(tmp_path):
    def make(entry, facts=None, **modules):
        files = {"__init__": _SPINE, "facts": "IS_FAST = len('a') == 1\nIS_BIG = False"} | modules
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        units = link("_etw_main", textwrap.dedent(entry), facts or {}, tmp_path)
        plain = {f"etwire/profiler/{path.name}": path.read_text() for path in tmp_path.iterdir()}
        plain |= {"etwire/__init__.py": "", "_etw_main.py": textwrap.dedent(entry)}
        return units, plain

    return make


def _printed(interpreter, both, program="import _etw_main"):
    units, plain = both
    output = interpreter.run(program, {f"{name}.py": units[name] for name in units}, libraries=())
    assert output == interpreter.run(program, plain, libraries=())
    return output.decode().split()


def test_modules_merge_and_their_globals_stay_apart(linked, micropython):
    both = linked(
        """
        from etwire import profiler
        from etwire.profiler import first, second
        from etwire.profiler.second import bump as _etw_bump
        first.bump()
        """,
        first="""
        import sys
        from etwire import profiler
        from . import second as other
        count = 10
        def bump():
            other.count += count
            profiler.count = 40
            profiler.note(other.count + len(sys.byteorder))
        """,
        second="""
        import sys
        from . import note
        count = 100
        def bump(): note(count + len(sys.byteorder))
        """,
    )
    program = "from _etw_main import _etw_bump\n_etw_bump()"
    assert _printed(micropython, both, program) == ["41", "116", "42", "116"]
    (text,) = both[0].values()
    assert text.count("import") == 1 and "dead code" not in text
    assert not re.search(" bump\\(|note|second|LIMIT", text)


def test_each_kind_of_scope_keeps_its_meaning(linked, micropython):
    both = linked(
        "from etwire.profiler import scopes\nscopes.run(2, spread=5)",
        scopes="""
        size = 7
        class Box:
            size = size_ = 1
            end = 4
            def measure(self, extra=size_):
                return size + self.size + extra + self.end
        def run(size_, *rest, spread=0, **more):
            total: int = size
            def add(amount=size_):
                nonlocal total
                total += amount
            add()
            squares = [size * size for size in range(size_ + 1) if size]
            later = lambda size=size: size + spread
            try:
                [][0]
            except IndexError as error:
                kind = type(error).__name__
            if (found := len(rest) + len(more)) == 0:
                print(total, sum(squares), later(), kind, found, Box().measure(), f"{total:03}")
        """,
    )
    assert _printed(micropython, both) == ["9", "5", "12", "IndexError", "0", "13", "009"]


def test_facts_choose_modules_and_constants_are_inlined(linked, micropython):
    modules = {
        "chooser": """
        from . import facts, LIMIT
        try:
            from micropython import const
        except ImportError:
            const = int
        if facts.IS_FAST and not facts.IS_BIG:
            from . import fast as core
        else:
            from . import slow as core
        _STEP = const(4 << 2)
        _A, _B = range(2)
        _TOTAL = LIMIT - _STEP + core.SHIFT
        def run(): print(core.name(), _TOTAL, _B)
        """,
        "fast": "SHIFT = 1\ndef name(): return 'fast'",
        "slow": "SHIFT = 2\ndef name(): return 'slow'",
    }
    entry = "from etwire.profiler import chooser\nchooser.run()"
    known = linked(entry, {"IS_FAST": True, "IS_BIG": False}, **modules)
    assert _printed(micropython, known) == ["fast", "-12", "1"]
    (text,) = known[0].values()
    assert "slow" not in text and "-12, 1" in text
    assert _printed(micropython, linked(entry, **modules)) == ["fast", "-12", "1"]


def test_a_module_imported_in_a_function_is_loaded_only_then(linked, micropython):
    both = linked(
        """
        import sys
        from etwire import profiler
        def start():
            profiler.note("before")
            from etwire.profiler import setup
            setup.done = setup.prepare(profiler.LIMIT)
            from etwire.profiler.setup import tell
            del sys.modules[setup.__name__]
            tell()
        def unused():
            from etwire.profiler import spare
        start()
        """,
        setup=_IMPORT + "done = 0\nprofiler.note('loading')\n"
        "def prepare(size):\n profiler.count = size\n return size\n"
        "def tell(): profiler.note(done)",
        spare="print('spare')",
    )
    assert _printed(micropython, both) == ["1", "before", "2", "loading", "4", "3"]
    assert both[0]["_etw_main"].splitlines()[-1].startswith("del ")  # `start` is not needed again.
    assert len(both[0]) == 2 and "loading" not in both[0]["_etw_main"]


def test_set_up_may_use_a_module_that_the_entry_imports_later(linked, micropython):
    entry = """
        def start():
            from etwire.profiler import setup
            setup.run()
        start()
        from etwire.profiler import late
    """
    both = linked(entry, setup="from . import late\ndef run(): print(late.size)", late="size = 5")
    assert _printed(micropython, both) == ["5"]


def test_a_module_that_is_passed_around_keeps_its_names(linked, micropython):
    both = linked(
        """
        from etwire.profiler import stand_in
        for each in [stand_in]:
            each.collect()
            getattr(each, "collect")()
        """,
        stand_in="from . import note as _note\ndef collect(): _note('collected')",
    )
    assert _printed(micropython, both) == ["1", "collected", "2", "collected"]


def test_the_table_of_globals_holds_only_what_stays(linked, micropython):
    both = linked(
        """
        from etwire.profiler import facts, tables
        from etwire.profiler.tables import show as _etw_show
        tables.fill()
        """,
        {"IS_FAST": True},
        tables="""
        from array import array
        from . import facts
        rows = array("b", [1, 2])
        def fill():
            rows[0] = 5
        def show():
            if facts.IS_FAST:
                return print(sum(rows))
            print("slow")
        """,
    )
    assert _printed(micropython, both, "import _etw_main\n_etw_main._etw_show()") == ["7"]
    (text,) = both[0].values()
    names = "import _etw_main\nprint(sum(name[:2] != '__' for name in dir(_etw_main)))"
    assert micropython.run(names, {"_etw_main.py": text}, libraries=()).split() == [b"2"]
    assert "slow" not in text


def test_a_swap_still_needs_no_heap(linked, micropython):
    both = linked(
        "from etwire.profiler import swaps\nprint(swaps.swap(1, 2))",
        swaps="""
        from micropython import heap_lock, heap_unlock
        def swap(first, second):
            heap_lock()
            first, second = second, first + 2
            heap_unlock()
            return first * 10 + second
        """,
    )
    assert _printed(micropython, both) == ["23"]


def test_viper_keeps_its_types(linked):
    both = linked(
        "from etwire.profiler.native import total\nprint(total(b'abc', 3))",
        native="""
        import micropython
        from micropython import const
        _FIRST = const(1)
        @micropython.viper
        def total(data: ptr8, size: int) -> int:
            result = 0
            for index in range(_FIRST, size):
                result += data[index + 0]
            return result
        """,
    )
    assert _printed(UNIX, both) == ["197"]


def test_linked_code_interns_none_of_its_names(linked):
    functions = "".join(
        f"def step_{n}(given_{n}):\n made_{n} = given_{n} + 1\n return step_{n + 1}(made_{n})\n"
        for n in range(60)
    )
    units, _ = linked(
        "from etwire.profiler import steps\nsteps.step_0(0)", steps=functions + "step_60 = abs"
    )
    program = "import micropython\nmicropython.qstr_info(1)\nimport _etw_main\nprint('then')\n"
    files = {f"{name}.py": units[name] for name in units}
    printed = UNIX.run(program + "micropython.qstr_info(1)", files, libraries=()).decode()
    before, after = (set(re.findall(r"Q\((.*)\)", half)) for half in printed.split("\nthen\n"))
    assert before and [name.split("/")[-1] for name in after - before] == ["_etw_main.py"]
