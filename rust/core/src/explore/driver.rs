//! Runs a family of tests on any clustering, sharing their work and spreading it over threads.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Axis, s};

use crate::compute::exec::{Exec, runs};
use crate::compute::products;
use crate::explore::selection::{Clustering, Conditioning, Settings};
use crate::explore::tester::{Comparison, Tester};
use crate::inference::shape::Projected;
use crate::inference::{Outcome, Remark, Request, hypothesis};
use crate::line::Contrast;
use crate::{Error, Result};

/// The most numbers held at once for a batch of comparisons, and for a block of features.
const BATCH_VALUES: usize = 1 << 23;
/// A block of features is never cut down below this many numbers.
const MIN_BLOCK_VALUES: usize = 1 << 19;
/// A test is worth a thread even on few rows.
const WORK_PER_TEST: usize = 100_000;
/// This many tests on one set of axes keep the threads busy by themselves.
const MANY_TESTS: usize = 16;
/// So do this many shapes whose axes are made from projected parts, which takes one thread each.
const MANY_SHAPES: usize = 4;

/// Runs the tests, and returns what `keep` makes of each, by comparison and then by feature.
pub fn run<T: Send>(
    clustering: &dyn Clustering,
    request: &Request,
    asked: Settings,
    exec: &Exec,
    keep: impl Fn(Outcome, &Contrast) -> T + Sync,
) -> Result<Vec<T>> {
    let settings = Settings {
        conditioning: conditioning(clustering, asked.conditioning)?,
        ..asked
    };
    let tester = Tester::new(clustering, request, exec)?;
    let keep = |mut outcome: Outcome, comparison: &Comparison| {
        exec.advance();
        if settings.conditioning != asked.conditioning {
            outcome.remarks.insert(Remark::NotConverged);
        }
        keep(outcome, comparison.contrast)
    };
    let mut kept = Vec::new();
    for batch in runs(0..request.comparisons.len(), batch_size(&tester)) {
        let work = work(&tester, batch.len());
        let contrasts = exec.map(request.comparisons[batch.clone()].iter(), work, |sides| {
            Ok(hypothesis::contrast(
                clustering.partition(),
                sides,
                request.row_covariance,
            ))
        })?;
        let comparisons = exec.map(contrasts.iter().zip(batch), work, |(contrast, index)| {
            tester.comparison(contrast, index, settings)
        })?;
        kept.extend(if request.separately || request.tested.len() == 1 {
            separately(&tester, &comparisons, &keep)?
        } else {
            exec.map(comparisons.iter(), work, |comparison| {
                Ok(keep(tester.together(comparison)?, comparison))
            })?
        });
    }
    Ok(kept)
}

/// The event that a test conditions on, when `asked` for one.
pub fn conditioning(clustering: &dyn Clustering, asked: Conditioning) -> Result<Conditioning> {
    match (clustering.conditionings().contains(&asked), asked) {
        (true, _) => Ok(asked),
        (false, Conditioning::Labels) => Ok(Conditioning::Path),
        (false, Conditioning::Path) => Err(Error::Invalid(
            "conditioning must be 'labels' here, got 'path': only KMeans has one, and hard \
             HPDKMeans under a flat metric"
                .into(),
        )),
    }
}

fn batch_size(tester: &Tester) -> usize {
    (BATCH_VALUES / (tester.data.rows() + tester.data.features())).max(8)
}

fn work(tester: &Tester, tests: usize) -> usize {
    tests.saturating_mul(tester.data.values().len() + WORK_PER_TEST)
}

/// Tests each feature by itself. A feature's axis serves every comparison with the same shape,
/// except those that cut a population.
fn separately<T: Send>(
    tester: &Tester,
    comparisons: &[Comparison],
    keep: &(impl Fn(Outcome, &Comparison) -> T + Sync),
) -> Result<Vec<T>> {
    let (data, exec, Request { shapes, tested, .. }) = (tester.data, tester.exec, tester.request);
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, comparison) in comparisons.iter().enumerate() {
        let key = (
            comparison.shape,
            (!comparison.shares_axes()).then_some(index),
        );
        groups.entry(key).or_default().push(index);
    }
    // Where shapes outnumber their parts, it is the parts that the data are projected on.
    let (parts, batches_lines) = (
        shapes.parts.len_of(Axis(0)),
        tester.clustering.batches_lines(),
    );
    let by_parts = shapes.projections.is_some() || (groups.len() > parts.max(1) && !batches_lines);
    let mut block_size = batch_size(tester);
    if by_parts && shapes.projections.is_none() {
        let least = MIN_BLOCK_VALUES / (data.rows() + data.features());
        block_size = (block_size.min(tested.len().max(least)) / parts).max(1);
    }
    let (mut gaps, mut spans) = (
        ndarray::Array2::zeros((0, data.features())),
        BTreeMap::new(),
    );
    for (shape, _) in groups.keys().filter(|_| by_parts) {
        if spans.contains_key(shape) {
            continue;
        }
        let first = gaps.nrows();
        gaps.append(Axis(0), shapes.distinct[*shape].gaps.view())
            .expect("one column for each feature");
        spans.insert(*shape, first..gaps.nrows());
    }
    let gaps = products::project(data, gaps.view(), exec)?;

    let mut kept: Vec<Vec<T>> = comparisons.iter().map(|_| Vec::new()).collect();
    for block in runs(0..tested.len(), block_size) {
        let projected = by_parts
            .then(|| shapes.project(data, block.clone(), exec))
            .transpose()?;
        // Axes from projected parts are made one by one, while they are in the cache.
        let run_size = if by_parts && !batches_lines {
            1
        } else {
            block.len()
        };
        let runs = runs(block.clone(), run_size);
        let tasks: Vec<_> = runs
            .flat_map(|run| groups.iter().map(move |group| (run.clone(), group)))
            .collect();
        let outer_work = match run_size < MANY_TESTS || (by_parts && tasks.len() >= MANY_SHAPES) {
            true => work(tester, block.len() * comparisons.len()),
            false => 0,
        };
        let results = exec.map(tasks.iter(), outer_work, |(run, ((shape, _), members))| {
            let in_block = run.start - block.start..run.end - block.start;
            let projected = projected.as_ref().map(|parts| Projected {
                parts: parts.slice(s![.., in_block, ..]),
                gaps: gaps.slice(s![spans[shape].clone(), ..]),
            });
            let members: Vec<_> = members.iter().map(|index| &comparisons[*index]).collect();
            on_axes(tester, &members, run.clone(), projected, keep)
        })?;
        for ((_, (_, members)), results) in tasks.iter().zip(results) {
            for (index, result) in members.iter().cycle().zip(results) {
                kept[*index].push(result);
            }
        }
    }
    Ok(kept.into_iter().flatten().collect())
}

/// Tests some features in comparisons that have one shape, by feature and then by comparison.
fn on_axes<T: Send>(
    tester: &Tester,
    comparisons: &[&Comparison],
    positions: Range<usize>,
    projected: Option<Projected>,
    keep: &(impl Fn(Outcome, &Comparison) -> T + Sync),
) -> Result<Vec<T>> {
    let (data, exec) = (tester.data, tester.exec);
    let matrix = comparisons[0].matrix;
    let mut axes = matrix.axes(data, positions.clone(), projected, exec)?;
    tester.bend(comparisons[0], positions.start, &mut axes)?;
    let lines: Vec<_> = axes
        .projections
        .as_slice()
        .expect("a new array")
        .chunks(data.rows())
        .collect();
    let on_lines = exec.map(
        comparisons.iter(),
        work(tester, comparisons.len()),
        |comparison| comparison.selection.on_lines(&lines),
    )?;
    let tests = 0..positions.len() * comparisons.len();
    exec.map(tests.clone(), work(tester, tests.len()), |test| {
        let (index, member) = (test / comparisons.len(), test % comparisons.len());
        let comparison = comparisons[member];
        let selection = on_lines[member]
            .get(index)
            .map_or(comparison.selection.as_ref(), AsRef::as_ref);
        let rows = (lines[index], axes.clouds[index]);
        let outcome = tester.one_feature(
            comparison,
            selection,
            positions.start + index,
            &axes.axes[index],
            rows,
        )?;
        Ok(keep(outcome, comparison))
    })
}
