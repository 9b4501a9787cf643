"""Every number that two modules, or the board and the host, must agree on.

The host imports this module. The board's core does not, as a module's public names cost heap:
it repeats the numbers that it needs as private constants, `_HEAD` for `HEAD`, which the compiler
folds away. tests/device/test_layout.py checks each of them against this file.
"""

from . import const as const

VERSION = 2

# Record types, as the characters that they are in a text frame (docs/wire-format.md).
CELLS = 0x21  # !
PAGE = 0x22  # "
HEAD = 0x23  # #
TIME = 0x24  # $
BYTES = 0x25  # %
NAME = 0x26  # &
LANE = 0x27  # '
BLOCK = 0x28  # (
OPEN = 0x29  # )
SEND = 0x2A  # *
STATUS = 0x2B  # +
ALLOCATOR = 0x2C  # ,
ACK = 0x2D  # -
END = 0x2E  # .
FACT = 0x2F  # /

# Types 0x70 to 0x77 are events. A frame's head counts them, which is how losses are measured.
SPAN = 0x70  # p
VALUE = 0x71  # q
ALLOCATION = 0x72  # r
COUNTER = 0x73  # s
MARK = 0x74  # t

PAYLOAD = 0x78  # x
DELEGATE = 0x79  # y
LOGGING = 0x7B  # {
INSTRUCTION = 0x7C  # |

# A word of the log is a cell if it is not negative. Otherwise it is a field:
# (value - BIAS << 5) + tag, where the tag is 0, the low five bits of a record type, or MORE.
BIAS = 0x1000000
MORE = 31  # the word holds a field's low 25 bits, and the rest follow
HANDLE_BITS = 18  # an INSTRUCTION record holds the chain above the handle
FIRST_NUMBERED = 1024  # names from here up are numbered by the host, and alike on all tracks
LAST_NUMBERED = 4095
COUNT_MASK = 0xFFFFFFF  # events are counted modulo 2**28

# The fields of a HEAD record after the four that describe the clock.
EVENTS_FIELD = 4
TRACK_FIELD = 5
LANE_FIELD = 6
BLOCK_FIELD = 7
BLOCK_NAME_FIELD = 8
BUNDLED_FIELD = 9

# The fields of a STATUS record: flags, and then a count for each cause of refusal.
FLAGS = 0
INVALID = 1
BAD_METADATA = 2
LONG_NAME = 3
NAMES_FULL = 4
ENTRIES_FULL = 5
TRACK_FULL = 6
REENTERED = 7
FAILED = 8
UNSENT = 9
BAD_VALUE = 10

WITHHELD_FLAG = 1
LISTENING_FLAG = 2
WIDE_FLAG = 4  # the board has 64-bit addresses

# The rest never reaches the host. docs/device-internals.md explains it.

# An entry is a small int: from the top, its name's key, two flags, two spare bits and a serial.
KEY_BITS = 0x3FFF0000  # with the flags
CELL_NAME_BITS = 0x3F000000  # the name's low six bits
PAGE_BITS = 0xFC0000  # and its high six
HANDLE_BIT = 0x20000  # the span has a chain and a handle
DELEGATE_BIT = 0x10000
SERIAL_MASK = 0x3FFF
LAST_SERIAL = 16000

# The keys of a log's `notes`. A held span's start is under its entry, and the wraps before that
# start under the entry's inverse. With a spare bit set, the entry leads to one of these:
DETAIL_NOTE = 0x4000
OUTER_NOTE = 0x8000  # a Span's entry before this one; under the inverse, how often it got none

LARGE = 2  # This bit marks a detail that does not fit a word.
DELEGATE_WORD = (DELEGATE & 31) - (BIAS << 5)  # the detail of the id 0
NO_GOOD = 3  # the detail of an invalid chain or handle

WINDOW = 64  # the most coarse ticks for which the quick path runs without the general one
FRESH_FRAME = 16  # the words with which every frame begins
CRC_FACTOR = 0x20408  # a frame's polynomial, reflected, and shifted right by six bits
CURRENT = 5  # the word of viper's state that holds the current instruction
NAMED_ALLOCATORS = 8  # an allocation repeats the name of so many in a block

# The first words of a log's `transfer`, which every packer of tensors uses.
SOURCE = 0
CRC_LOW = 1
CRC_HIGH = 2

# The phases in which a service is called.
BEFORE_SEND = 0
AFTER_SEND = 1
SENT = 2
NEW_BLOCK = 3
ANNOUNCING = 4
CLOSING = 5
FAILING = 6
TALLYING = 7
CLOSED = 8

# What an event is, for the filters.
AS_SPAN = 0
AS_INSTANT = 1
AS_OUTPUT = 2
AS_EVALUE = 3
AS_ALLOCATION = 4
