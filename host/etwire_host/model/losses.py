"""Decides what counts as a loss, for reports, `--strict` and the live view alike."""

from collections.abc import Sequence

from ..core.text import counted, listing
from .trace import Boot, Loss, Trace


def losses_of(trace: Trace) -> list[str]:
    """A phrase for each kind of event that is missing. Only an empty list means "no losses"."""
    unread = [f"{counted(len(trace.findings), 'part')} of the input could not be kept"]
    return describe_losses(trace.boots, len(trace.incomplete)) + unread * bool(trace.findings)


def describe_losses(boots: Sequence[Boot], incomplete_spans: int = 0) -> list[str]:
    phrases = []
    if loss := sum((boot.loss for boot in boots), Loss()):
        early = sum(boot.frames_before_capture for boot in boots)
        when = f" ({counted(early, 'frame')} went by before the capture began)" if early else ""
        phrases.append(f"lost {describe_loss(loss)}{when}")
    if errors := sum(sum(boot.errors.values()) for boot in boots):
        phrases.append(f"the board reported {counted(errors, 'error')}")
    if any(boot.facts.get("threads_unrecorded") for boot in boots):
        phrases.append("some threads were not recorded")
    if incomplete_spans:
        phrases.append(f"{counted(incomplete_spans, 'span')} never ended")
    if cut := [str(number) for number, boot in enumerate(boots, 1) if not boot.terminated]:
        which = f" in boot {listing(cut)}" if len(boots) > 1 else ""
        phrases.append(f"the stream stops before its end{which}")
    return phrases


def describe_loss(loss: Loss) -> str:
    events = "an unknown number of events" if loss.events is None else counted(loss.events, "event")
    return f"{counted(loss.frames, 'frame')} and {events}" if loss.frames else events
