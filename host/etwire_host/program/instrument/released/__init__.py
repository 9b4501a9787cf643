"""The rewriter of trace mode, until that mode moves to the one beside this package."""
