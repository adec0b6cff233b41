//! Lloyd's algorithm under the Riemannian metric.
//!
//! The labels are those of exact means and all distances, at a fraction of the decompositions:
//! the triangle inequality rules out most distances (Elkan), and a mean is only refined until its
//! error can change no label.

use super::solution::{Solution, farthest};
use crate::Result;
use crate::compute::exec::{Exec, runs};
use crate::hpd::Stack;
use crate::hpd::distance::riemannian_squares;
use crate::hpd::mean::{self, Centre, Members, Regrouping};

/// The error of the means, as a share of their clusters' spread, at which labels are first tried.
const COARSE: f64 = 1e-2;
/// Allows for the rounding of computed distances, so that a bound never decides a near tie.
const ROUNDING: f64 = 1e-7;
/// The most pairs whose distances are found in one pass.
const MAX_PAIRS: usize = 1 << 17;

/// Clusters `stack` from the centres `start`, moving them at most `max_iter` times.
pub fn cluster(
    stack: &Stack,
    start: Vec<Centre>,
    max_iter: usize,
    exec: &Exec,
) -> Result<Solution> {
    let mut lloyd = Lloyd::new(stack, start, exec)?;
    let mut grouped = Vec::new();
    let (mut iterations, mut converged) = (0, false);
    while !converged && iterations < max_iter {
        iterations += 1;
        let groups = lloyd.groups(&grouped);
        mean::jump(stack, &mut lloyd.centres, &groups, exec)?;
        mean::regroup(stack, &mut lloyd.centres, groups, exec)?;
        grouped.clone_from(&lloyd.labels);
        let moves = lloyd.move_centres(if iterations == max_iter { 0.0 } else { COARSE })?;
        converged = moves.is_empty();
        lloyd.apply(moves)?;
    }
    let (centres, mean_error) = mean::summary(stack, &lloyd.centres);
    Ok(Solution {
        centres,
        objective: lloyd
            .nearest
            .iter()
            .map(|distance| distance * distance)
            .sum(),
        mean_error,
        labels: lloyd.labels,
        memberships: None,
        iterations,
        converged,
    })
}

/// A subject, its new label, and its distance from that centre.
type Move = (u32, u32, f64);

struct Lloyd<'a> {
    stack: &'a Stack,
    exec: &'a Exec<'a>,
    centres: Vec<Centre>,
    labels: Vec<u32>,
    /// Each subject's distance from its own centre.
    nearest: Vec<f64>,
    /// For each subject and centre, a past distance plus how far the centre had travelled by then.
    bounds: Vec<f32>,
}

impl<'a> Lloyd<'a> {
    fn new(stack: &'a Stack, centres: Vec<Centre>, exec: &'a Exec) -> Result<Self> {
        let (subjects, clusters) = (stack.subjects(), centres.len());
        let first = mean::positions_of(stack, &centres[..1]);
        let mut nearest = riemannian_squares([stack, &first], subjects, |i| (i, 0), exec)?;
        nearest
            .iter_mut()
            .for_each(|square| *square = square.sqrt());
        let mut lloyd = Self {
            stack,
            exec,
            centres,
            labels: vec![0; subjects],
            nearest,
            bounds: vec![0.0; subjects * clusters],
        };
        let (moves, _) = lloyd.find_moves(0.0)?;
        lloyd.apply(moves)?;
        Ok(lloyd)
    }

    /// The members of each cluster that has changed since the labels were `before`.
    fn groups(&self, before: &[u32]) -> Vec<Option<Regrouping>> {
        let mut groups: Vec<[Members; 2]> =
            self.centres.iter().map(|_| Default::default()).collect();
        for (subject, label) in self.labels.iter().enumerate() {
            groups[*label as usize][0].push(subject, 1.0);
            if let Some(old) = before.get(subject).filter(|old| *old != label) {
                groups[*label as usize][1].push(subject, 1.0);
                groups[*old as usize][1].push(subject, -1.0);
            }
        }
        let changed = |([members, changes], centre): ([Members; 2], &Centre)| {
            let is_new = centre.members.subjects.is_empty();
            (is_new || !changes.subjects.is_empty()).then_some((members, Some(changes)))
        };
        groups.into_iter().zip(&self.centres).map(changed).collect()
    }

    /// Brings the centres close enough to the means to tell which subjects change cluster. If none
    /// does, the means are finished.
    fn move_centres(&mut self, mut tolerance: f64) -> Result<Vec<Move>> {
        loop {
            mean::settle(self.stack, &mut self.centres, tolerance, self.exec)?;
            for centre in &self.centres {
                for (subject, square) in centre.members.subjects.iter().zip(&centre.squares) {
                    self.nearest[*subject as usize] = square.sqrt();
                }
            }
            let unfinished = self.centres.iter().filter(|centre| !centre.is_settled(0.0));
            let error = unfinished.map(Centre::error).fold(0.0, f64::max);
            let (moves, margin) = self.find_moves(2.0 * error)?;
            if error == 0.0 || (margin > 2.0 * error && !moves.is_empty()) {
                return Ok(moves);
            }
            tolerance *= if margin > 2.0 * error { 0.0 } else { 0.1 };
        }
    }

    /// The subjects that are nearer to another centre, and the least margin between a subject's
    /// two nearest centres, if it is below `slack`.
    fn find_moves(&mut self, slack: f64) -> Result<(Vec<Move>, f64)> {
        let clusters = self.centres.len();
        let centres = mean::positions_of(self.stack, &self.centres);
        let travelled: Vec<_> = self.centres.iter().map(|centre| centre.travelled).collect();
        let bound = |distance: f64, k: usize| ((distance + travelled[k]) as f32).next_down();
        let (mut moves, mut margin) = (Vec::new(), f64::INFINITY);
        let mut pairs = Vec::new();
        for run in runs(0..self.labels.len(), MAX_PAIRS.div_ceil(clusters)) {
            self.exec.check()?;
            pairs.clear();
            for subject in run {
                let (label, own) = (self.labels[subject] as usize, self.nearest[subject]);
                let bounds = &mut self.bounds[subject * clusters..][..clusters];
                bounds[label] = bound(own, label);
                let reach = own + slack + ROUNDING * (1.0 + own);
                for (k, (bound, travelled)) in bounds.iter().zip(&travelled).enumerate() {
                    if f64::from(*bound) - travelled <= reach && k != label {
                        pairs.push((subject, k));
                    }
                }
            }
            let stacks = [self.stack, &centres];
            let squares = riemannian_squares(stacks, pairs.len(), |i| pairs[i], self.exec)?;
            let mut squares = squares.into_iter();
            for rivals in pairs.chunk_by(|a, b| a.0 == b.0) {
                let subject = rivals[0].0;
                let label = self.labels[subject];
                let (mut best, mut second) = ((self.nearest[subject], label), f64::INFINITY);
                for (&(_, k), square) in rivals.iter().zip(&mut squares) {
                    let rival = (square.sqrt(), k as u32);
                    self.bounds[subject * clusters + k] = bound(rival.0, k);
                    second = second.min(rival.0.max(best.0));
                    best = if rival < best { rival } else { best };
                }
                margin = margin.min(second - best.0);
                if best.1 != label {
                    moves.push((subject as u32, best.1, best.0));
                }
            }
        }
        Ok((moves, margin))
    }

    /// Relabels subjects. An emptied cluster restarts at the subject farthest from its centre.
    fn apply(&mut self, mut moves: Vec<Move>) -> Result<()> {
        let clusters = self.centres.len();
        loop {
            for (subject, label, distance) in moves {
                (
                    self.labels[subject as usize],
                    self.nearest[subject as usize],
                ) = (label, distance);
            }
            let mut used = vec![false; clusters];
            self.labels
                .iter()
                .for_each(|label| used[*label as usize] = true);
            let Some(empty) = used.iter().position(|used| !used) else {
                return Ok(());
            };
            let farthest = farthest(&self.nearest, clusters)?;
            self.centres[empty] = Centre::new(self.stack.subject(farthest));
            self.bounds[empty..]
                .iter_mut()
                .step_by(clusters)
                .for_each(|bound| *bound = 0.0);
            moves = self.find_moves(0.0)?.0;
        }
    }
}
