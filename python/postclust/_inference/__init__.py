"""Hypotheses, the selective tests, and their results."""
