//! What the tests of one fit share, each part built when first needed.
//!
//! The [`Plan`] depends on the fit alone, and what is kept is bit for bit what would be computed
//! again. So no result depends on the tests before it.

mod band;
mod columns;
mod pages;
pub mod screen;

use std::borrow::Cow;
use std::slice::Chunks;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::fit::Fit;
use super::fit::record::NearRows;
use crate::Result;
use crate::compute::data::Data;
use crate::compute::exec::{Exec, cached};
use crate::compute::kernels::LANES;
pub use band::Band;
pub use columns::Distances;
use columns::RowColumns;
pub use pages::PAGE;
use pages::{Frame, Pages};

/// The most that all bands of a fit hold.
const MAX_BAND_BYTES: usize = 1 << 30;
/// The wide bands of a run hold each row at most this often, on average.
const BAND_COPIES: usize = 4;
/// About how often a test reruns the fit, when that costs enough to matter.
const RERUNS: usize = 16;
/// Below this many features, computing a distance takes no longer than fetching a kept one.
const MIN_COLUMN_FEATURES: usize = 32;

/// Which caches the tests of a fit use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    /// Close to a recorded step, visit only its near rows.
    pub near_rows: bool,
    /// Where those are too few, find more.
    pub wide_bands: bool,
    /// Clear most rows by a rough assignment.
    pub screen: bool,
    /// Keep the distances from all rows to the centres and k-means++ candidates that come up.
    pub columns: bool,
    /// Move centres by those distances too, and never touch the features. It needs `columns`.
    pub pairs: bool,
}

impl Plan {
    /// The plan with the least cost, by the shape of the fit.
    pub(super) fn cheapest(fit: &Fit) -> Self {
        let ((rows, features), clusters) = (fit.data.view().dim(), fit.options().clusters);
        let steps: usize = fit.starts.iter().map(|start| start.run.steps.len()).sum();
        // In cycles a row. A band takes one pass in double precision and a sort, and then spares
        // most of each screening.
        let band = features * clusters.div_ceil(LANES) + 60;
        let screening = (features + 7) * clusters / 32;
        // Moving a centre costs n by pairs and q by coordinates, but then a distance costs 1, not
        // q. Filling the table of pairs pays while it is not much larger than the data.
        let table_bytes = 8 * rows * rows.max(steps * clusters);
        let wide = features >= MIN_COLUMN_FEATURES;
        let pairs = wide && rows <= 4 * features && table_bytes <= columns::MIN_ROOM;
        Self {
            near_rows: true,
            wide_bands: !pairs && RERUNS * screening > band,
            screen: true,
            // The columns of one step must not outweigh the data.
            columns: pairs || (wide && 2 * clusters <= features),
            pairs,
        }
    }
}

/// What is kept of one recorded step.
#[derive(Default)]
struct StepCache {
    narrow: OnceLock<Band>,
    wide: OnceLock<Band>,
    columns: OnceLock<Vec<f64>>,
    /// How often its distances were asked for without the columns.
    asked: AtomicUsize,
}

/// What is kept of a fit.
pub struct Cache {
    pub plan: Plan,
    /// For each run, one more than it has, for the means that it ends with.
    steps: Vec<Vec<StepCache>>,
    max_band_rows: usize,
    pub all_rows: Pages,
    frame: Frame,
    rows: RowColumns,
}

impl Cache {
    pub fn new(fit: &Fit, plan: Plan) -> Self {
        let steps = fit.starts.iter().map(|start| start.run.steps.len());
        let row_bytes = 2 * fit.data.features() + 4 * fit.options().clusters + 16;
        let empty = |steps: usize| (0..=steps).map(|_| StepCache::default()).collect();
        Self {
            plan,
            steps: steps.clone().map(empty).collect(),
            max_band_rows: MAX_BAND_BYTES / (2 * row_bytes * steps.sum::<usize>()),
            all_rows: pages::blank(fit.data.rows()),
            frame: Frame::new(&fit.data, &fit.partition),
            rows: RowColumns::new(&fit.data),
        }
    }
}

/// A fit with its cache, and the threads that fill it.
#[derive(Clone, Copy)]
pub struct Cached<'a> {
    pub(super) fit: &'a Fit,
    pub(super) data: &'a Data,
    pub(super) plan: Plan,
    pub(super) exec: &'a Exec<'a>,
    pub(super) cache: &'a Cache,
}

impl<'a> Cached<'a> {
    /// A row as the `point` of a centre: its coordinates or, with pairs, its column.
    #[inline(always)]
    pub(super) fn point(self, row: usize) -> Result<Cow<'a, [f64]>> {
        match self.plan.pairs {
            true => self.cache.rows.with_neighbours(self.data, row, self.exec),
            false => Ok(self.data.row(row).into()),
        }
    }

    /// The distances to some rows.
    pub(super) fn to_rows(self, rows: &[usize]) -> Result<Distances<'a>> {
        let points = match self.plan.columns {
            true => self.cache.rows.columns(self.data, rows, self.exec)?,
            false => rows.iter().map(|row| self.data.row(*row).into()).collect(),
        };
        Ok(Distances::new(points, self.plan.columns))
    }

    /// The recorded centres of a step, as the `point` of each.
    pub(super) fn points(self, run: usize, step: usize) -> Result<Chunks<'a, f64>> {
        if !self.plan.pairs {
            return Ok(self.coordinates(run, step));
        }
        let compute = || columns::compute(self.data, self.coordinates(run, step), self.exec);
        Ok(cached(&self.cache.steps[run][step].columns, compute)?.chunks(self.data.rows()))
    }

    /// The distances to them. One path test reads too few to pay for columns, but a table does.
    pub(super) fn to_centres(self, run: usize, step: usize) -> Result<Distances<'a>> {
        let asked = &self.cache.steps[run][step].asked;
        let columns = self.plan.pairs && asked.fetch_add(1, Ordering::Relaxed) >= LANES;
        let points = match columns {
            true => self.points(run, step)?,
            false => self.coordinates(run, step),
        };
        Ok(Distances::new(points.map(Cow::from).collect(), columns))
    }

    /// A band of a step with every row of up to `slack`, if there is one that is worth having.
    pub(super) fn band(self, run: usize, step: usize, slack: f64) -> Result<Option<&'a Band>> {
        let (steps, rows) = (&self.fit.starts[run].run.steps, self.data.rows());
        let (near, kept) = (&steps[step].near, &self.cache.steps[run][step]);
        let most = self.cache.max_band_rows;
        let size = (BAND_COPIES * rows / steps.len()).min(rows / 3).min(most);
        // Slacks are about evenly spread near 0, so the near rows tell how far `size` rows go.
        let floor = near.floor * size as f64 / (near.rows.len() + 1) as f64;
        let floor = floor.min(self.data.radius());
        let band = if self.plan.near_rows && slack < near.floor {
            cached(&kept.narrow, || Band::nearest(near, most, self.exec))?
        } else if self.plan.wide_bands && size > 2 * NearRows::target_size(rows) && slack < floor {
            let near = || band::below(self.data, self.coordinates(run, step), floor, self.exec);
            cached(&kept.wide, || Band::nearest(&near()?, size, self.exec))?
        } else {
            return Ok(None);
        };
        Ok(Some(band).filter(|band| slack < band.floor))
    }

    fn coordinates(self, run: usize, step: usize) -> Chunks<'a, f64> {
        let centres = self.fit.starts[run].run.centres(step);
        centres.chunks(self.data.features())
    }
}
