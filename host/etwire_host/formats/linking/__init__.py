"""Ties a trace's events to the instructions of a model, with its ETRecord and .pte if given."""
