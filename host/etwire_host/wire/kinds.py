"""Further kinds of frame, beside the tracer's events and tensors and the host's notes.

To add one, put its letter in `frames.TEXT_KINDS` or `frames.BASE64_KINDS`, and a row in
FURTHER_KINDS. Its frames are numbered with the boot's others, so the ledger sorts them into boots,
drops their repeats and counts their losses.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..model.trace import Trace
from .frames import PROFILE
from .ledger import BootAccount
from .profile_stream import read_profile, tally_profile

Bodies = Sequence[tuple[int, bytes]]  # Each frame's number and body.


@dataclass(frozen=True)
class FrameKind:
    # This is called once for each frame as it arrives, by both the decoder and the live monitor. It
    # updates the account's `ended`, `events` and `errors`, and may `strike` a frame that makes no
    # sense.
    tally: Callable[[BootAccount, int, bytes], None]
    # This is called at the end, with one boot's trace and its frames in order. It returns the trace
    # with what the frames add to it. The trace's Boot already has the account's losses, errors and
    # end.
    read: Callable[[Trace, BootAccount, Bodies], Trace]


FURTHER_KINDS: dict[str, FrameKind] = {PROFILE: FrameKind(tally_profile, read_profile)}
