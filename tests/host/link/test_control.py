"""Steering real MicroPython from the host, and the delivery of commands over a bad link."""

import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etwire import control as codes
from etwire_host import Control, Filter, load
from etwire_host.boards.port import open_port
from etwire_host.boards.profiles import profiles
from etwire_host.core.errors import UsageError
from etwire_host.link.outbox import INPUT_BUFFER, Outbox
from etwire_host.wire.checksum import from_each_four
from etwire_host.wire.commands import ANY_BOOT, COMMAND_SIZE, Command, encode_command
from etwire_host.wire.monitor import Monitor
from etwire_host.wire.raw import Ack
from support.interpreters import UNIX
from support.links import ENDLESS, BarePort, Capturing, board_with_package, labels_of, wait_until

EVERY_KIND = """
    import etwire, os, time
    from etwire import hooks
    tracer = etwire.Tracer(max_age_ms=10, buffer_size=2048)
    tracer.enable_control()
    tracer.set_event_tracer_debug_level(2)
    worker = tracer.track("worker")
    tensor = etwire.Tensor(bytes(90), etwire.ScalarType.CHAR, (90,))
    def span(track, name):
        track.end_profiling(track.start_profiling(name))
    while True:
        tracer.create_event_block("Execute")
        tracer.track_allocation(tracer.track_allocator("arena"), 8)
        for handle, name in enumerate(("conv1", "conv2", "pool", "fc", "a", "b", "c", "d"), 1):
            tracer.set_chain_debug_handle(0, handle)
            with hooks.EventTracerProfileOpScope(tracer, "OPERATOR_CALL"):
                span(tracer, name)
            hooks.event_tracer_log_evalue(tracer, tensor)
            tracer.log_intermediate_output_delegate(name, -1, handle)
        tracer.set_chain_debug_handle(-1, 0)
        for id in (-5, 0, 1, 2, 3, 70000, 1 << 29):
            tracer.end_profiling_delegate(tracer.start_profiling_delegate(None, id))
            tracer.log_intermediate_output_delegate(None, id, 1.5)
        for track in (tracer, worker):
            span(track, None)
            span(track, "fc")
            track.counter("conv_heat", 1)
            track.mark("tick")
        if "late" in os.listdir():
            span(tracer, "conv_late")
            span(worker, "pool_late")
        tracer.flush()
        time.sleep_ms(3)
"""


def settle(capturing, control):
    """Until every name so far has been announced, judged and acknowledged, and some runs more."""
    capturing.wait_for_runs(5)
    wait_until(lambda: capturing.latest.is_listening and not control.pending)
    capturing.wait_for_runs(12)


def events_of_a_last_run(trace):
    block = len(trace.blocks) - 4
    labels = np.array(labels_of(trace), object)
    return {
        "spans": sorted(labels[trace.spans.block == block]),
        "values": [
            (v.delegate_name, v.delegate_id, v.handle) for v in trace.values if v.block == block
        ],
        "instants": [
            [trace.names[name] for name in table.name[table.block == block]]
            for table in (trace.counters, trace.marks)
        ],
        "allocations": int((trace.allocations.block == block).sum()),
    }


@pytest.fixture(scope="module")
def unfiltered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unfiltered")
    # A host that came late would not yet know all the names.
    waiting = "\n    while 'late' not in __import__('os').listdir(): pass"
    board = board_with_package(folder, {"main.py": waiting + EVERY_KIND})
    with board, Capturing(folder / "all.etw", board.port) as capturing:
        capturing.wait_for(lambda status: status.is_connected)
        board.write("late", "")
        capturing.wait_for_runs(30)
    return load(folder / "all.etw"), capturing.result.bytes / capturing.result.runs


@pytest.mark.parametrize(
    "chosen",
    [
        Filter(include=[r"conv\w{1,5}"]),
        Filter(exclude=["OPERATOR_CALL", "(?i)POOL.*", "[a-d]|tick"], exclude_ids=[range(-9, 2)]),
        Filter(include=["fc"], include_ids=[range(1, 1 << 40)], exclude_ids=[range(3, 70001)]),
        Filter(include_values=["conv.|fc"], exclude_values=["conv2"]),
    ],
    ids=["include", "exclude", "ids", "values"],
)
def test_a_pushed_filter_equals_the_hosts_and_saves_bytes(tmp_path, unfiltered, chosen):
    whole, bytes_a_run = unfiltered
    expected = events_of_a_last_run(chosen.apply(whole))
    assert expected != events_of_a_last_run(whole) and expected["spans"]
    control, output = Control(chosen), tmp_path / "out.etw"
    board = board_with_package(tmp_path, {"main.py": EVERY_KIND})
    with board, Capturing(output, board.port, control=control) as capturing:
        settle(capturing, control)
        board.write("late", "")
        settle(capturing, control)
        assert events_of_a_last_run(load(output)) == expected
        board.soft_reset()
        capturing.wait_for(lambda status: status.boots == 2)
        settle(capturing, control)
        before = capturing.latest
        capturing.wait_for_runs(20)
    trace, after = load(output), capturing.result
    assert events_of_a_last_run(trace) == expected
    assert (after.bytes - before.bytes) / (after.runs - before.runs) < 0.8 * bytes_a_run
    assert any("filtered at the source" in note for note in trace.notes)


def test_pause_resume_and_levels(tmp_path):
    control, output = Control(), tmp_path / "out.etw"
    board = board_with_package(tmp_path, {"main.py": EVERY_KIND})

    def after(*commands):
        for command in commands:
            command()
        settle(capturing, control)
        return events_of_a_last_run(load(output))

    with board, Capturing(output, board.port, control=control) as capturing:
        whole = after(control.request_names)
        assert after(control.pause) == {
            "spans": [],
            "values": [],
            "instants": [[], []],
            "allocations": 0,
        }
        assert after(control.resume) == whole
        assert len(after(lambda: control.set_debug_level(0))["values"]) == len(whole["values"]) - 8
        assert (
            len(after(lambda: control.set_profiling_level(0))["spans"]) == len(whole["spans"]) - 8
        )
        after(control.dump)
    assert capturing.notices == [
        "the board has no flight recorder to dump: give its Tracer a FlightRecorder"
    ]
    trace = load(output)
    marks = [trace.names[name] for name in trace.marks.name]
    assert [name for name in marks if name != "tick"] == ["etwire: paused", "etwire: resumed"]


def test_a_silent_flight_recorder_is_dumped(tmp_path):
    program = """
        import etwire, time
        tracer = etwire.Tracer(etwire.FlightRecorder(2048), max_age_ms=10)
        tracer.enable_control()
        for run in range(1 << 29):
            tracer.counter("run", run)
            if run == 2000:
                open("full", "w").close()
            time.sleep_ms(run > 2000)
    """
    control, output = Control(insist=True), tmp_path / "out.etw"
    control.dump()
    with board_with_package(tmp_path, {"main.py": program}) as board:
        wait_until((board.root / "full").exists)
        with Capturing(output, board.port, control=control) as capturing:
            capturing.wait_for(lambda status: status.events > 50)
            wait_until(lambda: "run" in load(output).names)
    assert load(output).counters.value.min() > 1000 and not control.pending


def test_nothing_is_sent_to_a_board_that_does_not_listen(tmp_path):
    stream = UNIX.run("import etwire\netwire.Tracer().mark('m')\netwire.default_tracer().close()")
    control = Control(Filter(exclude=["m"]))
    control.pause()
    with BarePort() as port, Capturing(tmp_path / "out.etw", port.name, control=control) as run:
        port.write(stream)
        run.wait_for_end()
        assert port.read() == b""
    assert "until its program calls tracer.enable_control()" in run.notices[-1]


def test_half_a_command_an_echo_and_noise_do_nothing(tmp_path):
    program = ENDLESS.replace("while True", "tracer.enable_control()\n    while True")
    monitor, chance = Monitor(), random.Random(3)
    pause = encode_command(ANY_BOOT, 1, codes.PAUSE)
    with (
        board_with_package(tmp_path, {"main.py": program}) as board,
        open_port(board.port, profiles()["pico"]) as port,
    ):

        def read_until(condition):
            heard = bytearray()

            def step():
                heard.extend(data := port.read(port.in_waiting))
                monitor.feed(data)
                return condition()

            wait_until(step)
            return bytes(heard)

        echo = read_until(lambda: monitor.listener and monitor.runs > 20)
        boot = monitor.listener
        halves = [pause[:end] + b"\r" for end in range(len(pause) - 1)]
        flipped = [pause[:at] + bytes([pause[at] ^ 1]) + pause[at + 1 :] for at in range(21)]
        stale = encode_command(boot.id ^ 1 or 2, 2, codes.PAUSE)
        noise = chance.randbytes(1000).replace(b"\x03", b"")
        port.write(b"".join([*halves, *flipped, stale, echo[-1000:], noise]))
        port.write(pause[:9] + encode_command(boot.id, 77, codes.HELLO))
        read_until(lambda: boot.acks)
        events = monitor.events
        read_until(lambda: monitor.events > events + 30)
    assert [(ack.serial, ack.command) for ack in boot.acks] == [(77, codes.HELLO)]


@given(st.randoms(use_true_random=False), st.sampled_from([0, 0.1, 0.3]))
def test_commands_arrive_in_order_within_the_input_buffer(chance, loss):
    outbox = Outbox(1, itertools.count(1))
    outbox.commands += [Command(codes.VERDICTS, first=number) for number in range(12)]
    faults = random.Random(chance.random())
    buffer, obeyed, frames = [], [], 0
    for step in range(20_000):
        lines = outbox.due(step / 10, frames).split(b"\r")[:-1]
        buffer += [line for line in lines if faults.random() >= loss]
        assert len(buffer) * COMMAND_SIZE <= INPUT_BUFFER
        if faults.random() < 0.2:  # the board is busy the rest of the time
            frames += 1
            for line in buffer:
                number, value = from_each_four(b"00" + line[5:7] + line[9:13])
                obeyed.append(value)
                if faults.random() >= loss:
                    outbox.take_ack(Ack(number, codes.VERDICTS, True, 0, 0, 0))
            buffer = []
        if not outbox.commands:
            break
    assert not outbox.commands
    last_times = list(dict.fromkeys(reversed(obeyed)))[::-1]
    assert last_times == list(range(12))


def test_a_board_that_never_answers_is_sent_one_buffer_at_most():
    outbox = Outbox(ANY_BOOT, itertools.count(1))
    outbox.commands.append(Command(codes.HELLO))
    assert len(b"".join(outbox.due(second, 0) for second in range(100))) == 5 * COMMAND_SIZE


def test_what_a_board_cannot_hold_is_refused():
    Control(Filter(include_ids=[range(2 * n, 2 * n + 1) for n in range(15)]))
    with pytest.raises(UsageError, match="15 separate id ranges"):
        Control(Filter(include_ids=[range(2 * n, 2 * n + 1) for n in range(16)]))
    with pytest.raises(UsageError, match="0, 1 or 2"):
        Control().set_debug_level(3)
