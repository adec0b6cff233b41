"""How often the hierarchical tests reject when there are no clusters, for several kinds of noise.

python benches/hierarchy_calibration.py
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from common import print_table

import postclust as pc

RUNS, SHAPE = 2000, (100, 4)
LINKAGES = ["ward", "complete", "average", "single"]
NOISES: dict[str, Callable[[np.random.Generator], Any]] = {
    "Gaussian": lambda rng: rng.normal(size=SHAPE),
    "Likert, 5 levels": lambda rng: rng.integers(5, size=SHAPE),
    "Poisson, mean 2": lambda rng: rng.poisson(2, SHAPE),
    "the same, plus uniform jitter": lambda rng: rng.poisson(2, SHAPE) + rng.random(SHAPE),
    "log counts, mean 5": lambda rng: np.log1p(rng.poisson(5, SHAPE)),
    "t, 5 degrees of freedom": lambda rng: rng.standard_t(5, SHAPE),
}


def replicate(rng: np.random.Generator, noise: str, linkage: str) -> dict[str, float]:
    fit = pc.AgglomerativeClustering(3, linkage).fit(NOISES[noise](rng))
    return {"vector": fit.test(0, 1).pvalue, "feature": fit.test(0, 1, features=0).pvalue}


def cell(noise: str, linkage: str) -> str:
    study = pc.simulate.study(replicate, RUNS, grid={"noise": [noise], "linkage": [linkage]})
    rates = study.summary(["vector", "feature"])["rejection_rate"]
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)


if __name__ == "__main__":
    print("Percent rejected at 5%, for the mean vector / one feature.")
    rows = ([noise, *(cell(noise, linkage) for linkage in LINKAGES)] for noise in NOISES)
    print_table(["noise", *LINKAGES], rows)
