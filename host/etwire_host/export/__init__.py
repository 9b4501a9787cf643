"""Writes a trace in the formats of other tools, such as Perfetto, spreadsheets and NumPy."""
