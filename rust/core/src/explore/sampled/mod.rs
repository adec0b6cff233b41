//! The numerical route: for a method that can only be rerun, estimate the truncation set by
//! re-clustering at chosen points of the line.

mod reappear;
mod sampler;
mod survey;

use std::sync::Arc;

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::partition::Partition;
use crate::explore::selection::{Clustering, Explorer, Selection, Settings};
use crate::line::{Contrast, Line};
use crate::{Error, Result};
use reappear::{same_clusters, sides_reappear};
use sampler::{Probe, Sampler};

/// The re-clusterings for one test and its intervals, unless the settings give another number.
const DEFAULT_BUDGET: usize = 200;
/// Fewer could not even bisect the two ends of one stretch.
const MIN_BUDGET: usize = 20;
/// Where the difference is 0, distinct rows can coincide, and a
/// method may refuse them. Probes go only this share of the way.
const NEARLY: f64 = 1.0 - 1e-6;
/// How many nudges in one direction are compared, to tell an unstable method from a tie.
const NUDGES: u8 = 12;

/// Clusters moved data, which have the fit's origin. It returns one label for each row, under any
/// numbering below the number of rows and with `NOISE` for rows in no cluster, or `None` if the data cannot be clustered.
/// The same data must give the same answer. It may be called on any thread of the [`Exec`].
pub trait Recluster: Fn(Data, &Exec) -> Result<Option<Vec<u32>>> + Send + Sync {}

impl<F: Fn(Data, &Exec) -> Result<Option<Vec<u32>>> + Send + Sync> Recluster for F {}

/// The event that the two sides of a comparison reappear when the data are clustered again.
pub fn selection<'a>(
    data: &'a Data,
    contrast: &'a Contrast,
    settings: Settings,
    exec: &'a Exec,
    recluster: impl Recluster + 'a,
) -> Result<Box<dyn Selection + 'a>> {
    let budget = settings.budget.unwrap_or(DEFAULT_BUDGET);
    if budget < MIN_BUDGET {
        return Err(Error::Invalid(format!(
            "budget must be at least {MIN_BUDGET} when the set is found by re-clustering, got {budget}"
        )));
    }
    Ok(Box::new(Event {
        data,
        contrast,
        recluster: Box::new(recluster),
        settings,
        budget,
        exec,
    }))
}

/// A fit of any method that can be rerun.
pub struct BlackBox {
    data: Arc<Data>,
    partition: Partition,
    recluster: Box<dyn Recluster>,
}

impl BlackBox {
    /// `labels`, each below `clusters` or `NOISE`, are what `recluster` makes of `data`.
    pub fn new(
        data: Arc<Data>,
        labels: Vec<u32>,
        clusters: usize,
        recluster: impl Recluster + 'static,
        exec: &Exec,
    ) -> Result<Self> {
        Ok(Self {
            partition: Partition::new(&data, labels, clusters, exec)?,
            data,
            recluster: Box::new(recluster),
        })
    }
}

impl Clustering for BlackBox {
    fn data(&self) -> &Data {
        &self.data
    }

    fn partition(&self) -> &Partition {
        &self.partition
    }

    fn selection<'a>(
        &'a self,
        contrast: &'a Contrast,
        settings: Settings,
        exec: &'a Exec,
    ) -> Result<Box<dyn Selection + 'a>> {
        selection(&self.data, contrast, settings, exec, &*self.recluster)
    }
}

struct Event<'a> {
    data: &'a Data,
    contrast: &'a Contrast<'a>,
    recluster: Box<dyn Recluster + 'a>,
    settings: Settings,
    budget: usize,
    exec: &'a Exec<'a>,
}

/// The event along one line.
struct OnLine<'a> {
    event: &'a Event<'a>,
    line: Line<'a>,
}

impl Probe for OnLine<'_> {
    fn holds(&self, offsets: &[f64]) -> Result<Vec<bool>> {
        let Self { event, line } = self;
        let Contrast { sides, labels, .. } = event.contrast;
        event.exec.map(offsets.iter(), usize::MAX, |offset| {
            let found = event.labels_at(*line, *offset)?;
            Ok(found.is_some_and(|found| sides_reappear(sides, labels, &found)))
        })
    }

    fn keeps_changing(&self, nudge: f64) -> Result<bool> {
        let first = self.event.labels_at(self.line, nudge)?;
        for multiple in 2..=NUDGES {
            let next = self
                .event
                .labels_at(self.line, nudge * f64::from(multiple))?;
            if let (Some(first), Some(next)) = (&first, &next)
                && !same_clusters(first, next)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Event<'_> {
    fn labels_at(&self, line: Line, offset: f64) -> Result<Option<Vec<u32>>> {
        let offset = offset.max(NEARLY * line.start);
        let mut values = self.data.values().to_vec();
        for (index, row) in values.chunks_exact_mut(self.data.features()).enumerate() {
            let distance = offset * line.speed * self.contrast.rate(index);
            let steps = row.iter_mut().zip(line.direction);
            steps.for_each(|(value, direction)| *value += distance * direction);
        }
        let moved = Data::from_parts(values, self.data.origin().to_vec())?;
        let found = (self.recluster)(moved, self.exec)?;
        if self.settings.counts_reruns {
            self.exec.advance();
        }
        Ok(found)
    }
}

impl Selection for Event<'_> {
    fn explorer<'a>(&'a self, line: Line<'a>) -> Result<Box<dyn Explorer + 'a>> {
        let probe = OnLine { event: self, line };
        let sampler = Sampler::new(probe, line, self.settings.rtol, self.budget);
        Ok(Box::new(sampler))
    }
}
