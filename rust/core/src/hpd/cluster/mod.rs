//! Riemannian and fuzzy k-means: starts and restarts.
//!
//! Hard clustering under a flat metric is [`crate::kmeans`] on the coordinates, and is not here.

mod fuzzy;
mod lloyd;
mod memberships;
mod solution;

use self::fuzzy::{Curved, Flat};
pub use self::memberships::memberships;
use self::solution::too_few_distinct;
pub use self::solution::{Options, Solution};
use super::mean::Centre;
use super::{Form, Metric, Stack};
use crate::Result;
use crate::compute::exec::Exec;
use crate::kmeans::Init;

/// Up to this work for one pass over the subjects, threads take whole restarts.
const MAX_UNSHARED_WORK: usize = 1 << 22;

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
        .map(|stream| Ok(runs.seeding(&data, stream, exec)?.rows))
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
