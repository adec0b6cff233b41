//! k-means, and the sets on which it comes out the same.
//!
//! [`seeding`] and [`lloyd`] fit, and leave a [`run`] for each restart. A test's [`event`] follows
//! the seeding along a line with [`stability`], and the steps with [`replay`].

mod blocks;
mod boundary;
mod event;
mod frontier;
mod judge;
mod lloyd;
mod pairs;
mod predict;
mod replay;
mod restarts;
mod run;
mod seeding;
mod stability;
mod step;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::partition::{Partition, order_of_appearance};
use crate::compute::random::Stream;
use crate::explore::selection::{Clustering, Conditioning, Selection, Settings};
use crate::line::Contrast;
use crate::{Error, Result};
use pairs::{Landmarks, Pairs};
use restarts::Ending;
use run::{Members, Run};
use seeding::{Place, Seeding};

/// With fewer chunks of rows than this, threads take whole restarts instead.
const MIN_SHARED_CHUNKS: usize = 16;
/// The most that a fit keeps in screens. They change the speed of its tests, never the results.
const MAX_SCREEN_BYTES: usize = 1 << 30;
/// Runs from other starting rows are kept until they cover this many rows in all.
const MAX_KEPT_ROWS: usize = 1 << 18;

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
        let (runs, mut root) = (
            if self.is_explicit() { 1 } else { self.restarts },
            Stream::new(self.seed),
        );
        (0..runs).map(|_| root.split()).collect()
    }

    /// The starting rows of the run with a given stream; none for [`Init::Centres`].
    pub fn starting_rows(&self, data: &Data, stream: Stream, exec: &Exec) -> Result<Vec<usize>> {
        Ok(self.seed_run(data, stream, exec)?.rows)
    }

    fn seed_run(&self, data: &Data, stream: Stream, exec: &Exec) -> Result<Seeding> {
        let slide = None;
        match &self.init {
            Init::PlusPlus => Place { data, slide, exec }.plus_plus(self.clusters, stream),
            Init::Random => Ok(seeding::random(data.rows(), self.clusters, stream)),
            Init::Rows(rows) => Ok(rows.clone().into()),
            Init::Centres(_) => Ok(Vec::new().into()),
        }
    }
}

/// One restart.
struct Start {
    seeding: Seeding,
    run: Run,
}

/// A fit, with the record that its tests need.
pub struct KMeans {
    data: Arc<Data>,
    options: Options,
    starts: Vec<Start>,
    best: usize,
    /// The public number of each cluster of the best run.
    numbers: Vec<u32>,
    partition: Partition,
    pairs: Option<Pairs>,
    landmarks: Landmarks,
    room: AtomicUsize,
    /// Runs from rows that k-means++ chose elsewhere on a line. The same few serve many tests.
    other_runs: Mutex<BTreeMap<Vec<usize>, Arc<Run>>>,
}

impl KMeans {
    /// Clusters the data. An explicit start must have K valid entries.
    pub fn fit(data: Arc<Data>, options: Options, exec: &Exec) -> Result<Self> {
        let (clusters, features) = (options.clusters, data.features());
        data.check_distinct_rows(clusters, exec)?;
        let work = match data.chunks().len() {
            ..MIN_SHARED_CHUNKS => options.restarts.saturating_mul(200 * data.values().len()),
            _ => 0,
        };
        let starts = exec.map(options.streams().into_iter(), work, |stream| {
            let seeding = options.seed_run(&data, stream, exec)?;
            let run = if let Init::Centres(centres) = &options.init {
                let relative = centres.iter().zip(data.origin().iter().cycle());
                lloyd::run(
                    &data,
                    relative.map(|(c, o)| c - o).collect(),
                    options.max_iter,
                    exec,
                )
            } else {
                run_from(&data, &seeding.rows, options.max_iter, exec)
            }?;
            Ok(Start { seeding, run })
        })?;
        let best = match &starts[..] {
            [_] => 0,
            _ => restarts::best(
                &starts
                    .iter()
                    .map(|s| Ending::of(&s.run))
                    .collect::<Vec<_>>(),
                0.0,
            ),
        };
        let run = &starts[best].run;
        let numbers = order_of_appearance(
            if options.is_explicit() {
                &[]
            } else {
                &run.labels
            },
            clusters,
        );
        let last = &run.steps[run.last()];
        let sizes: Vec<_> = last
            .members
            .iter()
            .map(|members| members.size as usize)
            .collect();
        let partition = Partition {
            labels: run
                .labels
                .iter()
                .map(|label| numbers[*label as usize])
                .collect(),
            sizes: renumbered(&sizes, 1, &numbers),
            means: renumbered(&last.means, features, &numbers),
        };
        Ok(Self {
            pairs: Pairs::if_worthwhile(&data),
            landmarks: Landmarks::new(
                &data,
                starts
                    .iter()
                    .flat_map(|start| start.seeding.considered())
                    .collect(),
            ),
            room: AtomicUsize::new(MAX_SCREEN_BYTES),
            other_runs: Mutex::default(),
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

    fn run(&self) -> &Run {
        &self.starts[self.best].run
    }

    /// The run from other starting rows.
    fn other_run(&self, seeds: &[usize], exec: &Exec) -> Result<Arc<Run>> {
        let kept = || {
            self.other_runs
                .lock()
                .expect("nothing panics under the lock")
        };
        if let Some(run) = kept().get(seeds) {
            return Ok(Arc::clone(run));
        }
        let run = Arc::new(run_from(&self.data, seeds, self.options.max_iter, exec)?);
        if kept().len() * self.data.rows() < MAX_KEPT_ROWS {
            kept().insert(seeds.to_vec(), Arc::clone(&run));
        }
        Ok(run)
    }

    /// Whether a run that ends with these clusters returns the fit's labels.
    fn has_clusters(&self, members: &[Members]) -> bool {
        let own = &self.run().steps[self.run().last()].members;
        own == members
            || (!self.options.is_explicit()
                && restarts::unlabelled(own) == restarts::unlabelled(members))
    }
}

impl Clustering for KMeans {
    fn data(&self) -> &Data {
        &self.data
    }

    fn partition(&self) -> &Partition {
        &self.partition
    }

    fn conditionings(&self) -> &'static [Conditioning] {
        match self.converged() {
            true => &[Conditioning::Labels, Conditioning::Path],
            false => &[Conditioning::Path],
        }
    }

    fn selection<'a>(
        &'a self,
        contrast: &'a Contrast,
        settings: Settings,
        exec: &'a Exec,
    ) -> Result<Box<dyn Selection + 'a>> {
        if let Init::Centres(_) = self.options.init {
            return Err(Error::Invalid(
                "a fit from given centres cannot be tested, since they may hide a selection made \
                 on the same data: start from row indices, 'random' or 'k-means++'"
                    .into(),
            ));
        }
        Ok(Box::new(event::Event::new(self, contrast, settings, exec)))
    }
}

fn run_from(data: &Data, seeds: &[usize], max_iter: usize, exec: &Exec) -> Result<Run> {
    let rows: Vec<_> = seeds.iter().map(|row| data.row(*row)).collect();
    lloyd::run(data, rows.concat(), max_iter, exec)
}

/// Each cluster's `width` values, moved to the place of its new number.
pub(crate) fn renumbered<T: Copy>(values: &[T], width: usize, numbers: &[u32]) -> Vec<T> {
    let mut moved = values.to_vec();
    for (values, number) in values.chunks(width).zip(numbers) {
        moved[*number as usize * width..][..width].copy_from_slice(values);
    }
    moved
}
