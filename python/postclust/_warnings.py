"""The package's warnings."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it converged, or converged to something degenerate."""
