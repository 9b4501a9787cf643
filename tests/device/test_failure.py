"""How the profiler makes room to explain a MemoryError."""

from support.interpreters import OLDEST


def test_only_the_programs_globals_are_dropped(micropython):
    kept = micropython.result(
        """
        import json, sys
        import _etwire_stand_in, library
        from etwire.profiler import failure

        class FullHeap:
            collect = mem_free = lambda: 0
            mem_alloc = lambda: 1

        def outcome(json=json, modules=(library, _etwire_stand_in)):
            failure.gc = FullHeap
            failure.raised(MemoryError())
            print(json.dumps([module.value for module in modules]))

        sys.modules["usys"] = sys
        sys.modules["machine"] = _etwire_stand_in
        outcome()
        """,
        {"library.py": "value = 1", "_etwire_stand_in.py": "value = 2"},
    )
    assert kept == [1 if micropython is OLDEST else None, 2]  # Its modules have no __dict__.
