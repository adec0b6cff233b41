"""How far apart must three clusters be before the test can tell? Give a file name for a plot."""

import sys

import numpy as np

import postclust as pc


def replicate(rng, distance):
    mean = np.repeat(distance / np.sqrt(2) * np.eye(3, 10), 50, axis=0)
    X = pc.simulate.matrix_normal(mean, random_state=rng)
    fit = pc.KMeans(n_clusters=3, random_state=rng).fit(X)
    a, b = rng.permutation(3)[:2]
    result = fit.test(a, b, cov=1.0)
    return {
        "naive": result.naive_pvalue,
        "path": fit.test(a, b, cov=1.0, conditioning="path").pvalue,
        "labels": result.pvalue,
    }


if __name__ == "__main__":
    tests = ["naive", "path", "labels"]
    study = pc.simulate.study(replicate, 500, grid={"distance": [0, 2, 3, 4, 6]})
    print("Rejections at the 5% level. At distance 0 every one is false.\n")
    print(study.summary(tests))
    if len(sys.argv) > 1:
        study.plot_power("distance", tests).figure.savefig(sys.argv[1])
