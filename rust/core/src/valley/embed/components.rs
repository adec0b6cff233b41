//! The leading principal components of a sample, by subspace iteration on the table as it is.

use nalgebra::DMatrix;
use ndarray::{Array1, Array2, Axis, s};

use super::Embedding;
use super::project::{add_outer, project};
use crate::compute::exec::Exec;
use crate::compute::kernels;
use crate::compute::random::uniform_at;
use crate::valley::points::padded;
use crate::valley::table::{Reader, Slots, Table};
use crate::{Result, vectorized};

/// Components that stand out settle in this many steps, and the others need not.
const STEPS: usize = 5;
const MAX_TASKS: usize = 8;
/// Each task keeps a product of its own, which this many values of the table pay for.
const MIN_TASK_VALUES: usize = 1 << 17;
/// A direction with less than this share of its length left is taken to be rounding.
const NEGLIGIBLE: f64 = 1e-13;

/// The sums of products of the sample's columns about their means, never formed.
pub struct Scatter<'a> {
    pub table: Table<'a>,
    pub sample: Vec<u32>,
    pub slots: Slots,
    pub means: Array1<f64>,
    pub trace: f64,
}

impl Scatter<'_> {
    /// The leading `dims` components, each scaled to unit variance.
    pub fn embedding(
        &self,
        columns: Vec<u32>,
        dims: usize,
        seed: u64,
        exec: &Exec,
    ) -> Result<Embedding> {
        let (width, size) = (padded(dims), self.sample.len() as f64);
        let draw = |(slot, index)| uniform_at(seed, slot * width + index) - 0.5;
        let mut basis = Array2::from_shape_fn((columns.len(), width), draw);
        let mut image = self.times(&basis, exec)?;
        for step in 1..STEPS {
            basis = orthonormal(&image, 1 + usize::from(step + 1 == STEPS));
            image = self.times(&basis, exec)?;
        }
        let small = basis.t().dot(&image) / self.trace.max(f64::MIN_POSITIVE);
        let eigen = DMatrix::from_fn(width, width, |i, j| small[[i, j]]).symmetric_eigen();
        let mut order: Vec<usize> = (0..width).collect();
        order.sort_by(|&i, &j| eigen.eigenvalues[j].total_cmp(&eigen.eigenvalues[i]));
        order.truncate(dims);
        let rotation =
            Array2::from_shape_fn((width, dims), |(i, j)| eigen.eigenvectors[(i, order[j])]);
        let shares: Vec<f64> = order.iter().map(|&i| eigen.eigenvalues[i]).collect();

        let directions = orthonormal(&image.dot(&rotation), 2);
        let mut loadings = Array2::zeros(basis.dim());
        for (index, &share) in shares
            .iter()
            .enumerate()
            .filter(|(_, share)| **share > NEGLIGIBLE)
        {
            let scale = (size / (share * self.trace)).sqrt();
            loadings
                .slice_mut(s![.., index])
                .scaled_add(scale, &directions.column(index));
        }
        // A row pulls a component towards itself by about what the components leave of it.
        let left = (1.0 - shares.iter().sum::<f64>()).max(0.0) / (size - dims as f64).max(1.0);
        let shrinkage = shares
            .iter()
            .map(|share| 1.0 - left / share.max(left).max(NEGLIGIBLE));
        Ok(Embedding {
            centre: self.means.dot(&loadings).to_vec(),
            shrinkage: shrinkage.collect(),
            jitter: Vec::new(),
            columns,
            loadings,
        })
    }

    fn times(&self, basis: &Array2<f64>, exec: &Exec) -> Result<Array2<f64>> {
        let (width, centre) = (basis.ncols(), self.means.dot(basis).to_vec());
        let loadings = basis.as_slice().expect("a standard layout");
        let tasks = self.sample.chunks(
            self.sample
                .len()
                .div_ceil(MAX_TASKS)
                .max(MIN_TASK_VALUES / self.table.work(1, 1)),
        );
        let parts = exec.map(tasks, self.table.work(self.sample.len(), width), |rows| {
            let (mut reader, mut image) = (Reader::new(self.table), Array2::zeros(basis.dim()));
            let (mut point, mut total) = (Array1::zeros(width), Array1::<f64>::zeros(width));
            for (count, &row) in rows.iter().enumerate() {
                if count % 64 == 0 {
                    exec.check()?;
                }
                reader.read_slots(row as usize, &self.slots)?;
                let values = point.as_slice_mut().expect("a standard layout");
                project(&reader, loadings, &centre, values);
                add_outer(
                    &reader,
                    values,
                    image.as_slice_mut().expect("a standard layout"),
                );
                total += &point;
            }
            Ok((image, total))
        })?;
        let sum = parts
            .into_iter()
            .reduce(|sum, part| (sum.0 + part.0, sum.1 + part.1));
        let (mut image, total) = sum.expect("there are rows");
        for (mut row, &mean) in image.axis_iter_mut(Axis(0)).zip(&self.means) {
            row.scaled_add(-mean, &total);
        }
        Ok(image)
    }
}

/// Gram-Schmidt on the columns. One that depends on those before it becomes zero. A second
/// round removes the rounding of the first, which only the last steps need.
fn orthonormal(matrix: &Array2<f64>, rounds: usize) -> Array2<f64> {
    let mut vectors: Vec<Vec<f64>> = matrix.columns().into_iter().map(|c| c.to_vec()).collect();
    vectorized!(simd => for index in 0..vectors.len() {
        let (done, rest) = vectors.split_at_mut(index);
        let vector = &mut rest[0];
        let before = kernels::dot(simd, vector, vector).sqrt();
        for other in (0..rounds).flat_map(|_| done.iter()) {
            let overlap = kernels::dot(simd, vector, other);
            kernels::add_scaled(simd, vector, other, -overlap);
        }
        let length = kernels::dot(simd, vector, vector).sqrt();
        let scale = if length > NEGLIGIBLE * before { length.recip() } else { 0.0 };
        vector.iter_mut().for_each(|x| *x *= scale);
    });
    Array2::from_shape_fn(matrix.dim(), |(row, column)| vectors[column][row])
}
