//! The fit, and the record that it leaves. Nothing here knows of tests.

pub(super) mod blocks;
pub(super) mod lloyd;
pub(super) mod record;
pub(super) mod restarts;
pub(super) mod seeding;

use std::sync::Arc;

use ndarray::{ArrayView2, Axis};

use crate::compute::data::{Data, chunk_rows};
use crate::compute::exec::Exec;
use crate::compute::kernels::{LANES, Panel};
use crate::compute::partition::{Partition, order_of_appearance, renumbered};
use crate::compute::random::Stream;
use crate::{Result, vectorized};
use blocks::Rows;
use record::{Members, Run};
use seeding::Seeding;

/// With fewer chunks of rows than this, threads take whole restarts instead.
const MIN_SHARED_CHUNKS: usize = 16;

/// Where the centres start.
#[derive(Clone, Debug)]
pub enum Init {
    /// Greedy k-means++.
    PlusPlus,
    /// Distinct rows, all equally likely.
    Random,
    /// Cluster k starts from the k-th of these rows, and keeps its number.
    Rows(Vec<usize>),
    /// The same for K × q centres, not relative to the data's origin. Such a fit cannot be tested.
    Centres(Vec<f64>),
}

/// The parameters of a fit.
#[derive(Clone, Debug)]
pub struct Options {
    /// K.
    pub clusters: usize,
    /// Where the centres start.
    pub init: Init,
    /// The number of runs, if the start is random.
    pub restarts: usize,
    /// The most moves of the centres in a run.
    pub max_iter: usize,
    /// The seed of all randomness.
    pub seed: u64,
}

impl Options {
    /// Whether the caller gave the start, and with it the numbers of the clusters.
    pub fn is_explicit(&self) -> bool {
        matches!(self.init, Init::Rows(_) | Init::Centres(_))
    }

    /// One random stream for each run.
    pub fn streams(&self) -> Vec<Stream> {
        let runs = if self.is_explicit() { 1 } else { self.restarts };
        let mut root = Stream::new(self.seed);
        (0..runs).map(|_| root.split()).collect()
    }

    /// The starting rows of the run with a given stream; none for [`Init::Centres`].
    pub fn seeding(&self, data: &Data, stream: Stream, exec: &Exec) -> Result<Seeding> {
        match &self.init {
            Init::PlusPlus => seeding::plus_plus(data, self.clusters, stream, exec),
            Init::Random => Ok(seeding::random(data.rows(), self.clusters, stream)),
            Init::Rows(rows) => Ok(rows.clone().into()),
            Init::Centres(_) => Ok(Vec::new().into()),
        }
    }
}

/// One restart.
pub(super) struct Start {
    pub seeding: Seeding,
    pub run: Run,
}

/// The clusters, and how every run went.
pub struct Fit {
    pub(super) data: Arc<Data>,
    options: Options,
    pub(super) starts: Vec<Start>,
    pub(super) best: usize,
    /// The public number of each cluster of the best run.
    numbers: Vec<u32>,
    pub(super) partition: Partition,
}

impl Fit {
    pub(super) fn new(data: Arc<Data>, options: Options, exec: &Exec) -> Result<Self> {
        let (clusters, features) = (options.clusters, data.features());
        data.check_distinct_rows(clusters, exec)?;
        let work = match data.chunks().len() {
            ..MIN_SHARED_CHUNKS => options.restarts.saturating_mul(200 * data.values().len()),
            _ => 0,
        };
        let starts = exec.map(options.streams().into_iter(), work, |stream| {
            let seeding = options.seeding(&data, stream, exec)?;
            let centres = if let Init::Centres(centres) = &options.init {
                let relative = centres.iter().zip(data.origin().iter().cycle());
                relative.map(|(centre, origin)| centre - origin).collect()
            } else {
                let rows: Vec<_> = seeding.rows.iter().map(|row| data.row(*row)).collect();
                rows.concat()
            };
            let run = lloyd::run(&data, centres, options.max_iter, exec)?;
            Ok(Start { seeding, run })
        })?;
        let contenders = restarts::contenders(starts.iter().map(|start| start.run.clusters()));
        let squares = |run: usize| starts[run].run.squares();
        let beats = |run: usize, best: usize| squares(run) < squares(best);
        let best = restarts::best(&contenders[1..], beats);
        let run = &starts[best].run;
        // A given start keeps its numbers.
        let appearing = (!options.is_explicit()).then_some(&run.labels[..]);
        let numbers = order_of_appearance(appearing.unwrap_or_default(), clusters);
        let sizes = Vec::from_iter(run.clusters().iter().map(|members| members.size as usize));
        let labels = run.labels.iter().map(|label| numbers[*label as usize]);
        let partition = Partition {
            labels: labels.collect(),
            sizes: renumbered(&sizes, 1, &numbers),
            means: renumbered(&run.steps[run.last()].means, features, &numbers),
        };
        Ok(Self {
            data,
            options,
            starts,
            best,
            numbers,
            partition,
        })
    }

    /// The parameters of the fit.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The K × q centres to which the rows were last assigned, not relative to the origin.
    pub fn centres(&self) -> Vec<f64> {
        let (run, origin) = (self.run(), self.data.origin());
        let mut centres = renumbered(run.centres(run.last()), origin.len(), &self.numbers);
        (centres.iter_mut().zip(origin.iter().cycle())).for_each(|(c, origin)| *c += origin);
        centres
    }

    /// The label of the nearest centre to each row, with ties broken as in the fit.
    pub fn predict<T>(&self, matrix: ArrayView2<T>, exec: &Exec) -> Result<Vec<i64>>
    where
        T: Copy + Into<f64> + Sync,
    {
        let ((rows, features), run) = (matrix.dim(), self.run());
        let centres = Panel::new(run.centres(run.last()).chunks(features), features);
        // The least chunks stay in the cache between their conversion and their use.
        let (mut labels, size) = (vec![0; rows], chunk_rows(0, features));
        let chunks = labels
            .chunks_mut(size)
            .zip(matrix.axis_chunks_iter(Axis(0), size));
        exec.map(
            chunks,
            LANES * rows * (features + LANES),
            |(labels, rows)| {
                let (data, all) = (self.data.alike(rows)?, Rows::Span(0..labels.len()));
                let label =
                    |row: u32, k: u32, _| labels[row as usize] = self.numbers[k as usize].into();
                vectorized!(simd => all.assign(simd, &data, &centres, label));
                Ok(())
            },
        )?;
        Ok(labels)
    }

    /// The sum of squared distances from the rows to their centres.
    pub fn inertia(&self) -> f64 {
        self.run().inertia
    }

    /// How often the centres moved.
    pub fn iterations(&self) -> usize {
        self.run().last()
    }

    /// Whether the labels repeated before `max_iter` was used up.
    pub fn converged(&self) -> bool {
        self.run().converged
    }

    pub(super) fn run(&self) -> &Run {
        &self.starts[self.best].run
    }

    /// Whether a run that ends with these clusters returns the fit's labels.
    pub(super) fn has_clusters(&self, members: &[Members]) -> bool {
        let own = self.run().clusters();
        own == members
            || (!self.options.is_explicit()
                && restarts::unlabelled(own) == restarts::unlabelled(members))
    }
}
