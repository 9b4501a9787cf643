"""What every other part shares: errors, text, files, options and resources."""
