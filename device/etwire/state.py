"""The one definition of a tracer's state. Only people and type checkers read it: no board loads it.

_set_up.py gives each attribute its first value, and tests/device/test_layout.py fails if a log has
one that is not declared here.
"""

if False:
    from collections.abc import Callable
    from typing import Any

    from .outlet import Outlet


class State:
    """Of a SpanTracer, a Tracer or a track."""

    # The frame that is being filled.
    words: "Any"  # an array that grows within the room that it was made with, or a _words.Words
    write_word: "Callable[[int], None]"  # its `append`
    record: "Any"  # the words of the record that is being written
    full: int  # at so many words the frame is sent
    capacity: int  # and it has no more than this, but for its status
    empty: int  # up to here it holds nothing worth sending
    tally: int  # This plus the frame's length is the number of events so far.
    head: "list[int]"  # the fields of a HEAD record, as of now
    due: bool  # the frame is to be sent, though it is not full

    # The one writer, and its refusals.
    busy: "Any"  # truthy while a call is writing
    action: "Any"  # what the general path is to run, and its arguments
    name: "Any"
    value: "Any"
    closed: bool
    status: "list[int]"  # the fields of a STATUS record

    # Time, in readings of the fine clock.
    fine: "Callable[[], int]"
    coarse: "Callable[[], int]"
    top: int  # the reading before a wrap
    step: int  # fine ticks in a coarse one
    now: int  # the general path's last reading, which its records bear
    ms: int  # the coarse reading that was taken with it
    wraps: int  # how many came before it
    last: int  # the time of the last record or cell
    opened: int  # the frame's age counts from here
    max_age: int

    # The quick path may run within a window of coarse readings, and start spans up to a serial.
    since: int  # the window's first reading
    window: int  # how long it may be; 0 while every event has to take the general path
    serial: int  # of the newest entry
    limit: int
    start: "Any"  # the quick path's two calls, from the log's class, a _watch.Guard or _fast.Viper
    end: "Any"

    # Open spans, by entry.
    young: "dict[int, int]"  # each one's start, less its key
    take: "Callable[[int, int], int]"  # that table's `pop`
    base: int  # They all began after this reading,
    born: int  # and after so many wraps.
    notes: "dict[int, int]"  # the held spans, and all else about an entry: wire.py has the keys
    free: int  # `max_open`, less the held spans

    # Names.
    keys: "dict[Any, int]"  # each name's number, placed as in an entry
    quick: "dict[Any, int]"  # the same table, or a gate's own, in which a muted name has False
    number: int  # of the name that was admitted last
    max_names: int
    max_name_length: int
    cursor: int  # the place in `keys` of the name that was repeated last
    credit: int  # the characters that may be spent on repeating names
    stream: "Any"  # the BytesIO that copies the bytes of any buffer to `text`

    # Sending. A track has only `text`, for those copies.
    text: bytearray  # the frame's characters
    length: int  # their count
    crc: int  # of those that have been written already
    packer: "Any"  # the module _frames or _base64
    packed: "Any"  # for _base64: the frame's words so far
    outlet: "Outlet"
    boot: int
    sequence: int

    block: int  # the key of the newest block that this track has begun
    bundled: int  # the next block's bundled input index
    others: int  # at the close: the events of all other tracks

    # What the optional parts may replace. Each function takes the log first.
    enter: "Any"  # begins each call of the general path
    leave: "Any"  # ends it
    update: "Any"  # sets `now`, `ms` and `wraps`
    emit: "Any"  # sends the frame
    ending: "Any"  # the general path's action for the end of a span
    wide: "Any"  # None, or ends a span on the quick path if a cell alone cannot hold it
    room: "Any"  # None, or gives a result if the record cannot be added
    delegate_id: "Any"  # a method of a Tracer's log: the id in a detail
    gate: "Any"  # None, or this track's part of the filters
    viper: "Any"  # None, or the _fast.Viper, which is falsy while it holds no words
    services: "list[Any]"  # each is called with a phase, such as that of a send


class TracerState(State):
    """What a Tracer, and a track, has besides."""

    start_delegate: "Any"  # as `start` and `end`
    end_delegate: "Any"
    root: "Any"  # the log itself, unless it is a track's
    tracer: "Any"  # whose log it is
    max_open: int
    ring: "Any"  # a track's
    logs: "list[Any]"  # on a root that has tracks: its own and theirs
    newest: int  # and the key of the block that any of them began last
    clock: "Any"
    chain: int
    handle: int
    instruction: int  # the two as a detail, or 0 for none
    levels: "list[int]"  # the debug level and the profiling level, which all tracks share
    allocators: "list[int]"  # their block, their count, and the names of the first few
    given: "list[Any]"  # two arguments more than `run` can pass, and whether they are unused
    max_metadata: int
    transfer: "Any"  # for _tensor_stream.py: how far the tensor that is being sent has got
    piece: bytearray  # for the same: some of its bytes
    entered: int  # for the same: the reading at which logging it began
