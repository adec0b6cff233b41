"""Look for regimes in the covariance of a real time series, in overlapping windows.

The data are the quarterly growth of US output, consumption and investment from 1959 to 2009, from
the Federal Reserve Bank of St. Louis (FRED) by way of statsmodels' macrodata.

The clusters date the calm years from the mid-1980s, and the 191 windows make them look certain. But
only 16 of those windows are separate, which is too few to tell two regimes from one.
"""

import numpy as np
import pandas as pd
from statsmodels.datasets import macrodata

import postclust as pc

WINDOW = 12


def main() -> None:
    levels = macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]]
    levels.index = pd.period_range("1959Q1", periods=len(levels), freq="Q")
    growth = 100 * np.log(levels).diff().dropna()

    windows = growth.rolling(WINDOW).cov()
    fit = pc.HPDKMeans(2, "log-euclidean", n_init=10).fit(windows)
    regimes = pd.Series(fit.labels_, fit.index_)
    print(f"Three-year windows, by their last quarter ({len(regimes)} in all)")
    for _, spell in regimes.groupby(regimes.diff().ne(0).cumsum()):
        print(f"  {spell.index[0]} to {spell.index[-1]}: regime {spell.iloc[0]}")
    deviations = np.sqrt(fit.cluster_centers_.diagonal(0, 1, 2))
    print("\nStandard deviations of growth in each regime, in percent")
    print(pd.DataFrame(deviations, columns=fit.channel_names_).round(2))

    result = fit.test(0, 1, row_cov=pc.OverlappingWindows(WINDOW))
    print("\nDo the regimes differ?")
    print(f"  ignoring the overlap and the clustering: p = {fit.test(0, 1).naive_pvalue:.2g}")
    print(f"  allowing for both: p = {result.pvalue:.2g}")

    # Counting back from the end keeps the last window.
    apart = windows.loc[fit.index_[::-WINDOW][::-1]]
    table = pc.HPDKMeans(2, "log-euclidean", n_init=10).fit(apart).test_channels(0, 1)
    print(f"\nChannels, from the {len(apart) // 3} windows that do not overlap")
    columns = ["channel_a", "channel_b", "quantity", "difference", "naive_pvalue", "pvalue"]
    print(table.to_pandas()[columns].round(3).to_string(index=False))


if __name__ == "__main__":
    main()
