//! Assigning new rows to fitted centres.

use ndarray::{ArrayView2, s};

use super::Fit;
use super::blocks;
use crate::compute::data;
use crate::compute::exec::Exec;
use crate::compute::kernels::{LANES, Panel};
use crate::{Error, Result, vectorized};

/// Rows are converted in batches that stay in the cache.
const BATCH_VALUES: usize = 4096;

impl Fit {
    /// The label of the nearest centre to each row, with ties broken as in the fit.
    pub fn predict<T>(&self, matrix: ArrayView2<T>, exec: &Exec) -> Result<Vec<i64>>
    where
        T: Copy + Into<f64> + Sync,
    {
        let ((rows, features), run) = (matrix.dim(), self.run());
        let panel = Panel::new(run.centres(run.last()).chunks(features), features);
        let (mut labels, size) = (vec![0; rows], data::chunk_rows(rows, features));
        let batch = (BATCH_VALUES / features + 1)
            .next_multiple_of(LANES)
            .min(rows);
        let work = LANES * rows * (features + LANES);
        exec.map(labels.chunks_mut(size).enumerate(), work, |(index, labels)| {
            let mut values = vec![0.0; batch * features];
            let mut distances = vec![[0.0; LANES]; self.numbers.len()];
            for (first, labels) in (index * size..).step_by(batch).zip(labels.chunks_mut(batch)) {
                let values = &mut values[..labels.len() * features];
                let (source, origin) = (matrix.slice(s![first.., ..]), self.data.origin());
                if !vectorized!(simd => data::copy_relative(simd, source, origin, values)).is_finite() {
                    return Err(Error::NotFinite);
                }
                let blocks = values.chunks(LANES * features).zip(labels.chunks_mut(LANES));
                vectorized!(simd => for (values, labels) in blocks {
                    let mut rows = [&values[..features]; LANES];
                    for (slot, lane) in rows.iter_mut().zip(0..labels.len()) {
                        *slot = &values[lane * features..][..features];
                    }
                    panel.squared_distances(simd, rows, &mut distances);
                    for (label, centre) in labels.iter_mut().zip(blocks::nearest(simd, &distances).0) {
                        *label = self.numbers[centre as usize].into();
                    }
                });
            }
            Ok(())
        })?;
        Ok(labels)
    }
}
