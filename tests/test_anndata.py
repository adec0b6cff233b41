"""`find_markers` by the selective test, read back through scanpy."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import postclust as pc

GENES = [f"gene{j}" for j in range(12)]


@pytest.fixture
def adata():
    """Cell type k has gene k as its marker. gene3 is in type 0 alone, and gene11 is in no cell."""
    rng = np.random.default_rng(0)
    rates = np.full((3, 12), 8.0) + 300 * np.eye(3, 12)
    rates[:, 3], rates[:, 11] = [2, 0, 0], 0
    X = np.log1p(rng.poisson(np.repeat(rates, 40, axis=0)))
    return anndata.AnnData(X, var=pd.DataFrame(index=GENES))


def frame(adata, **options):
    return sc.get.rank_genes_groups_df(adata, None, **options)


@pytest.mark.parametrize(("reference", "groups"), [("rest", "012"), (1, "02"), ("1", "02")])
def test_scanpy_reads_the_tests_of_the_fit(adata, reference, groups):
    pc.find_markers(adata, 3, reference)
    fit = pc.KMeans(3).fit(adata.to_df())
    expected = fit.test_features(b="rest" if reference == "rest" else 1).to_pandas()
    assert adata.obs["postclust"].tolist() == list(map(str, fit.labels_))
    assert "".join(frame(adata)["group"].unique()) == groups
    for group in groups:
        found = sc.get.rank_genes_groups_df(adata, group)
        rows = expected[expected["cluster_a"] == int(group)].set_index("feature")
        rows = rows.loc[found["names"]]
        np.testing.assert_array_equal(found["pvals"], rows["pvalue"])
        np.testing.assert_array_equal(found["pvals_adj"], rows["adjusted_pvalue"])
        np.testing.assert_array_equal(found["scores"], rows["statistic"].fillna(0))
        assert found["scores"].is_monotonic_decreasing
        assert found["names"][0] == f"gene{group}"


@pytest.mark.parametrize("base", [None, 2])
@pytest.mark.parametrize("reference", ["rest", "1"])
def test_fold_changes_are_scanpys(adata, reference, base):
    adata.uns["log1p"] = {"base": base}
    pc.find_markers(adata, 3, reference)
    sc.tl.rank_genes_groups(adata, "postclust", reference=reference, key_added="theirs")
    both = frame(adata).merge(frame(adata, key="theirs"), on=["group", "names"])
    np.testing.assert_allclose(both["logfoldchanges_x"], both["logfoldchanges_y"], atol=1e-4)


def test_every_kind_of_storage_gives_the_same_tests(adata, tmp_path):
    expected = pc.find_markers(adata.copy(), 3)["pvalue"]
    layered = anndata.AnnData(
        0 * adata.X, var=adata.var, layers={"log": sparse.csc_matrix(adata.X)}
    )
    layered.raw = layered
    with_raw = anndata.AnnData(0 * adata.X, var=adata.var)
    with_raw.raw = adata[:, ::-1].copy()
    anndata.AnnData(sparse.csr_matrix(adata.X), var=adata.var).write_h5ad(tmp_path / "sparse.h5ad")
    adata.write_h5ad(tmp_path / "dense.h5ad")
    backed = [anndata.read_h5ad(path, backed="r") for path in tmp_path.iterdir()]
    for data, layer in [(layered, "log"), (with_raw, None), *((data, None) for data in backed)]:
        np.testing.assert_array_equal(pc.find_markers(data, 3, layer=layer)["pvalue"], expected)


def test_the_selective_test_keeps_to_the_genes_of_adata(adata):
    adata.var["hv"] = adata.var_names.isin(["gene1", "gene5"])
    expected = pc.find_markers(adata[:, :6].copy(), 3).to_pandas()
    adata.raw = adata
    few = adata[:, :6].copy()
    few.X = 0 * few.X
    pd.testing.assert_frame_equal(pc.find_markers(few, 3).to_pandas(), expected)
    hv = few.var["hv"]
    for genes in [hv, hv[::-1], hv.to_numpy(), adata.var["hv"], {"gene1", "gene5"}, [1, 5]]:
        assert set(pc.find_markers(few, 3, genes=genes)["feature"]) == {"gene1", "gene5"}
    with pytest.raises(ValueError, match=r"'gene9', which only adata\.raw has"):
        pc.find_markers(few, 3, genes=["gene9"])
    few.var_names = [f"renamed{j}" for j in range(6)]
    with pytest.raises(ValueError, match=r"lacks 'renamed0'.*use_raw=False"):
        pc.find_markers(few, 3)


@pytest.mark.parametrize(("rates", "scale"), [((20, 80), 1), ((2, 8), 1), ((20, 80), 1.01)])
def test_fold_changes_of_counts(rates, scale, rng):
    counts = scale * rng.poisson(np.repeat([[rates[0], 0], [rates[1], 20]], 300, axis=0))
    cells = anndata.AnnData(counts.astype(float))
    cells.raw = cells.copy()
    sc.pp.log1p(cells)
    with pytest.warns(UserWarning, match="seems to hold counts") as caught:
        pc.find_markers(cells, 2)
    assert caught[0].filename == __file__
    changes = frame(cells).query("names == '0'")["logfoldchanges"]
    np.testing.assert_allclose(changes, [-2, 2], atol=0.2)


def test_real_markers_rank_first():
    cells = sc.datasets.pbmc68k_reduced()
    kinds = cells.obs["bulk_labels"]
    cells = cells[kinds.isin(["CD56+ NK", "CD19+ B", "CD14+ Monocyte"])].copy()
    pc.find_markers(cells, pc.AgglomerativeClustering(3))
    killers = cells.obs.query("bulk_labels == 'CD56+ NK'")["postclust"].mode()[0]
    assert {"NKG7", "GNLY", "GZMB"} <= set(cells.uns["rank_genes_groups"]["names"][killers][:10])


def test_a_view_of_a_backed_file_is_refused_before_any_work(adata, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    model = pc.KMeans(3)
    with pytest.raises(ValueError, match=r"view of a backed file.*to_memory"):
        pc.find_markers(anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")[:100], model)
    assert not hasattr(model, "labels_")


def test_results_survive_a_file(adata, tmp_path):
    pc.find_markers(adata, 3, genes=["gene2", "gene0"], confidence_level=0.9, key_added="mine")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    restored = anndata.read_h5ad(tmp_path / "cells.h5ad")
    pd.testing.assert_frame_equal(frame(restored, key="mine"), frame(adata, key="mine"))
    stored = restored.uns["mine"]
    assert stored["names"]["0"].tolist() == ["gene0", "gene2"]
    assert np.all(stored["ci_low"]["0"] < stored["difference"]["0"])
    assert stored["logfoldchanges"]["0"][0] > 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "plot", ["", "_dotplot", "_matrixplot", "_heatmap", "_tracksplot", "_violin"]
)
def test_scanpy_plots_the_markers(adata, pyplot, plot):
    draw = getattr(sc.pl, f"rank_genes_groups{plot}")
    # What scanpy derives from a first clustering must not outlive it.
    pc.find_markers(adata, 2)
    sc.tl.dendrogram(adata, "postclust")
    pc.find_markers(adata, 3)
    draw(adata, n_genes=1, show=False)
    texts = pyplot.gcf().findobj(pyplot.Text)
    assert "gene2" in {text.get_text() for text in texts}


def test_other_estimators_and_noise(adata):
    def by_marker(X):
        labels = X.iloc[:, :3].to_numpy().argmax(axis=1)
        return np.where(np.arange(len(X)) < 5, -1, labels)

    pc.find_markers(adata, pc.CustomClustering(by_marker), genes=[0, 5], cluster_key="mine")
    assert adata.obs["mine"].isna().sum() == 5
    stored, labels = adata.uns["rank_genes_groups"], adata.obs["mine"].cat.codes.to_numpy()
    assert stored["names"]["0"][0] == "gene0"
    gap = adata.X[labels == 0, 0].mean() - adata.X[labels > 0, 0].mean()
    assert stored["difference"]["0"][0] == pytest.approx(gap)
    ward = pc.AgglomerativeClustering(3)
    pc.find_markers(adata, ward)
    assert adata.obs["postclust"].cat.codes.tolist() == ward.labels_.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"clustering": "leiden"}, "clustering must name one of the columns"),
        ({"clustering": np.zeros(120)}, "put labels in adata.obs"),
        ({"clustering": len}, "wrap it in postclust.CustomClustering"),
        ({"reference": 3}, "reference must be 'rest' or one of the clusters '0', '1', '2'"),
        ({"layer": "counts"}, "layer must be one of"),
        ({"use_raw": True}, "adata.raw is None"),
        ({"genes": ["CD4"]}, "CD4"),
    ],
)
def test_a_refused_call_stores_nothing(adata, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pc.find_markers(adata, **{"clustering": 3} | arguments)
    assert not adata.uns
    assert adata.obs.empty
