"""The Trace, and the ways to join, select and filter one."""
