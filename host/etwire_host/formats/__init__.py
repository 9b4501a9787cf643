"""The kinds of file that etwire reads and writes, and how it tells them apart."""
