//! Riemannian and fuzzy k-means: starts, restarts, numbering and tests.
//!
//! Hard clustering under a flat metric is [`crate::kmeans`] on the coordinates, and is not here.

use std::sync::Arc;

use super::fuzzy::{self, Curved, Flat};
use super::karcher::Centre;
use super::{Form, Metric, Stack, lloyd};
use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::partition::order_of_appearance;
use crate::explore::sampled::BlackBox;
use crate::kmeans::{self, Init, renumbered};
use crate::{Error, Result};

/// Up to this work for one pass over the subjects, threads take whole restarts.
const MAX_UNSHARED_WORK: usize = 1 << 22;

/// The parameters of a fit.
#[derive(Clone, Debug)]
pub struct Options {
    /// K, the starts and the cap on moves. Given centres are in the metric's form.
    pub runs: kmeans::Options,
    /// The metric.
    pub metric: Metric,
    /// 1 for hard clustering, or more.
    pub fuzziness: f64,
    /// A fuzzy fit ends when no centre moves by more than this share of the clusters' spread.
    pub tol: f64,
}

/// The outcome of a fit.
pub struct Solution {
    /// The nearest centre of each subject.
    pub labels: Vec<u32>,
    /// The coordinates of the K centres.
    pub centres: Vec<f64>,
    /// The S × K memberships of a fuzzy fit.
    pub memberships: Option<Vec<f64>>,
    /// The sum of squared distances, each times its membership to the power of the fuzziness.
    pub objective: f64,
    /// How often the centres moved.
    pub iterations: usize,
    /// Whether the fit ended before `max_iter` was used up.
    pub converged: bool,
    /// A bound on the distance from each centre to the mean that it stands for.
    pub mean_error: f64,
}

/// Clusters subjects that are in the metric's form.
pub fn fit(stack: &Stack, options: &Options, exec: &Exec) -> Result<Solution> {
    let starts = starts(stack, options, exec)?;
    let work = match stack.subjects() * stack.positions * stack.shape.work() {
        ..MAX_UNSHARED_WORK => usize::MAX,
        _ => 0,
    };
    let mut best: Option<Solution> = None;
    // Solutions are as large as the data, so only a few are held at once.
    for starts in starts.chunks(if work > 0 { 64 } else { 1 }) {
        for solution in exec.map(starts.iter(), work, |start| {
            run(stack, start, options, exec)
        })? {
            if best
                .as_ref()
                .is_none_or(|best| solution.objective < best.objective)
            {
                best = Some(solution);
            }
        }
    }
    let mut best = best.expect("there is at least one start");
    if !options.runs.is_explicit() {
        best.renumber(options.runs.clusters);
    }
    Ok(best)
}

/// A fit as its tests see it: log-Euclidean coordinates that are moved and clustered again.
pub fn testable(
    stack: &Stack,
    labels: Vec<u32>,
    options: Options,
    exec: &Exec,
) -> Result<(BlackBox, Arc<Data>)> {
    let logarithms = stack.convert(Form::Log, exec)?;
    let (layout, form) = (logarithms.with_values(Vec::new()), stack.form);
    let (data, clusters) = (
        Arc::new(logarithms.into_data(f64::EPSILON)?),
        options.runs.clusters,
    );
    let recluster = move |moved: Data, exec: &Exec| {
        let origins = moved.origin().iter().cycle();
        let values = moved.values().iter().zip(origins).map(|(a, b)| a + b);
        let subjects = layout.with_values(values.collect()).convert(form, exec)?;
        match fit(&subjects, &options, exec) {
            Ok(solution) => Ok(Some(solution.labels)),
            // Far along the line, matrices leave the range of floating point.
            Err(Error::Invalid(_) | Error::NotFinite) => Ok(None),
            Err(error) => Err(error),
        }
    };
    let fit = BlackBox::new(Arc::clone(&data), labels, clusters, recluster, exec)?;
    Ok((fit, data))
}

/// The starting subjects of each run, drawn among the log-Euclidean coordinates if the metric is
/// Riemannian.
fn starts(stack: &Stack, options: &Options, exec: &Exec) -> Result<Vec<Vec<usize>>> {
    let runs = &options.runs;
    let coordinates = match (&runs.init, options.metric) {
        (Init::Centres(_), _) => return Ok(vec![Vec::new()]),
        (Init::Rows(rows), _) => return Ok(vec![rows.clone()]),
        (Init::PlusPlus, Metric::Riemannian) => stack.convert(Form::Log, exec)?,
        _ => stack.clone(),
    };
    let data = coordinates.into_data(f64::EPSILON)?;
    data.check_distinct_rows(runs.clusters, exec)?;
    let streams = runs.streams().into_iter();
    streams
        .map(|stream| runs.starting_rows(&data, stream, exec))
        .collect()
}

fn run(stack: &Stack, rows: &[usize], options: &Options, exec: &Exec) -> Result<Solution> {
    let mut start: Vec<&[f64]> = match &options.runs.init {
        Init::Centres(centres) => centres.chunks(stack.width()).collect(),
        _ => rows.iter().map(|row| stack.subject(*row)).collect(),
    };
    // Equal centres would have equal fuzzy memberships for ever.
    let mut subjects = stack.values.chunks(stack.width());
    for k in 1..start.len() {
        if start[..k].contains(&start[k]) {
            let unused = subjects.find(|subject| !start.contains(subject));
            start[k] = unused.ok_or_else(|| too_few_distinct(start.len()))?;
        }
    }
    if options.metric != Metric::Riemannian {
        let centres = start.concat();
        return fuzzy::cluster(&mut Flat { stack, centres }, options, exec);
    }
    let centres = start.into_iter().map(Centre::new).collect();
    if options.fuzziness == 1.0 {
        lloyd::cluster(stack, centres, options.runs.max_iter, exec)
    } else {
        fuzzy::cluster(&mut Curved { stack, centres }, options, exec)
    }
}

impl Solution {
    /// Numbers the clusters by first appearance.
    fn renumber(&mut self, clusters: usize) {
        let numbers = order_of_appearance(&self.labels, clusters);
        self.labels
            .iter_mut()
            .for_each(|label| *label = numbers[*label as usize]);
        self.centres = renumbered(&self.centres, self.centres.len() / clusters, &numbers);
        for row in self
            .memberships
            .iter_mut()
            .flat_map(|table| table.chunks_mut(clusters))
        {
            row.copy_from_slice(&renumbered(row, 1, &numbers));
        }
    }
}

/// The subject farthest from its centre, where an emptied cluster restarts.
pub(super) fn farthest(distances: &[f64], clusters: usize) -> Result<usize> {
    match distances
        .iter()
        .enumerate()
        .rev()
        .max_by(|a, b| a.1.total_cmp(b.1))
    {
        Some((subject, distance)) if *distance > 0.0 => Ok(subject),
        _ => Err(too_few_distinct(clusters)),
    }
}

fn too_few_distinct(clusters: usize) -> Error {
    Error::Invalid(format!(
        "n_clusters={clusters} is more than the number of distinct subjects"
    ))
}
