from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from ._clustering.runs import Runs
from ._inference.request import Request
from ._inference.result import Outcome
from ._valley.points import Labelling, Points
from ._valley.sums import RowWeights, Sums

__version__: str
ASYMMETRY: float
COLLINEAR: float

class NotFiniteError(ValueError): ...

@final
class Data:
    def __new__(cls, values: NDArray[np.float64], origin: NDArray[np.float64]) -> Self: ...
    def __getnewargs__(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
    @property
    def values(self) -> NDArray[np.float64]: ...
    @property
    def origin(self) -> NDArray[np.float64]: ...
    @property
    def shape(self) -> tuple[int, int]: ...

def copy_data(matrix: NDArray[np.floating], threads: int | None) -> Data: ...

_Ends: TypeAlias = list[tuple[float, float]]

@type_check_only
class _Columns(TypedDict):
    statistic: NDArray[np.float64]
    difference: NDArray[np.float64]
    log_pvalue: NDArray[np.float64]
    log_naive_pvalue: NDArray[np.float64]
    relative_error: NDArray[np.float64]
    ci_low: NDArray[np.float64]
    ci_high: NDArray[np.float64]
    note: NDArray[np.object_]

@type_check_only
class _Summary(TypedDict):
    labels: NDArray[np.uint32]
    centres: NDArray[np.float64]
    memberships: NDArray[np.float64] | None
    inertia: float
    n_iter: int
    converged: bool
    mean_error: float

@final
class Law:
    def __new__(cls, statistic: float, df: int, holdout_df: float | None) -> Self: ...
    def log_density(self, offsets: NDArray[np.float64]) -> NDArray[np.float64]: ...
    def log_pvalue(self, set: _Ends) -> float: ...

def confidence_interval(outcome: Outcome, level: float) -> tuple[float, float]: ...

@disjoint_base
class Engine:
    @property
    def labels(self) -> NDArray[np.intp]: ...
    @property
    def n_clusters(self) -> int: ...
    @property
    def sizes(self) -> list[int]: ...
    def test(self, request: Request, progress: Callable[[int], None]) -> dict[str, Any]: ...
    def table(self, request: Request, progress: Callable[[int], None]) -> _Columns: ...

@final
class KMeansEngine(Engine):
    def __new__(cls, data: Data, runs: Runs, threads: int | None) -> Self: ...
    def __getnewargs__(self) -> tuple[object, ...]: ...
    @property
    def centres(self) -> NDArray[np.float64]: ...
    @property
    def inertia(self) -> float: ...
    @property
    def n_iter(self) -> int: ...
    @property
    def converged(self) -> bool: ...
    def predict(self, matrix: NDArray[np.floating], threads: int | None) -> NDArray[np.intp]: ...

@final
class CustomEngine(Engine):
    def __new__(
        cls,
        data: Data,
        labels: NDArray[np.intp],
        method: Callable[[NDArray[np.float64]], NDArray[np.intp] | None],
    ) -> Self: ...
    def __getnewargs__(self) -> tuple[object, ...]: ...

def scatter(
    matrix: NDArray[np.float64],
    members: NDArray[np.uintp] | None,
    centre: NDArray[np.float64],
    chosen: Sequence[int] | None,
    threads: int | None,
) -> NDArray[np.float64]: ...
def project(
    data: Data, vectors: NDArray[np.float64], threads: int | None
) -> NDArray[np.float64]: ...

@final
class Census:
    def __new__(cls, engine: Engine, threads: int | None) -> Self: ...
    def cluster(self, cluster: int) -> tuple[NDArray[np.uintp], NDArray[np.float64]]: ...
    def blends(
        self, comparisons: Sequence[tuple[Sequence[int], Sequence[int]]], threads: int | None
    ) -> tuple[list[list[int]], list[list[tuple[int, float]]]]: ...
    def between(
        self, clusters: Sequence[int], draw_together: bool, threads: int | None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...

@final
class Factor:
    def __new__(cls, matrix: NDArray[np.float64], threads: int | None) -> Self: ...
    @staticmethod
    def checked(matrix: NDArray[np.float64], name: str, threads: int | None) -> Factor: ...
    def check_rank(self, df: int, held_out: bool) -> None: ...
    def whiten(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]: ...
    def colour(self, matrix: NDArray[np.float64], threads: int | None) -> NDArray[np.float64]: ...

def autoregress(matrix: NDArray[np.float64], rho: float) -> NDArray[np.float64]: ...

@final
class Subjects:
    def __new__(cls, values: NDArray[np.float64], layout: tuple[str, int, bool, int]) -> Self: ...
    def __getnewargs__(self) -> tuple[NDArray[np.float64], tuple[str, int, bool, int]]: ...
    def coordinates(self) -> NDArray[np.float64]: ...
    def matrices(self, threads: int | None) -> NDArray[np.float64]: ...
    def paired_distances(
        self,
        other: Subjects,
        indices: tuple[NDArray[np.uintp], NDArray[np.uintp]],
        threads: int | None,
    ) -> NDArray[np.float64]: ...
    def pairwise_distances(
        self, other: Subjects | None, threads: int | None
    ) -> NDArray[np.float64]: ...
    def memberships(
        self, centres: Subjects, fuzziness: float, threads: int | None
    ) -> NDArray[np.float64]: ...
    def mean(
        self, weights: NDArray[np.float64], threads: int | None
    ) -> tuple[NDArray[np.float64], float]: ...
    def fit(self, runs: Runs, fuzziness: float, tol: float, threads: int | None) -> _Summary: ...
    def tests(
        self,
        labels: NDArray[np.uint32],
        runs: Runs,
        fuzziness: float,
        tol: float,
        threads: int | None,
    ) -> tuple[Engine, Data]: ...

def read_subjects(matrices: object, metric_name: str, threads: int | None) -> Subjects: ...
def read_coordinates(matrices: object, metric_name: str, threads: int | None) -> Data: ...

@final
class HierarchyEngine(Engine):
    def __new__(
        cls,
        data: Data,
        n_clusters: int,
        linkage_name: str,
        squared: bool,
        threads: int | None,
        merges: list[tuple[list[int], float]] | None = None,
    ) -> Self: ...
    def __getnewargs__(self) -> tuple[object, ...]: ...
    def linkage_matrix(self) -> NDArray[np.float64]: ...

MAX_CLUSTERS: int
MIN_TRAINING_ROWS: int

@type_check_only
class _Embedding(TypedDict):
    columns: NDArray[np.uint32]
    loadings: NDArray[np.float64]
    centre: list[float]
    shrinkage: list[float]
    jitter: list[tuple[int, float, float]]

@type_check_only
class _View(TypedDict):
    edges: NDArray[np.float64]
    counts: NDArray[np.uint32]
    windows: list[list[int]]

@type_check_only
class _Valleys(TypedDict):
    log_pvalue: list[float]
    depth: list[float]
    views: list[_View]

@type_check_only
class _Mixture(TypedDict):
    counts: list[float]
    sizes: list[float]
    strays: list[float]
    neighbours: list[list[int]]
    unmixing: NDArray[np.float64]
    products: list[NDArray[np.float64]]

@type_check_only
class _Membership(TypedDict):
    scores: NDArray[np.float32]
    groups: NDArray[np.int32]
    slopes: NDArray[np.float64]
    intercepts: NDArray[np.float64]
    mixture: _Mixture

@type_check_only
class _Statistics(TypedDict):
    difference: NDArray[np.float64]
    statistic: NDArray[np.float64]
    log_pvalue: NDArray[np.float64]
    log_naive_pvalue: NDArray[np.float64]

def embedding_sample(labels: Labelling) -> NDArray[np.uint32]: ...
def fit_embedding(
    block: Any,
    origin: NDArray[np.float64],
    sample: NDArray[np.uint32],
    allowed: NDArray[np.uint32] | None,
    labels: Labelling,
    threads: int | None,
) -> _Embedding: ...
def apply_embedding(
    block: Any, embedding: _Embedding, first_row: int, seed: int, threads: int | None
) -> NDArray[np.float32]: ...
def group_sums(
    block: Any,
    origin: NDArray[np.float64],
    groups: NDArray[np.int32],
    n_groups: int,
    weights: RowWeights | None,
    threads: int | None,
) -> NDArray[np.float64]: ...
def test_valleys(
    points: Points,
    labels: Labelling,
    pairs: Sequence[tuple[int, int]],
    with_views: bool,
    threads: int | None,
) -> _Valleys: ...
def closeness(
    points: Points, labels: Labelling, threads: int | None
) -> dict[str, NDArray[Any]]: ...
def membership(
    points: Points, labels: Labelling, apart: NDArray[np.bool_], threads: int | None
) -> _Membership: ...
def moments(sums: NDArray[np.float64], sizes: list[float]) -> dict[str, NDArray[np.float64]]: ...
def feature_statistics(
    sums: Sums,
    comparisons: Sequence[tuple[Sequence[int], Sequence[int]]],
    capped: bool,
    threads: int | None,
) -> _Statistics: ...
