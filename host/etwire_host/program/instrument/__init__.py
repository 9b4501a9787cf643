"""Rewrites a program so that its functions are spans, without moving a line that can raise."""
