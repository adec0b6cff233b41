//! The numerical route: for a method that can only be rerun, estimate the truncation set by
//! re-clustering at chosen points of the line.

mod sampler;
mod survey;

use std::sync::Arc;

use crate::compute::data::Data;
use crate::compute::exec::Exec;
use crate::compute::partition::{NOISE, Partition};
use crate::explore::selection::{Clustering, Explorer, Selection, Settings};
use crate::line::{Contrast, Line};
use crate::{Error, Result};
use sampler::Sampler;

/// The re-clusterings for one test and its intervals, unless the settings give another number.
const DEFAULT_BUDGET: usize = 200;
/// Fewer could not even bisect the two ends of one stretch.
const MIN_BUDGET: usize = 20;
/// At the line's start, and after a whole step of coarse data, distinct rows can coincide, and a
/// method may refuse them. Probes go only this share of the way.
const NEARLY: f64 = 1.0 - 1e-6;

/// Clusters moved data, which have the fit's origin. It returns one label for each row, under any
/// numbering and with [`NOISE`] for rows in no cluster, or `None` if the data cannot be clustered.
/// The same data must give the same answer. It may be called on any thread of the [`Exec`].
pub trait Recluster: Fn(Data, &Exec) -> Result<Option<Vec<u32>>> + Send + Sync {}

impl<F: Fn(Data, &Exec) -> Result<Option<Vec<u32>>> + Send + Sync> Recluster for F {}

/// The event that every cluster of a comparison reappears when the data are clustered again.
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
    /// `labels`, each below `clusters` or [`NOISE`], are what `recluster` makes of `data`.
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

impl Event<'_> {
    fn holds_at(&self, line: Line, offset: f64) -> Result<bool> {
        let offset = offset.max(NEARLY * line.start);
        let mut values = self.data.values().to_vec();
        for (index, row) in values.chunks_exact_mut(self.data.features()).enumerate() {
            let distance = offset * line.speed * self.contrast.rate(index);
            let steps = row.iter_mut().zip(line.direction);
            steps.for_each(|(value, direction)| *value += distance * direction);
        }
        let moved = Data::from_parts(values, self.data.origin().to_vec())?;
        let Contrast { sides, labels, .. } = self.contrast;
        let tested = sides.a.iter().chain(&sides.b).copied();
        let found = (self.recluster)(moved, self.exec)?;
        if self.settings.counts_reruns {
            self.exec.advance();
        }
        Ok(found.is_some_and(|found| reappear(tested, labels, &found)))
    }
}

impl Selection for Event<'_> {
    fn explorer<'a>(&'a self, line: Line<'a>) -> Result<Box<dyn Explorer + 'a>> {
        let probe = move |offsets: &[f64]| {
            let holds = |offset: &f64| self.holds_at(line, *offset);
            self.exec.map(offsets.iter(), usize::MAX, holds)
        };
        let sampler = Sampler::new(
            probe,
            line,
            NEARLY * line.grain,
            self.settings.rtol,
            self.budget,
        );
        Ok(Box::new(sampler))
    }
}

/// Whether each of the `clusters` in `labels` is a cluster in `found` too, under any label.
fn reappear(mut clusters: impl Iterator<Item = usize>, labels: &[u32], found: &[u32]) -> bool {
    clusters.all(|cluster| {
        let member = |label: &u32| *label as usize == cluster;
        let renamed = labels.iter().position(member).map(|first| found[first]);
        renamed.is_none_or(|renamed| {
            let mut rows = labels.iter().zip(found);
            renamed != NOISE && rows.all(|(label, new)| member(label) == (*new == renamed))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_reappear_under_any_label_but_not_as_noise() {
        let labels = [0, 0, 1, 2, 2, NOISE];
        let holds = |found: [u32; 6]| reappear([0, 1].into_iter(), &labels, &found);
        assert!(holds([7, 7, 0, 1, 2, 2]));
        assert!(!holds([0, 0, NOISE, 2, 2, 2]));
        assert!(!holds([0, 0, 1, 2, 2, 0]));
        assert!(!holds([0, 0, 0, 2, 2, NOISE]));
        assert!(!holds([0, 3, 1, 2, 2, NOISE]));
    }
}
