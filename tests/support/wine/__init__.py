"""Running Python for Windows under Wine."""
