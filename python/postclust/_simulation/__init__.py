"""Running replicates, and reading their results."""
