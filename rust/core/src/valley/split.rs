//! Which rows decide where to look, and which are counted.

use super::Draw;
use crate::compute::random::{bits_at, uniform_at};

/// A cluster needs this many rows to train on, in each half.
pub const MIN_TRAINING_ROWS: usize = 3;
/// More rows of one cluster than this hardly improve its axes and windows.
const MAX_TRAINING_ROWS: usize = 2500;
/// Up to this many rows, the split matters, and there are several.
const MAX_ROWS_FOR_SPLITS: usize = 5000;
const SPLITS: u64 = 5;

/// The user's clusters, and the seed of everything drawn for them.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    /// Each row's cluster; negative for noise.
    pub codes: &'a [i32],
    /// The number of clusters.
    pub clusters: usize,
    /// The rows that the clustering never saw. If given, they alone are counted.
    pub held_out: Option<&'a [bool]>,
    /// The seed.
    pub seed: u64,
}

/// Rows of one cluster, or of the noise, each standing for `weight` rows.
#[derive(Clone)]
pub(super) struct Part {
    pub rows: Vec<u32>,
    pub weight: u32,
}

/// Rows to train on and rows to count: a part for each cluster, and a last one for the noise.
pub(super) struct Fold {
    pub training: Vec<Part>,
    pub counted: Vec<Part>,
    /// Whether each cluster has enough rows to be judged. Otherwise it is treated as noise.
    pub judged: Vec<bool>,
}

impl Labels<'_> {
    /// The row's cluster, or the number of clusters for noise.
    pub(super) fn group(&self, row: usize) -> usize {
        (self.codes[row] as u32 as usize).min(self.clusters)
    }

    pub(super) fn is_held_out(&self, row: usize) -> bool {
        self.held_out.is_some_and(|mask| mask[row])
    }

    /// Each group's rows that are not held out.
    pub(super) fn known_rows(&self) -> Vec<Vec<u32>> {
        self.by_group(false)
    }

    fn by_group(&self, held_out: bool) -> Vec<Vec<u32>> {
        let mut groups = vec![Vec::new(); self.clusters + 1];
        for row in (0..self.codes.len()).filter(|&row| self.is_held_out(row) == held_out) {
            groups[self.group(row)].push(row as u32);
        }
        groups
    }

    /// The folds of each split. Within a split, no row is counted twice.
    pub(super) fn splits(&self) -> Vec<Vec<Fold>> {
        let known = self.known_rows();
        if self.held_out.is_some() {
            let judged = enough_rows(&known, MIN_TRAINING_ROWS);
            return vec![vec![Fold::new(&known, self.by_group(true), judged)]];
        }
        let judged = enough_rows(&known, 2 * MIN_TRAINING_ROWS);
        let count = if self.codes.len() <= MAX_ROWS_FOR_SPLITS {
            SPLITS
        } else {
            1
        };
        let split = |index| {
            let seed = bits_at(Draw::Halves.seed(self.seed), index);
            let (first, second): (Vec<_>, Vec<_>) =
                known.iter().map(|rows| halve(rows, seed)).unzip();
            vec![
                Fold::new(&first, second.clone(), judged.clone()),
                Fold::new(&second, first, judged.clone()),
            ]
        };
        (0..count).map(split).collect()
    }
}

impl Fold {
    pub fn new(training: &[Vec<u32>], counted: Vec<Vec<u32>>, judged: Vec<bool>) -> Self {
        let thinned = |rows: &Vec<u32>| {
            let stride = rows.len().div_ceil(MAX_TRAINING_ROWS).max(1);
            Part {
                rows: rows.iter().copied().step_by(stride).collect(),
                weight: stride as u32,
            }
        };
        Self {
            training: training.iter().map(thinned).collect(),
            counted: counted
                .into_iter()
                .map(|rows| Part { rows, weight: 1 })
                .collect(),
            judged,
        }
    }
}

fn enough_rows(groups: &[Vec<u32>], least: usize) -> Vec<bool> {
    groups[..groups.len() - 1]
        .iter()
        .map(|rows| rows.len() >= least)
        .collect()
}

/// Two random halves, each in order. A row's draw depends on its position alone, not on its label.
fn halve(rows: &[u32], seed: u64) -> (Vec<u32>, Vec<u32>) {
    let mut halves = [(); 2].map(|()| Vec::with_capacity(rows.len().div_ceil(2)));
    for (done, &row) in rows.iter().enumerate() {
        let wanted = (rows.len() / 2 - halves[0].len()) as f64;
        let is_second = uniform_at(seed, row as usize) * (rows.len() - done) as f64 >= wanted;
        halves[usize::from(is_second)].push(row);
    }
    halves.into()
}
