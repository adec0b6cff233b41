"""Which Leiden clusters of blood cells are really apart, and which genes mark them?

The data are 700 cells of 10x Genomics' 68k PBMC set, from the `scanpy` package.
"""

import scanpy as sc

import postclust as pc

adata = sc.datasets.pbmc68k_reduced()
sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
pc.find_markers(adata, "leiden")
pc.find_markers(adata, "leiden_merged")

for cluster, cells in adata.obs.groupby("leiden_merged", observed=True):
    # The data set's own cell types play no part in the clustering or the tests.
    kinds = cells["bulk_labels"].value_counts(normalize=True)
    markers = sc.get.rank_genes_groups_df(adata, cluster, pval_cutoff=0.05).query("scores > 0")
    print(f"\nCluster {cluster}: {len(cells)} cells, {kinds.iloc[0]:.0%} {kinds.index[0]}")
    print(f"{len(markers)} genes are higher than in the other cells, at 5% FDR")
    if len(markers):
        print(markers.head(5).to_string(index=False, float_format="{:.3g}".format))
