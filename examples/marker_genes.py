"""Marker genes of blood cells, with p-values that allow for the clustering.

The data are 700 cells of 10x Genomics' 68k PBMC set, from the `scanpy` package.
"""

import scanpy as sc

import postclust as pc

adata = sc.datasets.pbmc68k_reduced()
pc.find_markers(adata, pc.KMeans(n_clusters=4))

for cluster, cells in adata.obs.groupby("postclust", observed=True):
    # The data set's own cell types play no part in the clustering or the tests.
    kinds = cells["bulk_labels"].value_counts(normalize=True)
    markers = sc.get.rank_genes_groups_df(adata, cluster, pval_cutoff=0.05).query("scores > 0")
    print(f"\nCluster {cluster}: {len(cells)} cells, {kinds.iloc[0]:.0%} {kinds.index[0]}")
    print(f"{len(markers)} genes are higher than in the other cells, at 5% FDR")
    if len(markers):
        print(markers.head(5).to_string(index=False, float_format="{:.3g}".format))
