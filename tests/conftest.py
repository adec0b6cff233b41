import matplotlib
import numpy as np
import pytest

matplotlib.use("agg")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def pyplot():
    """matplotlib's pyplot, with its figures closed afterwards."""
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")
