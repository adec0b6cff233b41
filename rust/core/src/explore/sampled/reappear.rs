//! Whether a rerun has found the same clusters, under any labels.

use std::collections::HashSet;

use crate::compute::partition::NOISE;
use crate::line::Sides;

/// Whether the comparison would be made again after a rerun that `found` these labels.
///
/// Every cluster must reappear, except on a side that is "the rest": one that has all the other
/// clusters, and more of them than its opposite. That side needs only the same rows. It must also
/// still be the rest, since every point of a truncation set has to lead to the same set.
pub fn sides_reappear(sides: &Sides, labels: &[u32], found: &[u32]) -> bool {
    let (few, many) = match sides.a.len() <= sides.b.len() {
        true => (&sides.a, &sides.b),
        false => (&sides.b, &sides.a),
    };
    let all_reappear = |clusters: &[usize]| clusters.iter().all(|k| reappears(*k, labels, found));
    if few.len() == many.len() || few.len() + many.len() < count_clusters(labels) {
        return all_reappear(few) && all_reappear(many);
    }
    all_reappear(few) && same_noise(labels, found) && count_clusters(found) > 2 * few.len()
}

/// Whether two labellings make the same clusters.
pub fn same_clusters(first: &[u32], second: &[u32]) -> bool {
    let pairs = first.iter().zip(second).filter(|pair| *pair.0 != NOISE);
    let pairs = pairs.collect::<HashSet<_>>().len();
    same_noise(first, second) && pairs == count_clusters(first) && pairs == count_clusters(second)
}

fn reappears(cluster: usize, labels: &[u32], found: &[u32]) -> bool {
    let member = |label: &u32| *label as usize == cluster;
    let renamed = labels.iter().position(member).map(|first| found[first]);
    renamed.is_none_or(|renamed| {
        let mut rows = labels.iter().zip(found);
        renamed != NOISE && rows.all(|(label, new)| member(label) == (*new == renamed))
    })
}

fn same_noise(first: &[u32], second: &[u32]) -> bool {
    (first.iter().zip(second)).all(|(a, b)| (*a == NOISE) == (*b == NOISE))
}

fn count_clusters(labels: &[u32]) -> usize {
    // No labelling numbers more clusters than it has rows.
    let mut seen = vec![false; labels.len()];
    for label in labels.iter().filter(|label| **label != NOISE) {
        seen[*label as usize] = true;
    }
    seen.iter().filter(|seen| **seen).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LABELS: [u32; 6] = [0, 0, 1, 2, 2, NOISE];

    fn holds(b: &[usize], found: [u32; 6]) -> bool {
        let (a, b) = (vec![0], b.to_vec());
        sides_reappear(&Sides { a, b }, &LABELS, &found)
    }

    #[test]
    fn clusters_reappear_under_any_label_but_not_as_noise() {
        assert!(holds(&[1], [5, 5, 0, 1, 2, 2]));
        assert!(!holds(&[1], [0, 0, NOISE, 2, 2, 2]));
        assert!(!holds(&[1], [0, 0, 1, 2, 2, 0]));
        assert!(!holds(&[1], [0, 0, 0, 2, 2, NOISE]));
        assert!(!holds(&[1], [0, 3, 1, 2, 2, NOISE]));
    }

    #[test]
    fn the_rest_needs_the_same_rows_in_several_clusters() {
        assert!(holds(&[1, 2], [3, 3, 1, 1, 2, NOISE]));
        assert!(holds(&[1, 2], [3, 3, 0, 1, 2, NOISE]));
        assert!(!holds(&[1, 2], [3, 3, 1, 1, 1, NOISE]));
        assert!(!holds(&[1, 2], [3, 3, 1, 2, 2, 2]));
        assert!(!holds(&[1, 2], [3, 0, 1, 2, 2, NOISE]));
    }
}
