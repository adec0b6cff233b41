"""The tests on labels in plain NumPy, from the embedded points on. Slow, and with no shortcuts."""

import itertools
from types import SimpleNamespace

import numpy as np
from scipy import special, stats
from scipy.sparse.csgraph import shortest_path

MEMBERSHIP, HALVES = 3, 4


def bits(seed, index):
    """SplitMix64."""
    with np.errstate(over="ignore"):
        x = np.uint64(seed) + (np.asarray(index, np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def uniforms(seed, n):
    return (bits(seed, np.arange(n)) >> 11) / 2**53


class Training:
    """Some rows, thinned to 2,500 a cluster, and their linear discriminant."""

    def __init__(self, Z, labels, mask):
        self.Z, self.K = Z, labels.max() + 1
        rows = [np.flatnonzero(mask & (labels == k)) for k in [*range(self.K), -1]]
        self.weights = [max(-(-len(own) // 2500), 1) for own in rows]
        self.rows = [own[::weight] for own, weight in zip(rows, self.weights, strict=True)]
        self.centres = np.array([Z[own].mean(0) for own in self.rows[:-1]])
        self.precision = np.linalg.inv(self.pooled(range(self.K)))

    def pooled(self, clusters):
        R = np.vstack([self.Z[self.rows[k]] - self.centres[k] for k in clusters])
        share = len(R) / (len(R) + 5 * R.shape[1])
        return (share * R.T @ R + (1 - share) * np.diag((R**2).sum(0))) / len(R)

    def log_chances(self):
        gaps = self.Z[:, None] - self.centres
        sizes = [len(self.rows[k]) * self.weights[k] for k in range(self.K)]
        return np.log(sizes) - np.einsum("nki,ij,nkj->nk", gaps, self.precision, gaps) / 2

    def hops(self):
        """The fewest steps from each cluster to each other without going downhill."""
        climbs = np.zeros((self.K, self.K), bool)
        for a, b in itertools.permutations(range(self.K), 2):
            step = self.centres[b] - self.centres[a]
            along = (self.Z - self.centres[a]) @ self.precision @ step
            along /= step @ self.precision @ step
            weights = np.array([self.weights[a], self.weights[b]])
            near = [np.abs(along[self.rows[k], None] - [0, 0.5, 1]) < 1 / 6 for k in (a, b)]
            counts = np.array([own.sum(0) for own in near])
            rows, noise = weights @ counts, weights**2 @ counts
            start = max(rows[0], weights[0] * max(len(self.rows[a]) / 4, 10))
            by_chance = start - rows[1:] < 2.5 * np.sqrt(noise[0] + noise[1:])
            climbs[a, b] = all(rows[1:] > start * np.where(by_chance, 0.35, 0.8))
        return shortest_path(climbs, unweighted=True)


def splits(Z, labels, held_out, seed):
    """For each split, its folds as (training, the mask of counted rows)."""
    if held_out is not None:
        return [[(Training(Z, labels, ~held_out), held_out)]]
    result = []
    for index in range(5 if len(Z) <= 5000 else 1):
        draws, first = uniforms(bits(bits(seed, HALVES), index), len(Z)), np.zeros(len(Z), bool)
        for k in np.unique(labels):
            rows = np.flatnonzero(labels == k)
            wanted = len(rows) // 2
            for done, row in enumerate(rows):
                first[row] = draws[row] * (len(rows) - done) < wanted
                wanted -= first[row]
        result.append([(Training(Z, labels, half), ~half) for half in (first, ~first)])
    return result


def tube(fit, hops, a, b):
    """Each row's bin along the axis, whether it is inside the walls, and the pair's kin."""
    step, centred = fit.centres[b] - fit.centres[a], fit.Z - fit.centres[a]
    offsets = fit.centres - fit.centres[a]
    axis = np.linalg.solve(fit.pooled([a, b]), step)
    axis /= axis @ step
    both, kin = hops[a] + hops[b], {a, b}
    for top in np.flatnonzero(np.isfinite(both) & (both == both.min())):
        for side in (a, b):
            kin |= set(np.flatnonzero(hops[side] + hops[:, top] == hops[side, top]))
    joined, way = np.minimum(hops, hops.T) <= 1, offsets @ axis
    is_part = (joined[a] & (way < 0.2)) | (joined[b] & (way > 0.8))
    others = [k for k in range(fit.K) if k not in kin and not is_part[k]]
    inside = np.ones(len(centred), bool)
    for k in others:
        room = min(1.2 + 0.2 * np.log(len(others)), 1.645)
        foot = (offsets[k] @ fit.precision @ step) / (step @ fit.precision @ step)
        normal = fit.precision @ (offsets[k] - foot * step)
        narrow, wide = sorted(np.std(centred[fit.rows[side]] @ normal) for side in (a, b))
        offset = offsets[k] @ normal
        height = max(np.clip(room * wide, offset / 3, offset / 2), room * narrow)
        if offset > narrow / 2 and all(offsets[list(kin)] @ normal <= height):
            inside &= centred @ normal <= height
    return np.clip((centred @ axis + 0.78) * 100, 0, 255).astype(int), inside, sorted(kin), axis


def bells(histograms, sizes, dims):
    sides = []
    for counts in histograms[:2]:
        below = np.r_[0, counts.cumsum()]
        rows = np.array([0.2501, 0.4999, 0.5001, 0.7499]) * below[-1]
        edge = np.maximum(np.searchsorted(below, rows), 1)
        q = edge - (below[edge] - rows) / np.maximum(counts[edge - 1], 1)
        sides.append(SimpleNamespace(below=below, median=q[1:3].mean(), sd=(q[3] - q[0]) / 1.349))
    pooled = np.average([side.sd**2 for side in sides], weights=sizes)
    distance = max(sides[1].median - sides[0].median, 1)
    for side, size, inwards in zip(sides, sizes, [1, -1], strict=True):
        variance = (size * side.sd**2 + 8 * pooled) / (size + 8)
        side.sd = max(np.sqrt(variance) * (1 + dims / (sum(sizes) + dims)), 1)
        side.median += inwards * min((dims - 1) * variance / (size * distance), distance / 5)
        bell = side.below[-1] * special.expit(1.7 * (np.arange(257) - side.median) / side.sd)
        side.expected = (300 * bell + size * side.below) / (300 + size)
    return sides


def windows(sides, others):
    below = np.r_[0, others.cumsum()] + sides[0].expected + sides[1].expected
    distance = sides[1].median - sides[0].median

    def options(side, inwards):
        def at(offset):
            return int(np.clip(np.floor(side.median + inwards * offset + 0.5), 1, 255))

        offsets = [side.sd * x for x in (0.5, 0.9, 1.4, 2, 2.8, 4)]
        for offset in offsets + [distance * x for x in (0.3, 0.42, 0.55, 0.7)]:
            reaches = [(0.5, 0.5), (0.9, 0.9), (1.4, 1.4), (2, 2), (0.2, 1.2)]
            peaks = [sorted([at(-x * side.sd), at(min(offset, y * side.sd))]) for x, y in reaches]
            if 0 < offset < distance and (peaks := [p for p in peaks if p[0] < p[1]]):
                yield at(offset), peaks

    def evidence(peak, valley):
        widths = np.array([peak[1] - peak[0], valley[1] - valley[0]])
        on, off = (below[end] - below[start] for start, end in (peak, valley))
        rows = np.array([max(on, 1e-9), max(off, 0) + 0.1])
        ratios = rows / widths / (rows.sum() / widths.sum())
        return np.copysign(rows @ np.log(ratios), ratios[0] - 1)

    best, most = [(61, 95), (111, 145), (161, 195)], -np.inf
    for (start, left), (end, right) in itertools.product(
        options(sides[0], 1), options(sides[1], -1)
    ):
        if start < end:
            found = [
                max((evidence(p, (start, end)), -i, p) for i, p in enumerate(x))
                for x in (left, right)
            ]
            if (least := min(found[0][0], found[1][0])) > most:
                best, most = [found[0][2], (start, end), found[1][2]], least
    return best


def on_bridge(fit, a, b, bins, kin, axis, chosen):
    """Whether each row is within the wall that follows a bend; all are if there is none."""
    total = sum(len(fit.rows[k]) * fit.weights[k] for k in kin)
    rows = np.concatenate([fit.rows[k][:: -(-total // (4000 * fit.weights[k]))] for k in kin])
    left, middle, right = (fit.Z[rows[(x <= bins[rows]) & (bins[rows] < y)]] for x, y in chosen)
    if len(middle) < 4 or not len(left) or not len(right):
        return True
    offset = middle.mean(0) - (left.mean(0) + right.mean(0)) / 2
    offset -= (fit.centres[b] - fit.centres[a]) * (axis @ offset)
    outwards, dims = np.linalg.solve(fit.pooled([a, b]), offset), len(offset)
    noise = 1 / len(middle) + (1 / len(left) + 1 / len(right)) / 4
    if offset @ outwards <= 2 * (dims + 4.4 * np.sqrt(dims) + 6) * noise:
        return True
    return fit.Z @ outwards >= np.sort(middle @ outwards)[len(middle) // 4]


def counts(fit, counted, hops, a, b):
    """The counted rows in the three windows, and the windows' widths."""
    bins, inside, kin, axis = tube(fit, hops, a, b)
    histograms = np.zeros((3, 256))
    for k, (rows, weight) in enumerate(zip(fit.rows, fit.weights, strict=True)):
        np.add.at(histograms[[k == a, k == b, True].index(True)], bins[rows[inside[rows]]], weight)
    sides = bells(histograms, [len(fit.rows[a]), len(fit.rows[b])], fit.Z.shape[1])
    chosen = windows(sides, histograms[2])
    thinner = min(side.below[-1] / (np.sqrt(12) * side.sd) for side in sides)
    if len(kin) > 2 or histograms[:2, slice(*chosen[1])].sum(0).mean() >= 0.3 * thinner:
        inside &= on_bridge(fit, a, b, bins, kin, axis, chosen)
    found = [np.sum(counted & inside & (start <= bins) & (bins < end)) for start, end in chosen]
    return found, np.diff(chosen).ravel()


def log_pvalue(folds):
    in_valley, sides = sum(found[1] for found, _ in folds), []
    for peak in (0, 2):
        laws = [stats.binom(n[1] + n[peak], w[1] / (w[1] + w[peak])) for n, w in folds]
        first, second = [*laws, stats.binom(0, 0.5)][:2]
        values = np.arange(in_valley + 1)
        below = np.logaddexp.accumulate(second.logpmf(values))
        sides.append(special.logsumexp(first.logpmf(values) + below[::-1]))
    return min(max(sides), 0)


def valleys(Z, labels, held_out=None, seed=0):
    """The log p-value of every pair, in order."""
    known = np.ones(len(Z), bool) if held_out is None else ~held_out
    hops, all_splits = Training(Z, labels, known).hops(), splits(Z, labels, held_out, seed)
    result = []
    for pair in itertools.combinations(range(labels.max() + 1), 2):
        a, b = sorted(pair, key=lambda k: np.argmax(labels[known] == k))
        found = [log_pvalue([counts(*fold, hops, a, b) for fold in split]) for split in all_splits]
        result.append(np.median(found))
    return np.array(result)


def statistics(Z, labels, Y, A, B, apart, held_out=None, seed=0):
    """Each column's corrected statistic, before the cap, and its degrees of freedom."""
    K, scores = labels.max() + 1, np.zeros((len(Z), labels.max() + 1))
    all_splits = splits(Z, labels, held_out, seed)
    for fit, counted in itertools.chain.from_iterable(all_splits):
        scores[counted] += fit.log_chances()[counted] / len(all_splits)
    rows = slice(None) if held_out is None else held_out
    scores, Y, draws = scores[rows], Y[rows], uniforms(bits(seed, MEMBERSHIP), len(Z))[rows]
    chances = special.softmax(scores, axis=1)
    known = labels if held_out is None else labels[~held_out]
    order = np.argsort([np.argmax(known == k) for k in range(K)])
    drawn = order[(chances[:, order].cumsum(1) > draws[:, None]).argmax(1)]
    member = drawn == np.arange(K)[:, None]
    sizes, flux, n = chances.sum(0), chances.T @ chances, member.sum(1)
    most = 0.4 * sizes / (flux.sum(0) - flux.diagonal() + 1e-300)
    bias, mixing, strays = np.zeros_like(chances), np.diag(sizes), np.zeros(K)
    for k, m in itertools.permutations(range(K), 2):
        lead, F = scores[:, k] - scores[:, m], flux[k, m]
        skewness = max(abs(stats.skew(lead[member[side]])) for side in (k, m))
        strays[k] += 2.5 * F * min(skewness, 1.5)
        parts = [member[k], member[m]] if apart[k, m] else [member[k] | member[m]]
        if apart[k, m]:
            missed = F * (lead[member[k]].mean() - lead[member[m]].mean()) / (n[k] + n[m])
            F *= max(min(1 / (1 - np.clip(missed, 0, 0.7)), most[k], most[m]), 1)
            mixing[k, [k, m]] += [-F, F]
        for part in parts:
            bias[part, k] += F * (lead[part] - lead[part].mean()) / (part.sum() * len(parts))
    contrast = np.zeros(K)
    contrast[A], contrast[B] = sizes[A] / sizes[A].sum(), -sizes[B] / sizes[B].sum()
    factors = np.linalg.solve(mixing, contrast)
    weights = (chances - bias) @ factors
    variances = np.array([Y[own].var(0, ddof=1) for own in member])
    parts = (member @ weights**2)[:, None] * variances
    pooled = np.average(variances[A + B], axis=0, weights=n[A + B] - 1)
    doubt = 0.15 * abs(bias @ factors @ Y) + abs(factors[A + B]) @ strays[A + B] * np.sqrt(pooled)
    estimate = np.sign(weights @ Y) * np.maximum(abs(weights @ Y) - doubt, 0)
    df = parts.sum(0) ** 2 / (parts**2 / (n - 1)[:, None]).sum(0)
    return estimate / np.sqrt(np.maximum(parts.sum(0), weights @ weights * pooled)), df
