"""Which channels' variances and correlations differ between clusters of matrices."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._inference.table import column_of
from .._input.arrays import Floats
from .._table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Fisher's z of the greatest correlation that rounding can tell from 1 is about 18.
_STRONGEST = 1 - np.finfo(np.float64).eps
# Windows that overlap by more than this share are at least so correlated.
_DEPENDENT = 0.25


class ChannelTable(Table):
    """One row for each test of `HPDKMeans.test_channels`."""

    def __init__(self, columns: dict[str, NDArray[Any]], channels: tuple[Hashable, ...]) -> None:
        super().__init__(columns)
        self._channels = channels

    def plot_channels(self, ax: Axes | None = None, *, alpha: float = 0.05) -> Axes:
        """Draw a channel-by-channel heat map of `statistic`, for one comparison and position.

        Variances are on the diagonal. For complex matrices, the real part of the coherency is below
        it and the imaginary part above. A dot marks an adjusted p-value of at most `alpha`, and
        other cells are faded.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> signals = np.random.default_rng(0).normal(size=(100, 3, 50))
        >>> signals[50:, 1] *= 3
        >>> fit = pc.HPDKMeans(2).fit([np.cov(signal) for signal in signals])
        >>> fit.test_channels(0, 1).plot_channels().get_title()
        'cluster 0 − 1'
        """
        from .._plots.channels import draw_channels

        return draw_channels(self, self._channels, ax, alpha)


def measure(matrices: NDArray[np.inexact], epsilon: float) -> Floats:
    """For each subject and position, the log variances and then Fisher's z of each pair.

    Either part of a coherency is a correlation: between the signals, or between one and the other
    a quarter of a cycle later. `epsilon` is the precision of the input.
    """
    first, second = np.triu_indices(matrices.shape[-1], 1)
    variances = matrices.diagonal(0, -2, -1).real
    scales = variances**-0.5
    pairs = matrices[..., first, second] * scales[..., first] * scales[..., second]
    correlations = np.ascontiguousarray(pairs).view(np.float64).clip(-_STRONGEST, _STRONGEST)
    values = np.concatenate([np.log(variances), correlations], axis=-1)
    # What varies only by rounding, as the diagonal of correlation matrices does, is constant.
    is_constant = np.ptp(values, axis=0) <= 64 * epsilon + 4 * np.spacing(np.abs(values[0]))
    values[:, is_constant] = values[0, is_constant]
    fisher = values[..., matrices.shape[-1] :]
    np.arctanh(fisher, out=fisher)
    return values.reshape(len(values), -1)


def note_dependence(values: Floats, labels: NDArray[np.integer]) -> str:
    """A note if neighbours stray alike from their clusters' means, as overlapping windows do."""
    rest = values.copy()
    for cluster in np.unique(labels):
        rest[labels == cluster] -= values[labels == cluster].mean(axis=0)
    shared, total = np.vdot(rest[1:], rest[:-1]), np.vdot(rest, rest)
    if shared <= max(_DEPENDENT, 4 / len(rest) ** 0.5) * total:
        return ""
    return (
        f"neighbouring matrices are correlated ({shared / total:.2f}), so p is too small: if they "
        "are windows, thin them until they do not overlap"
    )


def by_channel(
    tests: Table, like: NDArray[np.inexact], names: tuple[Hashable, ...], note: str
) -> ChannelTable:
    """Tests of the columns of `measure`, for subjects `like` these, with their channels named."""
    parts = ["real coherency", "imaginary coherency"] if np.iscomplexobj(like) else ["correlation"]
    own, pairs = np.arange(len(names)), np.triu_indices(len(names), 1)
    first, second = (np.concatenate([own, ends.repeat(len(parts))]) for ends in pairs)
    quantities = np.array(["variance"] * len(names) + parts * len(pairs[0]), object)
    position, place = np.divmod(tests["feature"], len(first))
    columns = {name: tests[name] for name in ("cluster_a", "cluster_b")}
    if like.ndim == 4:
        columns["position"] = position
    channels = column_of(names)
    columns |= {
        "channel_a": channels[first[place]],
        "channel_b": channels[second[place]],
        "quantity": quantities[place],
    }
    columns |= {name: tests[name] for name in tests if name not in (*columns, "feature")}
    if note:
        columns["note"] = np.where(tests["note"] == "", note, tests["note"] + f"; {note}")
    return ChannelTable(columns, names)
