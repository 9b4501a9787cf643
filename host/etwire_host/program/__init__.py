"""The user's program: its source files, its modules, and the probes added to it."""
