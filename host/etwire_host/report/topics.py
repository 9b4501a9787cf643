"""What a report tells of, beyond its spans. A new topic is a file of its own and a row here."""

from . import accuracy, layer_sections, profile_sections, trace_mode_sections
from .model import Topic

# Figures are computed, and sentences and sections shown, in this order. Faults come first.
TOPICS: list[Topic] = [
    profile_sections.TOPIC,
    trace_mode_sections.TOPIC,
    layer_sections.TOPIC,
    accuracy.TOPIC,
]
