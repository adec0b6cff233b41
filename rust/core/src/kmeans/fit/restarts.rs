//! Choosing among restarts, by the sum of squares within the clusters that each ends with.

use super::record::Members;

/// The clusters in an order that does not depend on their labels.
pub fn unlabelled(clusters: &[Members]) -> Vec<Members> {
    let mut clusters = clusters.to_vec();
    clusters.sort_unstable();
    clusters
}

/// The runs that compete: of those that end with the same clusters, only the first.
pub fn contenders<'a>(endings: impl Iterator<Item = &'a [Members]>) -> Vec<usize> {
    let mut seen = std::collections::BTreeSet::new();
    let firsts = endings
        .enumerate()
        .filter(|(_, clusters)| seen.insert(unlabelled(clusters)));
    firsts.map(|(run, _)| run).collect()
}

/// The first contender that no other `beats`.
pub fn best(contenders: &[usize], beats: impl Fn(usize, usize) -> bool) -> usize {
    (contenders.iter()).fold(0, |best, &run| if beats(run, best) { run } else { best })
}
