//! Each row's cluster probabilities, and what they imply for any feature.

use ndarray::{Array2, ArrayView2};

use super::boundaries::{Boundaries, Tally};
use super::weights::{MAX_CLUSTERS, Weights, probabilities};
use crate::compute::exec::Exec;
use crate::compute::random::uniform_at;
use crate::valley::Draw;
use crate::valley::discriminant::{Discriminant, relative};
use crate::valley::points::Points;
use crate::valley::split::{Fold, Labels};
use crate::{Error, Result, vectorized};

const BLOCK_ROWS: usize = 512;
const MAX_TASKS: usize = 16;
/// The score of a cluster that is too small to judge.
const IMPOSSIBLE: f64 = -1e30;

/// What the weights of rows are made from.
pub struct Membership {
    /// Rows by clusters: log probabilities, from the folds in which each row was counted.
    pub scores: Array2<f32>,
    /// A cluster for each row, drawn with those probabilities; -1 if it is not counted.
    /// Unlike the labels, these groups are not cut off at the boundaries.
    pub groups: Vec<i32>,
    /// For a group and a neighbour, the share of a row's lead in the bias; 0 if not a neighbour.
    pub slopes: Array2<f64>,
    /// The same times the mean lead.
    pub intercepts: Array2<f64>,
    /// What turns weighted sums into statistics.
    pub mixture: Mixture,
}

/// The part of a [`Membership`] that does not grow with the rows.
pub struct Mixture {
    /// The rows drawn for each cluster.
    pub counts: Vec<f64>,
    /// The sum of each cluster's probabilities.
    pub sizes: Vec<f64>,
    /// Each group, and then the clusters that it shares a boundary with.
    pub neighbours: Vec<Vec<usize>>,
    /// From corrected sums to means. It undoes the leak of each cluster into its neighbours' sums.
    pub unmixing: Array2<f64>,
    /// For each cluster, about how many more rows may cross its boundaries than Gaussian ones would.
    pub strays: Vec<f64>,
    /// For each group, the sums of products of its rows' corrected weights, by its neighbours.
    pub products: Vec<Array2<f64>>,
}

impl Membership {
    /// `apart` says which pairs of clusters have a valley between them.
    pub fn new(
        points: Points,
        labels: &Labels,
        apart: ArrayView2<bool>,
        exec: &Exec,
    ) -> Result<Self> {
        let clusters = labels.clusters;
        if clusters > MAX_CLUSTERS {
            return Err(Error::Invalid(format!(
                "there must be at most {MAX_CLUSTERS} clusters"
            )));
        }
        let (mut scores, mut groups) = cross_fitted_scores(points, labels, exec)?;
        let tally = draw_groups(&mut scores, &mut groups, labels, exec)?;
        let mut members = vec![Vec::new(); clusters];
        for (row, &group) in groups.iter().enumerate().filter(|(_, group)| **group >= 0) {
            members[group as usize].push(row as u32);
        }
        let counts: Vec<f64> = members.iter().map(|rows| rows.len() as f64).collect();

        let Boundaries {
            slopes,
            intercepts,
            unmixing,
            strays,
        } = Boundaries::new(&tally, &counts, apart)?;

        let weights = Weights::new(&scores, slopes.view(), intercepts.view());
        let work = scores.len() * (clusters + 32);
        let products = exec.map(members.iter().enumerate(), work, |(group, rows)| {
            let mut sum = weights.products(group, &[]);
            for rows in rows.chunks(BLOCK_ROWS) {
                exec.check()?;
                sum += &weights.products(group, rows);
            }
            Ok(sum)
        })?;
        let neighbours = (0..clusters)
            .map(|group| weights.neighbours(group).collect())
            .collect();
        Ok(Self {
            scores: Array2::from_shape_vec((groups.len(), clusters), scores).expect("whole rows"),
            mixture: Mixture {
                unmixing,
                strays,
                sizes: tally.sizes.to_vec(),
                counts,
                neighbours,
                products,
            },
            groups,
            slopes,
            intercepts,
        })
    }
}

/// Each counted row's scores, averaged over the splits, and 0 for those rows or -1 for others.
fn cross_fitted_scores(
    points: Points,
    labels: &Labels,
    exec: &Exec,
) -> Result<(Vec<f32>, Vec<i32>)> {
    let (rows, clusters, splits) = (labels.codes.len(), labels.clusters, labels.splits());
    let (mut scores, mut groups) = (vec![0.0; rows * clusters], vec![-1; rows]);
    let share = (splits.len() as f32).recip();
    let folds = splits
        .iter()
        .flatten()
        .filter(|fold| fold.judged.contains(&true));
    let work = 4 * rows * points.dims.pow(2) * (splits.len() - 1);
    let fits = exec.map(folds.collect::<Vec<_>>().into_iter(), work, |fold| {
        Ok((fold, Discriminant::fit(points, fold, exec)?))
    })?;
    for (fold, fit) in fits {
        let priors = log_priors(fold);
        let mut counted = vec![false; rows];
        for (group, part) in fold.counted.iter().enumerate() {
            // The rows of a tiny cluster are often outliers, and belong to no other.
            if labels.held_out.is_some() || fold.judged.get(group) != Some(&false) {
                for &row in &part.rows {
                    (counted[row as usize], groups[row as usize]) = (true, 0);
                }
            }
        }
        let blocks = scores
            .chunks_mut(BLOCK_ROWS * clusters)
            .zip(counted.chunks(BLOCK_ROWS));
        let work = rows * clusters * (points.dims + 8);
        exec.map(blocks.enumerate(), work, |(block, (sums, counted))| {
            let first = block * BLOCK_ROWS;
            let rows = (0..counted.len()).filter(|&row| counted[row]);
            let rows: Vec<u32> = rows.map(|row| (first + row) as u32).collect();
            let (mut found, mut single) = (fit.scores(points, &rows), vec![0.0; clusters]);
            let found = found.as_slice_mut().expect("a standard layout");
            vectorized!(_ => for (&row, found) in rows.iter().zip(found.chunks_exact_mut(clusters)) {
                found.iter_mut().zip(&priors).for_each(|(score, prior)| *score += prior);
                relative(found, &mut single);
                let sums = &mut sums[(row as usize - first) * clusters..][..clusters];
                sums.iter_mut().zip(&single).for_each(|(sum, score)| *sum += share * score);
            });
            Ok(())
        })?;
    }
    Ok((scores, groups))
}

fn log_priors(fold: &Fold) -> Vec<f64> {
    let sizes = fold
        .training
        .iter()
        .map(|part| part.rows.len() as f64 * f64::from(part.weight));
    let prior = |(size, &judged): (f64, &bool)| if judged { size.ln() } else { IMPOSSIBLE };
    sizes.zip(&fold.judged).map(prior).collect()
}

/// Turns the counted rows' scores into log probabilities, and draws a group for each.
fn draw_groups(
    scores: &mut [f32],
    groups: &mut [i32],
    labels: &Labels,
    exec: &Exec,
) -> Result<Tally> {
    let (clusters, seed) = (labels.clusters, Draw::Membership.seed(labels.seed));
    // Drawn in the order of the clusters' first rows, so that their names change nothing.
    let (known, mut order) = (labels.known_rows(), Vec::from_iter(0..clusters));
    order.sort_by_key(|&cluster| known[cluster].first());
    let size = groups
        .len()
        .div_ceil(MAX_TASKS)
        .next_multiple_of(4 * BLOCK_ROWS);
    let work = scores.len() * (clusters + 32);
    let tasks = scores
        .chunks_mut(size * clusters)
        .zip(groups.chunks_mut(size));
    let tallies = exec.map(tasks.enumerate(), work, |(task, (scores, groups))| {
        let mut tally = Tally::new(clusters);
        let blocks = scores
            .chunks_mut(BLOCK_ROWS * clusters)
            .zip(groups.chunks_mut(BLOCK_ROWS));
        for (block, (scores, groups)) in blocks.enumerate() {
            exec.check()?;
            let mut chances = Array2::<f32>::zeros((groups.len(), clusters));
            let by_row = chances.as_slice_mut().expect("a standard layout");
            let rows = scores
                .chunks_exact_mut(clusters)
                .zip(by_row.chunks_exact_mut(clusters));
            let rows = (task * size + block * BLOCK_ROWS..).zip(rows.zip(groups));
            vectorized!(_ => for (row, ((scores, chances), group)) in rows {
                if *group < 0 {
                    continue;
                }
                let drawn = draw(scores, chances, &order, uniform_at(seed, row) as f32);
                tally.add_leads(drawn, scores);
                *group = drawn as i32;
            });
            tally.add_probabilities(&chances.mapv(f64::from));
        }
        Ok(tally)
    })?;
    Ok(tallies.into_iter().fold(Tally::new(clusters), Tally::add))
}

/// Normalises one row's scores, gives their probabilities, and picks a cluster by them.
#[inline(always)]
fn draw(scores: &mut [f32], chances: &mut [f32], order: &[usize], uniform: f32) -> usize {
    let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    scores.iter_mut().for_each(|score| *score -= largest);
    probabilities(scores, chances);
    let log_total = chances.iter().sum::<f32>().ln();
    scores.iter_mut().for_each(|score| *score -= log_total);
    probabilities(scores, chances);
    let (mut below, mut drawn) = (0.0, 0);
    for &cluster in order {
        let chance = chances[cluster];
        drawn = if (below <= uniform) & (chance > 0.0) {
            cluster
        } else {
            drawn
        };
        below += chance;
    }
    drawn
}
