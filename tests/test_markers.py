"""`find_markers` on existing labels, and `plot_valleys`."""

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import postclust as pc

GENES = pd.Index([f"gene{j}" for j in range(60)])
NAMES = ["T early", "NK", "T late", "B"]
MARKERS = {"B": GENES[:5], "NK": GENES[5:10], "T early": GENES[10:15], "T late": GENES[10:15]}


@pytest.fixture
def adata():
    """Three cell types with five markers each. The T cells are cut in two by gene20."""
    rng, types = np.random.default_rng(0), np.repeat([0, 1, 2], [120, 80, 300])
    rates = np.full((3, 60), 0.8)
    rates[:, :15] += 20 * np.repeat(np.eye(3), 5, axis=1)
    rates[:, 59] = 0
    X = np.log1p(rng.poisson(rates[types]) * rng.lognormal(0, 0.2, (500, 1))).astype(np.float32)
    late = X[:, 20:30].sum(axis=1) > np.median(X[:, 20:30].sum(axis=1))
    kinds = np.where(types == 2, np.where(late, "T late", "T early"), np.where(types, "NK", "B"))
    obs = pd.DataFrame({"kind": pd.Categorical(kinds, NAMES)}, index=[f"c{i}" for i in range(500)])
    cells = anndata.AnnData(sparse.csr_matrix(X), obs, pd.DataFrame(index=GENES))
    cells.obsm["X_umap"] = X[:, [0, 5]]
    return cells


def frame(adata, **options):
    return sc.get.rank_genes_groups_df(adata, None, **options)


def assert_same(table, expected):
    pd.testing.assert_frame_equal(table.to_pandas(), expected.to_pandas(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("reference", ["rest", "NK"])
def test_scanpy_reads_the_tests_of_from_labels_beside_its_own_descriptions(adata, reference):
    labels = adata.obs["kind"].copy()
    table = pc.find_markers(adata, "kind", reference)
    assert_same(table, pc.from_labels(adata, "kind").test_features(b=reference))
    pd.testing.assert_series_equal(adata.obs["kind"], labels)
    sc.tl.rank_genes_groups(adata, "kind", reference=reference, pts=True, key_added="theirs")
    ours, theirs = frame(adata), frame(adata, key="theirs")
    assert list(ours.columns) == list(theirs.columns)
    both = ours.merge(theirs, on=["group", "names"])
    both = both.merge(
        table.to_pandas(), left_on=["group", "names"], right_on=["cluster_a", "feature"]
    )
    assert len(both) == len(theirs) == len(table)
    for name in ["logfoldchanges", *(name for name in ours if name.startswith("pct"))]:
        np.testing.assert_allclose(both[f"{name}_x"], both[f"{name}_y"], atol=1e-4)
    np.testing.assert_array_equal(both["pvals_adj_x"], both["adjusted_pvalue"])
    np.testing.assert_array_equal(both["scores_x"], both["statistic"].fillna(0))
    for group, rows in ours.groupby("group", observed=True):
        assert rows["scores"].is_monotonic_decreasing
        if reference != "rest" or "T" not in group:
            assert set(rows["names"][:5]) == set(MARKERS[group])


def test_a_cut_population_is_merged_and_has_no_markers(adata):
    table = pc.find_markers(adata, "kind", "T late")
    cut = table[table["cluster_a"] == "T early"]
    assert np.nanmin(cut["naive_pvalue"]) < 1e-4 < 0.05 < np.nanmin(cut["adjusted_pvalue"])
    valleys = adata.uns["kind_valleys"]
    joined = valleys.loc[valleys["pvalue"] > 0.05, ["cluster_a", "cluster_b"]]
    assert joined.to_numpy().tolist() == [["T early", "T late"]]
    expected = adata.obs["kind"].astype(str).replace("T .*", "T early+T late", regex=True)
    assert adata.obs["kind_merged"].tolist() == expected.tolist()
    # As when a notebook is run again.
    for key in ["kind_merged", "kind", "kind_merged"]:
        pc.find_markers(adata, key)
    assert set(adata.uns["rank_genes_groups"]["names"]["T early+T late"][:5]) == set(GENES[10:15])


def test_valleys_come_from_variable_genes_and_tests_from_all_of_raw(adata):
    everything = adata.copy()
    adata.raw = everything
    cells = adata[:, 5:40].copy()
    cells.var["highly_variable"] = np.arange(35) >= 5
    clusters = pc.from_labels(everything.X[:, 10:40], cells.obs["kind"])
    assert_same(pc.find_markers(cells, "kind"), clusters.test_features(b="rest", data=everything))
    # No variable gene tells these two apart, though their labels are right.
    assert cells.obs["kind_merged"].nunique() == 2
    assert set(pc.find_markers(cells, "kind", use_raw=False)["feature"]) == set(GENES[5:40])
    for genes in [cells.var["highly_variable"], cells.var["highly_variable"].to_numpy()]:
        assert set(pc.find_markers(cells, "kind", genes=genes)["feature"]) == set(GENES[10:40])
    assert set(pc.find_markers(cells, "kind", genes="gene0")["feature"]) == {"gene0"}


def test_a_layer_is_tested_and_stands_in_for_a_missing_x(adata):
    expected = pc.find_markers(adata, "kind")
    adata.layers["double"] = 2 * adata.X
    for X in [adata.X, None]:
        adata.X = X
        table = pc.find_markers(adata, "kind", layer="double")
        np.testing.assert_allclose(table["difference"], 2 * expected["difference"], atol=1e-6)


def test_counts_in_raw_give_ratios_of_means(adata, rng):
    is_b = (adata.obs["kind"] == "B").to_numpy()
    counts = rng.poisson(np.where(is_b[:, None], [8, 4], [2, 1])).astype(np.float32)
    for X in [counts, sparse.csr_matrix(counts)]:
        adata.raw = anndata.AnnData(X, adata.obs[[]])
        with pytest.warns(UserWarning, match="seems to hold counts"):
            pc.find_markers(adata, "kind")
        changes = adata.uns["rank_genes_groups"]["logfoldchanges"]["B"]
        np.testing.assert_allclose(changes, 2, atol=0.3)


@pytest.mark.parametrize(
    "recode",
    [
        lambda codes: codes,
        lambda codes: pd.Categorical(codes, [-1, 0, 1, 2, 3, 7]),
        lambda codes: np.where(codes < 0, np.nan, codes),
        lambda codes: np.where(codes < 0, None, codes.astype(str)),
    ],
    ids=["integers", "categories", "floats", "text"],
)
@pytest.mark.filterwarnings("ignore")
def test_any_column_and_one_rule_for_noise(adata, recode, pyplot):
    codes = np.where(np.arange(500) % 25 == 0, -1, adata.obs["kind"].cat.codes)
    adata.obs["mine"] = recode(codes)
    table = pc.find_markers(adata, "mine", genes=[0, 5])
    X = adata.X.toarray()
    rest = X[(codes >= 0) & (codes != 3), 0]
    assert table["difference"][6] == pytest.approx(X[codes == 3, 0].mean() - rest.mean(), rel=1e-5)
    assert adata.uns["rank_genes_groups"]["pts_rest"]["3"]["gene0"] == pytest.approx(
        np.mean(rest > 0)
    )
    np.testing.assert_array_equal(adata.obs["mine_merged"].isna(), codes < 0)
    plot = sc.pl.rank_genes_groups_dotplot(adata, n_genes=1, dendrogram=False, return_fig=True)
    assert list(plot.dot_size_df.index) == list("0123")
    assert len(pc.plot_valleys(adata, "mine").texts) == 4


def test_held_out_cells_need_no_labels(adata):
    adata.obs["held"] = held = np.arange(500) % 2 == 0
    adata.obs.loc[held, "kind"] = None
    table = pc.find_markers(adata, "kind", held_out="held")
    assert_same(table, pc.from_labels(adata, "kind", held).test_features(b="rest"))
    assert set(adata.uns["rank_genes_groups"]["names"]["B"][:5]) == set(MARKERS["B"])
    assert len(pc.plot_valleys(adata, "kind").texts) == 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("with_raw", [False, True])
def test_backed_lazy_and_dask_data_give_the_same_results(adata, with_raw, tmp_path):
    if with_raw:
        adata.raw = adata
        adata = adata[:, :50].copy()
    adata.var["highly_variable"] = np.arange(adata.n_vars) < 40
    dense, chunked = adata.copy(), adata.copy()
    dense.X = adata.X.toarray()
    chunked.X = dask.array.from_array(adata.X, chunks=(70, -1), asarray=False)
    dense.write_h5ad(tmp_path / "dense.h5ad")
    adata.write_h5ad(tmp_path / "sparse.h5ad")
    adata.write_zarr(tmp_path / "sparse.zarr")
    others = [anndata.read_h5ad(path, backed="r") for path in tmp_path.glob("*.h5ad")]
    others += [anndata.experimental.read_lazy(path) for path in tmp_path.iterdir()]
    expected, selective = pc.find_markers(adata, "kind"), pc.find_markers(adata, 3, genes=[0])
    for other in [*others, chunked]:
        assert_same(pc.find_markers(other, "kind"), expected)
        assert list(np.asarray(other.obs["kind_merged"])) == adata.obs["kind_merged"].tolist()
        assert_same(pc.find_markers(other, 3, genes=[0]), selective)
    assert len(pc.plot_valleys(others[-1], "kind").lines) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["NK", "CD4+/CD25 T"])
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_results_survive_a_file(adata, kind, name, tmp_path):
    adata.obs["kind"] = adata.obs["kind"].cat.rename_categories({"NK": name})
    pc.find_markers(adata, "kind")
    getattr(adata, f"write_{kind}")(tmp_path / f"cells.{kind}")
    restored = getattr(anndata, f"read_{kind}")(tmp_path / f"cells.{kind}")
    pd.testing.assert_frame_equal(frame(restored), frame(adata))
    pd.testing.assert_frame_equal(restored.obs, adata.obs)
    pd.testing.assert_frame_equal(restored.uns["kind_valleys"], adata.uns["kind_valleys"])
    stored = restored.uns["rank_genes_groups"]
    shares = stored["pct_nz_group"][name][:5] if "/" in name else stored["pts"][name][5:10]
    assert list(shares) == [1] * 5
    assert len(pc.plot_valleys(restored, "kind").lines) == 1


@pytest.mark.usefixtures("pyplot")
@pytest.mark.filterwarnings("error")
def test_the_plot_joins_the_clusters_with_no_valley(adata):
    adata.obs["kind"] = adata.obs["kind"].cat.rename_categories({"NK": r"$\frac{$"})
    adata.obs["depth"] = np.asarray(adata.X.sum(axis=1)).ravel()
    with pytest.raises(ValueError, match="call find_markers"):
        pc.plot_valleys(adata, "kind")
    pc.find_markers(adata, "kind")
    adata.uns["kind_colors"] = ["red", "green", "blue", "black"]
    ax = pc.plot_valleys(adata, "kind", ["depth", "gene20"])
    ax.figure.canvas.draw()
    values = sc.get.obs_df(adata, ["kind", "depth", "gene20"])
    medians = values.groupby("kind", observed=True).median().loc[["T early", "T late"]]
    (line,) = ax.lines
    np.testing.assert_allclose(line.get_xydata(), medians, rtol=1e-6)
    assert ax.texts[2].get_bbox_patch().get_edgecolor() == (0, 0, 1, 1)
    for basis in ["tsne", ["depth", "nothing"], ["depth"]]:
        with pytest.raises(ValueError, match="basis"):
            pc.plot_valleys(adata, "kind", basis)
    adata.obs.loc["c0", "kind"] = "T late"
    with pytest.raises(ValueError, match="no valleys for the present clusters"):
        pc.plot_valleys(adata, "kind")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reference": "DC"}, "reference must be 'rest' or one of the clusters 'T early'"),
        ({"cluster_key": "kind"}, "cluster_key must be a new column"),
        ({"cluster_key": None}, "already has a column 'kind_merged'"),
        ({"confidence_level": 0.9}, "got confidence_level"),
        ({"alpha": 2}, "alpha must be in"),
        ({"genes": ["CD4"]}, "CD4"),
        ({"clustering": "kind_merged"}, "at least 2 clusters"),
    ],
)
def test_a_refused_call_stores_nothing(adata, arguments, message):
    adata.obs["kind_merged"] = "by hand"
    before = adata.obs.copy()
    with pytest.raises((ValueError, TypeError), match=message):
        pc.find_markers(adata, **{"clustering": "kind", "cluster_key": "new"} | arguments)
    assert not adata.uns
    pd.testing.assert_frame_equal(adata.obs, before)
