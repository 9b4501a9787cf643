"""Decodes the bytes that a board sent into a Trace: first frames, then records, then boots."""
