//! Products of one row of the table with a tall matrix of loadings.
//!
//! Entries are taken in order, and a zero changes no sum, so dense and sparse rows agree exactly.

use fearless_simd::{f64x8, prelude::*};

use crate::compute::kernels::LANES;
use crate::valley::table::{Reader, Slots, Table};
use crate::{Result, vectorized};

/// Calls a kernel with the vectors of a padded point as its constant, to keep them in registers.
macro_rules! by_width {
    ($width:expr, $kernel:ident($($argument:expr),*)) => {
        vectorized!(simd => match $width / LANES {
            2 => $kernel::<_, 2>(simd, $($argument),*),
            4 => $kernel::<_, 4>(simd, $($argument),*),
            6 => $kernel::<_, 6>(simd, $($argument),*),
            _ => $kernel::<_, 8>(simd, $($argument),*),
        })
    };
}

/// The row times `loadings`, less `centre`.
pub fn project(row: &Reader, loadings: &[f64], centre: &[f64], point: &mut [f64]) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(simd: S, row: &Reader, loadings: &[f64], out: &mut [f64]) {
        let loadings = loadings.as_chunks::<LANES>().0.as_chunks::<N>().0;
        let mut sums = [f64x8::splat(simd, 0.0); N];
        for (&slot, &value) in row.columns.iter().zip(&row.values) {
            for (sum, loading) in sums.iter_mut().zip(&loadings[slot as usize]) {
                *sum = f64x8::load_array_ref(simd, loading).mul_add(value, *sum);
            }
        }
        for (sum, out) in sums.iter().zip(out.as_chunks_mut().0) {
            sum.store_array(out);
        }
    }
    by_width!(centre.len(), kernel(row, loadings, point));
    point
        .iter_mut()
        .zip(centre)
        .for_each(|(x, centre)| *x -= centre);
}

/// Adds the outer product of the row and `point` to `sums`.
pub fn add_outer(row: &Reader, point: &[f64], sums: &mut [f64]) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(simd: S, row: &Reader, point: &[f64], sums: &mut [f64]) {
        let sums = sums.as_chunks_mut::<LANES>().0.as_chunks_mut::<N>().0;
        let mut vectors = [f64x8::splat(simd, 0.0); N];
        for (vector, values) in vectors.iter_mut().zip(point.as_chunks().0) {
            *vector = f64x8::load_array_ref(simd, values);
        }
        for (&slot, &value) in row.columns.iter().zip(&row.values) {
            for (sum, vector) in sums[slot as usize].iter_mut().zip(vectors) {
                vector
                    .mul_add(value, f64x8::load_array(simd, *sum))
                    .store_array(sum);
            }
        }
    }
    by_width!(point.len(), kernel(row, point, sums));
}

/// The sorted values of ascending `columns`, in at most `most` rows of the sample.
pub fn sorted_columns(
    table: Table,
    sample: &[u32],
    most: usize,
    columns: &[u32],
) -> Result<Vec<Vec<f64>>> {
    let (slots, mut reader) = (Slots::new(columns, table.features()), Reader::new(table));
    let count = sample.len().min(most);
    let mut values = vec![vec![0.0; count]; columns.len()];
    for index in 0..count {
        reader.read_slots(sample[index * sample.len() / count] as usize, &slots)?;
        for (&slot, &value) in reader.columns.iter().zip(&reader.values) {
            values[slot as usize][index] = value + 0.0;
        }
    }
    values
        .iter_mut()
        .for_each(|values| values.sort_unstable_by(f64::total_cmp));
    Ok(values)
}
