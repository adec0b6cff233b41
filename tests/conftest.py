import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture
def pyplot():
    """matplotlib's pyplot, with its figures closed afterwards."""
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")
