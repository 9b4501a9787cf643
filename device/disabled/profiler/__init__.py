"""The profiler of the disabled build, which records nothing."""
