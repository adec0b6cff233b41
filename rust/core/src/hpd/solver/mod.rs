//! The linear algebra, and the parallel passes that feed matrices to it.
//!
//! Two solvers stand behind one interface: `lanes` takes eight small matrices at once, and
//! `blocked` takes one large matrix at a time.

mod blocked;
mod entry;
mod interface;
mod lanes;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Mutex;

use faer::c64;

use self::blocked::Blocked;
use self::interface::Rows;
pub use self::interface::{Health, Solver};
use self::lanes::Batch;
use super::Shape;
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels::LANES;
use crate::{Result, vectorized};

/// What a pass computes.
#[derive(Clone, Copy)]
pub enum Pass {
    /// Factors or distances.
    Plain,
    /// Whole logarithms, roots or exponentials, for which lanes need eigenvectors.
    Functions,
}

/// Solvers for matrices of one shape, lent to the items of a parallel pass.
pub struct Solvers<'a> {
    /// The matrices that a solver takes at once.
    pub batch: usize,
    shape: Shape,
    exec: &'a Exec<'a>,
    idle: Mutex<Vec<Box<dyn Solver + 'a>>>,
}

impl<'a> Solvers<'a> {
    /// The solvers that are fastest for a pass over `count` matrices.
    pub fn new(shape: Shape, pass: Pass, count: usize, exec: &'a Exec) -> Self {
        let least_blocked_order = match (count, pass) {
            (..=3, _) => 32,
            (_, Pass::Functions) => 48,
            // Lanes would lead for a while yet, but hold forty matrices for each thread.
            (_, Pass::Plain) => 65,
        };
        let is_blocked = shape.order >= least_blocked_order;
        Self::with_batch(shape, if is_blocked { 1 } else { LANES }, exec)
    }

    fn with_batch(shape: Shape, batch: usize, exec: &'a Exec) -> Self {
        let idle = Mutex::default();
        Self {
            batch,
            shape,
            exec,
            idle,
        }
    }

    pub fn lend<R>(&self, task: impl FnOnce(&mut dyn Solver) -> R) -> R {
        let idle = self.idle.lock().expect("popping is safe").pop();
        let mut solver = idle.unwrap_or_else(|| self.create());
        let result = task(&mut *solver);
        self.idle.lock().expect("pushing is safe").push(solver);
        result
    }

    /// Runs `task` on `count` matrices, a batch at a time, and joins the `width` numbers of each.
    pub fn map(
        &self,
        count: usize,
        width: usize,
        task: impl Fn(&mut dyn Solver, Range<usize>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        self.exec.claim(size_of::<f64>() * count * width)?;
        let mut values = vec![0.0; count * width];
        let size = chunk_size(count, self.shape.work()).next_multiple_of(self.batch);
        let chunks = values.chunks_mut(size * width).enumerate();
        self.exec
            .map(chunks, count * self.shape.work(), |(chunk, out)| {
                let batches = runs(chunk * size..count, self.batch);
                let mut batches = batches.zip(out.chunks_mut(self.batch * width));
                self.lend(|solver| batches.try_for_each(|(batch, out)| task(solver, batch, out)))
            })?;
        Ok(values)
    }

    fn create(&self) -> Box<dyn Solver + 'a> {
        let (shape, exec) = (self.shape, self.exec);
        vectorized!(simd => match (self.batch, shape.complex) {
            (LANES, false) => Box::new(Batch::<_, 1>::new(simd, shape)) as Box<dyn Solver>,
            (LANES, true) => Box::new(Batch::<_, 2>::new(simd, shape)),
            (_, false) => Box::new(Blocked::<_, f64, 1>::new(simd, shape.order, exec)),
            (_, true) => Box::new(Blocked::<_, c64, 2>::new(simd, shape.order, exec)),
        })
    }
}

/// The matrices of a batch. Spare lanes repeat the last.
pub fn rows<'a>(batch: &Range<usize>, matrix: impl Fn(usize) -> &'a [f64]) -> Rows<'a> {
    std::array::from_fn(|lane| matrix((batch.start + lane).min(batch.end - 1)))
}

/// How many of `count` things, each of `work` multiply-adds, make one item of a parallel pass.
pub fn chunk_size(count: usize, work: usize) -> usize {
    (count * work / 64).clamp(1 << 17, 1 << 25).div_ceil(work)
}
