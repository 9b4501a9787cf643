"""Reading and writing ExecuTorch's ETDump format."""
