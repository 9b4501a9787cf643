"""The sizes of call frames that are read from compiled code, against the allocator's own count."""

from etwire_host.program.heap_frames import heap_frames
from support.interpreters import UNIX

TEXT = f"""\
CONSTANTS = ("é", b"b", 1.5, 10**30, (None, ...))
def _etw_in(site):
    return site
def small():
    token = _etw_in(3)
def wide():
    token = _etw_in(70)
    {" = ".join(f"v{number}" for number in range(40))} = 0
class Outer:
    def guarded():
        token = _etw_in(300)
        a = b = c = d = e = 0
        try:
            try:
                pass
            finally:
                pass
        finally:
            pass
def lazy():
    token = _etw_in(5)
    {" = ".join(f"v{number}" for number in range(40))} = 0
    yield
"""


def test_a_frame_takes_the_blocks_that_the_allocator_counts():
    program = """
        import uctypes, app
        from etwire.profiler import allocator
        counter = uctypes.struct(allocator.counter(), {"blocks": uctypes.UINT32})
        def blocks(function):
            before = counter.blocks
            function()
            return counter.blocks - before
        print([blocks(function) for function in (app.small, app.wide, app.Outer.guarded)])
    """
    small, wide, guarded = UNIX.result(program, {"app.py": TEXT})
    assert small == 0 < guarded < wide
    assert heap_frames(TEXT) == {70: wide, 300: guarded}


def test_a_text_with_native_code_gives_no_sizes():
    assert heap_frames(f"{TEXT}@micropython.viper\ndef quick():\n    pass\n") == {}
