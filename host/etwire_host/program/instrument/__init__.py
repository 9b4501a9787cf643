"""Rewrites a program so that it calls probes. docs/probes.md shows what the result looks like."""
