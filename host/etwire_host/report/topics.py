"""The topics that a report covers, beside spans. A new one needs its own file and a row here."""

from . import (
    accuracy,
    ending_sections,
    layer_sections,
    memory_sections,
    profile_sections,
    stutter_sections,
    trace_mode_sections,
)
from .model import Topic

# Figures are computed, and sentences and sections shown, in this order. Faults come first.
TOPICS: list[Topic] = [
    memory_sections.TOPIC,
    ending_sections.TOPIC,
    layer_sections.MODEL_ANSWER,
    profile_sections.TOPIC,
    stutter_sections.TOPIC,
    memory_sections.HEALTH,
    profile_sections.FURTHER_ANSWER,
    trace_mode_sections.TOPIC,
    layer_sections.TOPIC,
    accuracy.TOPIC,
]
