//! Large matrix products, split so that they run in parallel and can be stopped.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, Axis, s};

use crate::compute::data::Data;
use crate::compute::exec::{Exec, runs};
use crate::compute::kernels;
use crate::{Result, vectorized};

/// With fewer vectors than this, packing for the matrix product costs more than it saves.
const MIN_PRODUCT_VECTORS: usize = 4;
/// The rows of a scatter matrix in one task, and the rows of data in one product.
const PANEL: usize = 192;
/// Lower panels than this would spend more on packing than a thread saves.
const MIN_PANEL: usize = 48;

/// The inner products of each direction (a row of `directions`) with every row of the data.
pub fn project(data: &Data, directions: ArrayView2<f64>, exec: &Exec) -> Result<Array2<f64>> {
    let (count, size) = (directions.nrows(), data.chunk_rows());
    let mut projections = Array2::zeros((count, data.rows()));
    let chunks = projections.axis_chunks_iter_mut(Axis(1), size).enumerate();
    let work = (count + 4) * data.values().len();
    exec.map(chunks, work, |(index, mut out)| {
        let rows = index * size..index * size + out.ncols();
        if count >= MIN_PRODUCT_VECTORS {
            let view = data.view();
            general_mat_mul(
                1.0,
                &directions,
                &view.slice(s![rows, ..]).t(),
                0.0,
                &mut out,
            );
            return Ok(());
        }
        for (direction, mut out) in directions.rows().into_iter().zip(out.rows_mut()) {
            let direction = direction.to_vec();
            let out = out.as_slice_mut().expect("rows are contiguous");
            vectorized!(simd => for (out, row) in out.iter_mut().zip(rows.clone()) {
                *out = kernels::dot(simd, data.row(row), &direction);
            });
        }
        Ok(())
    })?;
    Ok(projections)
}

/// Rows `chosen` of the matrix of sums of products about `centre`, over the rows `members` of
/// row-major `values`. `None` stands for all.
pub fn scatter(
    values: &[f64],
    members: Option<&[usize]>,
    centre: &[f64],
    chosen: Option<&[usize]>,
    exec: &Exec,
) -> Result<Array2<f64>> {
    let features = centre.len();
    let rows = members.map_or(values.len() / features, <[_]>::len);
    let count = chosen.map_or(features, <[_]>::len);
    // Small results are summed over groups of rows; large ones have enough panels to share out.
    let groups = ((1 << 20) / (count * features)).clamp(1, 16);
    let group_rows = rows.div_ceil(groups).max(4 * PANEL);
    let groups = runs(0..rows, group_rows);
    let mut sums: Vec<_> = (0..groups.len())
        .map(|_| Array2::zeros((count, features)))
        .collect();
    // Even a few wide rows are shared between two threads.
    let height = PANEL.min(count.div_ceil(2).max(MIN_PANEL));
    let tasks = groups.zip(&mut sums).flat_map(|(group, sum)| {
        let panels = sum.axis_chunks_iter_mut(Axis(0), height).enumerate();
        panels.map(move |(index, panel)| (group.clone(), index * height, panel))
    });
    let tasks: Vec<_> = tasks.collect();
    let work = rows * features * (count + 4);
    exec.map(tasks.into_iter(), work, |(group, first, mut panel)| {
        // The whole matrix is symmetric, so its lower part is copied instead.
        let skipped = if chosen.is_some() { 0 } else { first };
        let width = features - skipped;
        let mut centred = Vec::with_capacity(PANEL.min(rows) * width);
        for chunk in runs(group, PANEL) {
            exec.check()?;
            centred.clear();
            for place in chunk {
                let row =
                    &values[members.map_or(place, |rows| rows[place]) * features..][..features];
                let pairs = row[skipped..].iter().zip(&centre[skipped..]);
                centred.extend(pairs.map(|(value, centre)| value - centre));
            }
            let right = ArrayView2::from_shape((centred.len() / width, width), &centred)
                .expect("whole rows");
            let left = match chosen {
                Some(chosen) => right
                    .select(Axis(1), &chosen[first..][..panel.nrows()])
                    .into(),
                None => ndarray::CowArray::from(right.slice(s![.., ..panel.nrows()])),
            };
            let mut out = panel.slice_mut(s![.., skipped..]);
            general_mat_mul(1.0, &left.t(), &right, 1.0, &mut out);
        }
        Ok(())
    })?;
    let mut total = (sums.into_iter().reduce(|total, sum| total + sum)).expect("there are rows");
    if chosen.is_none() {
        for row in 0..features {
            for column in 0..row {
                total[[row, column]] = total[[column, row]];
            }
        }
    }
    Ok(total)
}

/// The rows yᵢ = xᵢ + ρ·yᵢ₋₁: the product with the triangular matrix of powers of ρ.
pub fn autoregress(matrix: ArrayView2<f64>, rho: f64, exec: &Exec) -> Result<Array2<f64>> {
    let features = matrix.ncols();
    let mut filtered = matrix.as_standard_layout().into_owned();
    let values = filtered.as_slice_mut().expect("a standard layout");
    for index in features..values.len() {
        if index % (1 << 22) == 0 {
            exec.check()?;
        }
        let value = values[index] + rho * values[index - features];
        // A long run of zeros would otherwise decay through subnormal numbers, which are slow.
        values[index] = if value.abs() < 1e-290 { 0.0 } else { value };
    }
    Ok(filtered)
}
